//! The tools that can be found: searching them, and offering those that have been found.

use std::{collections::HashSet, sync::OnceLock};

use indexmap::IndexMap;
use mcp_core::{
    Json,
    search::{Index, Query, ServerInfo, overview},
};
use serde::Deserialize;
use serde_json::json;

use super::{CAUTIOUS_LIMIT, ToolSearch};
use crate::{
    Abilities, Message, ModelRequest, ToolCall, ToolDefinition, ToolReturn,
    message::push_paragraph, tool::SEARCH_TOOL,
};

const DEFAULT_RESULTS: usize = 5;
const MAX_RESULTS: usize = 20;
/// The overview goes with every request, so it must cost less than a few tools.
const OVERVIEW_BYTES: usize = 2000;

/// The tools of one server, or the agent's own.
pub(crate) struct Group<'a> {
    pub server: ServerInfo<'a>,
    pub tools: &'a [ToolDefinition],
}

/// A run's tools, divided into those that are always offered and those that must be found.
pub(crate) struct Catalogue {
    search_tool: ToolDefinition,
    offered: Vec<ToolDefinition>,
    pub(super) deferred: IndexMap<String, ToolDefinition>,
    /// Each group's name and description, and how many of `deferred` are its.
    groups: Vec<(String, Option<String>, usize)>,
    /// The system prompt, with the overview.
    instructions: String,
    /// Made by the first search, which a provider with its own search never asks for.
    index: OnceLock<Index<usize>>,
}

impl Catalogue {
    /// The `built_in` tools are never deferred.
    pub fn new<'a>(
        settings: Option<&ToolSearch>,
        built_in: &[ToolDefinition],
        own: Group<'a>,
        servers: impl Iterator<Item = Group<'a>>,
        instructions: &str,
    ) -> Self {
        // A search that nobody asked for hides no more than it must.
        let always_offered: HashSet<_> = match settings {
            Some(settings) => settings.always_offered.iter().map(String::as_str).collect(),
            None if own.tools.len() <= CAUTIOUS_LIMIT / 2 => {
                own.tools.iter().map(ToolDefinition::name).collect()
            }
            None => HashSet::new(),
        };
        let is_offered = |tool: &&ToolDefinition| always_offered.contains(tool.name());
        let mut offered = built_in.to_vec();
        let (mut deferred, mut groups, mut listed) = (IndexMap::new(), Vec::new(), Vec::new());
        for Group { server, tools } in std::iter::once(own).chain(servers) {
            let (shown, hidden): (Vec<_>, Vec<_>) = tools.iter().partition(is_offered);
            offered.extend(shown.into_iter().cloned());
            deferred.extend(hidden.iter().map(|&tool| (tool.name().to_owned(), tool.clone())));
            groups.push((server.name.into(), server.description.map(Into::into), hidden.len()));
            if !hidden.is_empty() {
                listed.push((server, hidden.into_iter().map(ToolDefinition::name)));
            }
        }
        let mut instructions = instructions.to_owned();
        if !listed.is_empty() {
            let overview = overview(listed, OVERVIEW_BYTES);
            let heading = "You have more tools than you are shown. Search for them when you need one. They cover:";
            push_paragraph(&mut instructions, &format!("{heading}\n{}", overview.trim_end()));
        }
        // A server may have a search of its own under the usual name, as the gateway does.
        let mut name = SEARCH_TOOL.to_owned();
        while deferred.contains_key(&name) || offered.iter().any(|tool| tool.name() == name) {
            name.push('_');
        }
        Self {
            search_tool: search_tool(&name),
            offered,
            deferred,
            groups,
            instructions,
            index: OnceLock::new(),
        }
    }

    /// The names in `always_offer` that no tool has.
    pub(super) fn unknown_names<'a>(
        &self,
        settings: &'a ToolSearch,
    ) -> impl Iterator<Item = &'a String> {
        let names = settings.always_offered.iter();
        names.filter(|name| !self.offered.iter().any(|tool| tool.name() == *name))
    }

    /// Answers `call`, if it is a search.
    pub async fn answer(
        &self,
        settings: Option<&ToolSearch>,
        call: &ToolCall,
        arguments: &Json,
    ) -> Option<ToolReturn> {
        #[derive(Deserialize)]
        struct Arguments {
            query: String,
            limit: Option<f64>,
        }
        if call.name != self.search_tool.name() {
            return None;
        }
        let Arguments { query, limit } = match arguments.parse() {
            Ok(arguments) => arguments,
            Err(error) => {
                return Some(ToolReturn::error(call, format!("The arguments are wrong: {error}.")));
            }
        };
        let index = self.index.get_or_init(|| self.build_index());
        let query = match settings.and_then(|it| it.embedder.as_ref()) {
            Some(embedder) => embedder.query(&query, index.unembedded()).await,
            None => Query::new(&query),
        };
        let limit = limit.map_or(DEFAULT_RESULTS, |limit| (limit as usize).clamp(1, MAX_RESULTS));
        let found = index.search(&query, limit, |_| true).into_iter();
        let found_tools: Vec<_> = found.map(|&at| self.deferred[at].name().to_owned()).collect();
        // Their definitions go with the next request, so the names are enough here.
        let text = match found_tools.join(", ") {
            names if names.is_empty() => "No tool matches. Try other words.".into(),
            names => format!("You can now call these tools, best match first: {names}"),
        };
        Some(ToolReturn { found_tools, ..ToolReturn::text(call, text) })
    }

    fn build_index(&self) -> Index<usize> {
        let (mut index, mut tools) = (Index::default(), self.deferred.values().enumerate());
        for (position, (name, description, count)) in self.groups.iter().enumerate() {
            let server = ServerInfo { name, description: description.as_deref() };
            let documents =
                tools.by_ref().take(*count).map(|(at, tool)| (at, tool.document(server).clone()));
            index.set_server(&position.to_string(), documents);
        }
        index
    }

    /// The deferred tools among `names`, in the order in which they first came. If there are more
    /// than `room`, those that came up longest ago are left out.
    fn latest<'a>(&self, names: impl Iterator<Item = &'a str>, room: usize) -> Vec<ToolDefinition> {
        let mut last_seen = IndexMap::new();
        for (moment, name) in names.enumerate() {
            last_seen.extend(self.deferred.get_index_of(name).map(|at| (at, moment)));
        }
        let mut moments: Vec<_> = last_seen.values().copied().collect();
        moments.sort_unstable();
        let oldest_kept = moments.get(moments.len().saturating_sub(room)).copied();
        let kept =
            last_seen.iter().filter(|(_, moment)| oldest_kept.is_some_and(|it| **moment >= it));
        kept.map(|(&at, _)| self.deferred[at].clone()).collect()
    }

    /// What to offer where the search is ours.
    pub(super) fn for_local_search(
        &self,
        messages: &[Message],
        max_tools: usize,
    ) -> SearchOffer<'_> {
        let mut tools = self.offered.clone();
        tools.push(self.search_tool.clone());
        let room = max_tools.saturating_sub(tools.len());
        tools.extend(self.latest(messages.iter().flat_map(tools_named_in), room));
        SearchOffer { instructions: &self.instructions, tools, deferred: None }
    }

    /// What to offer where the search is the provider's. It knows what it has found itself.
    pub(super) fn for_hosted_search(
        &self,
        messages: &[Message],
        provider: &str,
    ) -> SearchOffer<'_> {
        let is_foreign = |message: &&Message| !matches!(message, Message::Assistant(reply) if reply.items_from(provider).is_some());
        let found =
            self.latest(messages.iter().filter(is_foreign).flat_map(tools_named_in), usize::MAX);
        let names: HashSet<_> = found.iter().map(ToolDefinition::name).collect();
        let deferred =
            self.deferred.values().filter(|tool| !names.contains(tool.name())).cloned().collect();
        let tools = [&self.offered[..], &found].concat();
        SearchOffer { instructions: &self.instructions, tools, deferred: Some(deferred) }
    }
}

