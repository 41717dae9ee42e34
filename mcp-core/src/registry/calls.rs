//! Tool calls through the registry, and their log.

use serde::{Deserialize, Serialize};

use crate::{Json, ToolResult};

/// How a tool call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallOutcome {
    /// The tool returned a result.
    Ok,
    /// The tool ran and reported a failure, with `isError`.
    ToolError,
    /// The server asked the client for input. The client's next round is another call.
    InputRequired,
    /// The server started a task, which the client follows.
    Task,
    /// The server answered with a JSON-RPC error.
    ServerError,
    /// The server was not reached, or its reply was lost or unusable.
    TransportError,
    /// The server did not answer in time.
    Timeout,
    /// The gateway did not pass it on: the tool is unknown, out of bounds or held for review.
    Refused,
    /// The gateway was at one of its limits, or a rate was used up.
    Overloaded,
    /// The client stopped waiting.
    Cancelled,
}

impl CallOutcome {
    /// Every outcome.
    pub const ALL: [Self; 10] = [
        Self::Ok,
        Self::ToolError,
        Self::InputRequired,
        Self::Task,
        Self::ServerError,
        Self::TransportError,
        Self::Timeout,
        Self::Refused,
        Self::Overloaded,
        Self::Cancelled,
    ];

    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::InputRequired => "input_required",
            Self::Task => "task",
            Self::ServerError => "server_error",
            Self::TransportError => "transport_error",
            Self::Timeout => "timeout",
            Self::Refused => "refused",
            Self::Overloaded => "overloaded",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether it counts as an error.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Ok | Self::InputRequired | Self::Task | Self::Cancelled)
    }
}

/// A tool to call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ToolCall {
    /// The server's own name for it.
    pub name: String,
    /// Its arguments. Default: none.
    #[serde(default = "Json::empty_object")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub arguments: Json,
}

impl ToolCall {
    /// A call with these arguments, which must be a JSON object.
    pub fn new(name: impl Into<String>, arguments: impl Into<Json>) -> Self {
        Self { name: name.into(), arguments: arguments.into() }
    }
}

/// What came of a [`ToolCall`]: a result or an error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ToolCallReport {
    /// How it ended.
    pub outcome: CallOutcome,
    /// What the tool returned, as it came, under `ok` and `tool_error`.
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    pub result: Option<ToolResult>,
    /// Why there is no result.
    pub error: Option<String>,
    /// The code of the server's JSON-RPC error, under `server_error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_code: Option<i64>,
    /// That error's `data`, as it came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Value, required = false))]
    pub error_data: Option<Json>,
    /// How long it took.
    pub duration_ms: f64,
}

/// An entry of the call log. It never holds arguments or results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct LoggedCall {
    /// Its place in the project's log, from 1.
    pub number: u64,
    /// When it began, in RFC 3339.
    pub time: String,
    /// The caller's key: 0 for the operator key from the configuration.
    pub key_id: i64,
    /// That key's name.
    pub key_name: String,
    /// The server, unless the tool's name led to none.
    pub server_id: Option<String>,
    /// That server's name at the time.
    pub server_name: Option<String>,
    /// The server's own name for the tool, or else the name that was asked for.
    pub tool: String,
    /// How it ended.
    pub outcome: CallOutcome,
    /// How long it took.
    pub duration_ms: f64,
}

/// One page of the call log, newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CallLog {
    /// The entries of this page.
    pub calls: Vec<LoggedCall>,
    /// If there is another page, what to send as `before`, or as `after` if the query has that.
    pub next: Option<u64>,
}

/// Which calls to read. The default is the latest of all.
///
/// In a name, `*` stands for any text, and makes case not count.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct CallQuery {
    /// Only those to the server with this id or name.
    pub server: Option<String>,
    /// Only those to servers whose name holds this text, in any case.
    pub search: Option<String>,
    /// Only those that began at this time or later, in RFC 3339.
    pub since: Option<String>,
    /// Only those that began before this time, in RFC 3339.
    pub until: Option<String>,
    /// Only those of this tool.
    pub tool: Option<String>,
    /// Only those by the key or person with this id or name.
    pub key: Option<String>,
    /// Only those by the key or person with this id.
    pub key_id: Option<i64>,
    /// Only those that ended so.
    #[cfg_attr(feature = "openapi", param(inline))]
    pub outcome: Option<CallOutcome>,
    /// Only those that count as errors, or only the others.
    pub failed: Option<bool>,
    /// Only those with a lower number.
    pub before: Option<u64>,
    /// Only those with a higher number, oldest first.
    pub after: Option<u64>,
    /// Entries on a page, at most 1,000. Default: 50.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub limit: Option<u64>,
}

impl CallQuery {
    /// The largest page.
    pub const MAX_LIMIT: u64 = 1000;
}

/// Which stretch of time to count calls in. It ends now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct CallCountQuery {
    /// Only those to the server with this id or name.
    pub server: Option<String>,
    /// Only those to servers whose name holds this text, in any case.
    pub search: Option<String>,
    /// Only those that began at this time or later, in RFC 3339.
    pub since: Option<String>,
    /// Only those of this tool.
    pub tool: Option<String>,
    /// Only those by the key or person with this id or name.
    pub key: Option<String>,
    /// The length of a bucket, at most a week. Default: 3,600.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 604_800))]
    pub bucket_seconds: Option<u64>,
    /// How many buckets, at most 1,000. Default: 24.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub buckets: Option<u64>,
}

/// Calls over time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct CallCounts {
    /// The length of each bucket.
    pub bucket_seconds: u64,
    /// Oldest first, empty ones included. The last is still filling.
    pub buckets: Vec<CallBucket>,
}

/// The calls that began in one stretch of time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CallBucket {
    /// Its start, in RFC 3339.
    pub start: String,
    /// All calls.
    pub calls: u64,
    /// Those among them that count as errors.
    pub errors: u64,
}
