//! `/mcp?tools=search`: one tool that finds the others, and two that call them.

use indexmap::IndexMap;
use mcp_core::{
    Headers, Json, Tool,
    registry::{InvalidInput, ToolMatches, ToolQuery},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{Calls, ClientRequest, Context};
use crate::{CallError, Error, catalog::Inventory, identity::Principal};

const SEARCH_TOOLS: &str = "search_tools";
const CALL_TOOL: &str = "call_tool";
const CALL_READ_ONLY_TOOL: &str = "call_read_only_tool";
/// With the reply around it, the list stays under 6 KB.
const MAX_LIST_BYTES: usize = 5500;
const MAX_OVERVIEW_BYTES: usize = 3600;
/// The usual rule of thumb. Each model counts a little differently.
const BYTES_PER_TOKEN: usize = 4;

/// How a request reaches its tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolMode {
    /// They are listed, and called by name.
    Listed,
    /// They are found by a search.
    Searched,
    /// Likewise, and this call came through `call_read_only_tool`.
    SearchedReadOnly,
}

impl ToolMode {
    /// Refuses a call that must not be made this way. `tool` is as its server defines it now.
    pub(super) fn check(self, tool: Option<&Tool>, name: &str) -> Result<(), CallError> {
        match self {
            Self::Listed => Ok(()),
            // A client hides these from its model, which it cannot do behind a search.
            _ if tool.is_some_and(|tool| !tool.is_for_models()) => {
                Err(CallError::unknown_tool(name))
            }
            Self::SearchedReadOnly if !tool.is_some_and(Tool::is_read_only) => {
                Err(CallError::Refused(format!(
                    "the tool `{name:.255}` is not marked read-only, so it was not called; use `{CALL_TOOL}`"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Calls {
    /// A `tools/call` of one of the [`stand_in_tools`].
    pub async fn call_search_tool(
        &self,
        context: &Context,
        mut request: ClientRequest,
    ) -> Result<Json, CallError> {
        #[derive(Deserialize)]
        struct Call {
            name: String,
            arguments: Option<Json>,
        }
        let tool_mode = match &*request.param::<String>("name")? {
            SEARCH_TOOLS => return self.answer_search(context, query_of(&request)?).await,
            CALL_TOOL => ToolMode::Searched,
            CALL_READ_ONLY_TOOL => ToolMode::SearchedReadOnly,
            // An MCP App's page calls its server's tools by name.
            _ => {
                return self
                    .call_tool(&Context { tool_mode: ToolMode::Listed, ..context.clone() }, request)
                    .await;
            }
        };
        let Call { name, arguments } = arguments_of(&request)?;
        let arguments = arguments.unwrap_or_else(Json::empty_object);
        // Models often write an object that has no schema as a string.
        let quoted = arguments.parse::<String>().ok().and_then(|text| text.parse().ok());
        let arguments = Some(quoted.unwrap_or(arguments)).filter(Json::is_object);
        let arguments =
            arguments.ok_or(CallError::Refused("`arguments` must be a JSON object".into()))?;
        request.params.extend([("name".into(), Json::of(&name)), ("arguments".into(), arguments)]);
        // The client mirrored the arguments of our tool, and knows nothing of the real one's.
        request.param_headers = None;
        self.call_tool(&Context { tool_mode, max_name_length: None, ..context.clone() }, request)
            .await
    }

    async fn answer_search(&self, context: &Context, query: ToolQuery) -> Result<Json, CallError> {
        context.permit.admit()?;
        let found = context.unless_revoked(self.catalog.search(&context.caller, &query)).await?;
        let tools = Vec::from_iter(found.into_iter().map(|it| it.definition));
        let found = Json::of(&IndexMap::from([("tools", tools)]));
        context.permit.reserve_reply(2 * found.as_str().len()).await;
        // Many clients show a model only the text.
        let content = json!([{"type": "text", "text": found.as_str()}]);
        Ok(Json::of(&IndexMap::from([("content", content.into()), ("structuredContent", found)])))
    }

    /// A search from the API or the console.
    pub async fn search_tools(
        &self,
        who: &Principal,
        query: ToolQuery,
    ) -> Result<ToolMatches, Error> {
        if query.limit.is_some_and(|limit| !(1..=ToolQuery::MAX_LIMIT).contains(&limit)) {
            let range = format!("must be from 1 to {}", ToolQuery::MAX_LIMIT);
            return Err(InvalidInput::new("limit", range).into());
        }
        let context = self.context(who.clone(), None, Headers::new()).await?;
        context.permit.admit()?;
        let searching = async {
            let inventory = self.catalog.inventory(&context.caller).await?;
            Ok(ToolMatches {
                tools: self.catalog.search(&context.caller, &query).await?,
                total_tools: inventory.count(),
                list_tokens: inventory.bytes().div_ceil(BYTES_PER_TOKEN),
                search_list_tokens: size_of_all(&stand_in_tools(&inventory))
                    .div_ceil(BYTES_PER_TOKEN),
            })
        };
        let outcome = context.unless_revoked(searching).await;
        outcome.map_err(|error| Error::Busy(error.message(who.role()).into()))
    }
}

fn arguments_of<T: DeserializeOwned>(request: &ClientRequest) -> Result<T, CallError> {
    let arguments = request.params.get("arguments").map_or("{}", Json::as_str);
    serde_json::from_str(arguments).map_err(|error| {
        CallError::Refused(format!("the arguments are not valid: {:.255}", error.to_string()))
    })
}

/// Models often write a number as a string.
fn query_of(request: &ClientRequest) -> Result<ToolQuery, CallError> {
    #[derive(Deserialize)]
    struct Arguments {
        query: String,
        limit: Option<Json>,
    }
    let Arguments { query, limit } = arguments_of(request)?;
    let limit = limit.map(|it| it.as_str().trim_matches('"').parse()).transpose();
    let limit = limit.map_err(|_| CallError::Refused("`limit` must be a whole number".into()))?;
    Ok(ToolQuery { query, limit })
}

fn size_of_all(definitions: &[Json]) -> usize {
    definitions.iter().map(|definition| definition.as_str().len()).sum()
}

/// The three tools that stand in for all others. The overview in them shrinks until the list fits,
/// since JSON's escapes can make it longer.
pub(super) fn stand_in_tools(inventory: &Inventory) -> Vec<Json> {
    let mut room = MAX_OVERVIEW_BYTES;
    loop {
        let tools = definitions(inventory.count(), &inventory.overview(room));
        if size_of_all(&tools) <= MAX_LIST_BYTES {
            return tools;
        }
        room /= 2;
    }
}

fn definitions(count: usize, overview: &str) -> Vec<Json> {
    let tools = if count == 1 { "is 1 tool".into() } else { format!("are {count} tools") };
    let search = json!({
        "name": SEARCH_TOOLS,
        "description": format!(
            "Finds tools and returns their definitions, best match first. Call one with `{CALL_READ_ONLY_TOOL}` if its \
             `readOnlyHint` is true, and otherwise with `{CALL_TOOL}`. There {tools}, of these servers:\n{overview}"
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "What the tool should do, in a few words, or its name"},
                "limit": {"type": "integer", "minimum": 1, "maximum": ToolQuery::MAX_LIMIT, "default": ToolQuery::DEFAULT_LIMIT},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": true},
    });
    let call = |name: &str, description: String, is_read_only: bool| {
        json!({
            "name": name,
            "description": description,
            "inputSchema": {
                "type": "object",
                "properties": {
                    "name": {"type": "string", "description": "The tool's name, exactly as it was found"},
                    "arguments": {"type": "object", "additionalProperties": true, "description": "Its arguments, as its `inputSchema` describes them"},
                },
                "required": ["name"],
            },
            "annotations": {"readOnlyHint": is_read_only},
        })
    };
    let any = call(CALL_TOOL, format!("Calls a tool that `{SEARCH_TOOLS}` found."), false);
    let read_only = format!(
        "Calls a tool that `{SEARCH_TOOLS}` found, if its `readOnlyHint` is true. Refuses any other."
    );
    [search, any, call(CALL_READ_ONLY_TOOL, read_only, true)].map(Json::from).into()
}
