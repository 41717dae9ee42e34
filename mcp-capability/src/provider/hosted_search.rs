//! The tool search that Anthropic and OpenAI run themselves.
//!
//! Every definition is sent with every request, but the model reads only those that it finds. The
//! list of tools thus never changes, and the prompt cache holds.

use std::collections::HashSet;

use mcp_core::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Api;
use crate::{
    Message,
    message::{replies, split_at_last_prompt},
};

/// Whether `model` has the search. A name that is not known is given a try.
pub(super) fn is_offered(api: Api, model: &str) -> bool {
    let too_old: &[&str] = match api {
        Api::Anthropic => &["claude-3", "-4-0", "-4-1", "opus-4-2025", "sonnet-4-2025"],
        Api::OpenAi
            if model == "gpt-5" || ["o1", "o3", "o4"].iter().any(|it| model.starts_with(it)) =>
        {
            return false;
        }
        Api::OpenAi => &[
            "gpt-3",
            "gpt-4",
            "gpt-5-",
            "gpt-5.1",
            "gpt-5.2",
            "gpt-5.3",
            "gpt-5.4-nano",
            "gpt-oss",
        ],
        _ => return false,
    };
    !too_old.iter().any(|mark| model.contains(mark))
}

/// The search's own entry for a request's `tools`.
pub(super) fn declare(api: Api) -> Value {
    match api {
        Api::Anthropic => {
            json!({"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"})
        }
        _ => json!({"type": "tool_search"}),
    }
}

/// A native server's entry, with its tools left to the search.
pub(super) fn defer_server(api: Api, entry: &Json) -> Value {
    let mut entry: Value = entry.parse().unwrap_or_default();
    let settings = if api == Api::Anthropic { &mut entry["default_config"] } else { &mut entry };
    settings["defer_loading"] = true.into();
    entry
}

/// Whether an error's words, in lower case, are about the search rather than about one tool.
pub(super) fn is_blamed(words: &str) -> bool {
    ["defer_loading", "tool_search", "tool search", "missing namespace"]
        .iter()
        .any(|it| words.contains(it))
}

/// The tools in the content of Anthropic's `tool_search_tool_result` block.
pub(super) fn referenced_tools(content: &str) -> Vec<String> {
    #[derive(Deserialize)]
    struct Content {
        tool_references: Vec<Reference>,
    }
    #[derive(Deserialize)]
    struct Reference {
        tool_name: String,
    }
    let references = serde_json::from_str(content).map(|it: Content| it.tool_references);
    references.into_iter().flatten().map(|reference| reference.tool_name).collect()
}

/// `block` without its references to tools that are gone, which Anthropic refuses in a history.
/// It is `None` if the block is not the result of a search.
pub(super) fn without_stale_references(
    block: &Json,
    is_gone: impl Fn(&str) -> bool,
) -> Option<Json> {
    let mut block: Value = block.parse().ok()?;
    let references = block.pointer_mut("/content/tool_references")?.as_array_mut()?;
    references.retain(|reference| !reference["tool_name"].as_str().is_some_and(&is_gone));
    Some(block.into())
}

/// The ids of Anthropic's searches that never got a result, as when a run was cancelled. It refuses
/// them once the user has spoken again.
pub(super) fn abandoned_searches(messages: &[Message]) -> HashSet<&str> {
    #[derive(Deserialize)]
    struct Block<'a> {
        r#type: &'a str,
        id: Option<&'a str>,
        tool_use_id: Option<&'a str>,
    }
    let blocks = |messages| {
        let items = replies(messages).filter_map(|reply| reply.items_from(Api::Anthropic.name()));
        items.flatten().filter_map(|item| item.parse::<Block>().ok())
    };
    let earlier = blocks(split_at_last_prompt(messages).0);
    let mut searches: HashSet<_> = earlier
        .filter(|block| block.r#type == "server_tool_use")
        .filter_map(|block| block.id)
        .collect();
    if !searches.is_empty() {
        blocks(messages)
            .filter_map(|block| block.tool_use_id)
            .for_each(|id| _ = searches.remove(id));
    }
    searches
}
