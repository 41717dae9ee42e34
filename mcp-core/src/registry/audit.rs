//! The audit log: who changed what, when, and through which interface.

use serde::{Deserialize, Serialize};

use super::FieldChange;

/// The way by which a change reached the registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Door {
    /// The REST API, which the client library and `mcp-registry` use too.
    Api,
    /// The web console.
    Console,
    /// The pages and routes at which an MCP client signs in.
    Oauth,
    /// A program that has the registry built in.
    Library,
    /// `mcp-registry-server` itself, run by someone who has the database.
    Host,
    /// One from a later release.
    #[serde(other)]
    Unknown,
}

/// One entry of the audit log. Names are those at the time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    /// Its place in the whole registry's log, from 1.
    pub number: u64,
    /// When it happened, in RFC 3339.
    pub time: String,
    /// The project in which it happened.
    pub project_id: String,
    /// The key or person who did it: 0 for the configured operator key, and `null` for the host.
    pub actor_id: Option<i64>,
    /// Their name.
    pub actor_name: String,
    /// How they reached the registry.
    pub door: Door,
    /// The kind of target and what was done to it, such as `server.update` or `key.rotate`.
    pub action: String,
    /// The id of the server, key, group, person or project.
    pub target_id: String,
    /// Its name.
    pub target_name: String,
    /// Each field that changed, with secrets masked.
    pub changes: Vec<FieldChange>,
    /// Finds the request in the registry's log.
    pub request_id: Option<String>,
}

/// One page of the audit log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditLog {
    /// Newest first, or oldest first if the query has `after`.
    pub events: Vec<AuditEvent>,
    /// If there is another page, what to send as `before`, or as `after` if the query has that.
    pub next: Option<u64>,
}

/// Which events to read. In a name, `*` stands for any text, and makes case not count.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AuditQuery {
    /// Only those about the server with this id or name.
    pub server: Option<String>,
    /// Only those about the group with this id or name.
    pub group: Option<String>,
    /// Only those by or about the key or person with this id or name.
    pub key: Option<String>,
    /// Only those by the key or person with this id or name.
    pub actor: Option<String>,
    /// Only those with this action, such as `server.delete` or `key.*`.
    pub action: Option<String>,
    /// Only those at or after this time, in RFC 3339.
    pub since: Option<String>,
    /// Only those before this time, in RFC 3339.
    pub until: Option<String>,
    /// Those of every project, deleted ones included. For operators.
    pub all_projects: Option<bool>,
    /// Only those with a lower number.
    pub before: Option<u64>,
    /// Only those with a higher number, oldest first.
    pub after: Option<u64>,
    /// Events on a page, at most 1,000. Default: 50.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub limit: Option<u64>,
}
