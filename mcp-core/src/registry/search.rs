//! Searching a project's tools.

use serde::{Deserialize, Serialize};

use crate::Json;

/// The parameter of the gateway's URL that says how tools are offered.
pub const TOOLS_PARAMETER: &str = "tools";
/// The value of [`TOOLS_PARAMETER`] that offers a search in place of every tool.
pub const TOOLS_BY_SEARCH: &str = "search";

/// What to search for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ToolQuery {
    /// What the tool should do, in a few words, or its name.
    pub query: String,
    /// How many tools to find, at most 50. Default: 5.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 50))]
    pub limit: Option<usize>,
}

impl ToolQuery {
    /// How many tools are found unless `limit` says otherwise.
    pub const DEFAULT_LIMIT: usize = 5;
    /// The most tools that one search finds.
    pub const MAX_LIMIT: usize = 50;

    /// A search for the default number of tools.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), limit: None }
    }
}

/// The tools that a search found, and what it would cost to list them all instead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ToolMatches {
    /// The best match comes first.
    pub tools: Vec<FoundTool>,
    /// How many tools this key may call.
    pub total_tools: usize,
    /// About how many tokens a model reads for this key's list on `/mcp`.
    pub list_tokens: usize,
    /// The same on `/mcp?tools=search`.
    pub search_list_tokens: usize,
}

/// A tool that a search found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct FoundTool {
    /// Its name on `/mcp`.
    pub name: String,
    /// The id of its server.
    pub server_id: String,
    /// The name of its server.
    pub server_name: String,
    /// Its server's own name for it.
    pub tool_name: String,
    /// What it does, in its server's words.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub description: Option<String>,
    /// Its whole definition, as `/mcp` lists it.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub definition: Json,
}