fn search_tool(name: &str) -> ToolDefinition {
    let schema = json!({
        "properties": {
            "query": {"type": "string", "description": "What the tool should do, in a few words, or its name"},
            "limit": {"type": "integer", "description": format!("How many tools to find, up to {MAX_RESULTS}. Default: {DEFAULT_RESULTS}")},
        },
        "required": ["query"],
    });
    let description = "Finds tools, which you can call from your next step on.";
    ToolDefinition::new(name, Some(description), &schema.into(), Abilities::default())
}

/// The names of the tools that were found or called in a message. A search's best match is last.
fn tools_named_in(message: &Message) -> impl Iterator<Item = &str> {
    let (found, calls): (&[String], &[ToolCall]) = match message {
        Message::Assistant(reply) => (&reply.found_tools, &reply.tool_calls),
        Message::Tool(result) => (&result.found_tools, &[]),
        _ => (&[], &[]),
    };
    found.iter().rev().chain(calls.iter().map(|call| &call.name)).map(String::as_str)
}

/// The instructions and tools of one request with a search.
pub(crate) struct SearchOffer<'a> {
    instructions: &'a str,
    tools: Vec<ToolDefinition>,
    deferred: Option<Vec<ToolDefinition>>,
}

impl SearchOffer<'_> {
    pub fn applied_to<'a>(&'a self, request: ModelRequest<'a>) -> ModelRequest<'a> {
        let (instructions, tools, deferred_tools) =
            (self.instructions, &self.tools, self.deferred.as_deref());
        ModelRequest { instructions, tools, deferred_tools, ..request }
    }
}
