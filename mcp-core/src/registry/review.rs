//! How a server's tools have changed, and which changes await approval.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::Json;

/// What happened to a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ToolChangeKind {
    /// It is new.
    Added,
    /// Its definition differs.
    Changed,
    /// It is gone.
    Removed,
}

/// The difference between two definitions of a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ToolChange {
    /// The server's own name for the tool.
    pub tool: String,
    /// What happened to it.
    pub kind: ToolChangeKind,
    /// SHA-256 of the whole definition afterwards, whatever its key order and spacing.
    pub fingerprint: Option<String>,
    /// The fields that differ.
    pub fields: Vec<FieldChange>,
}

/// One field of a definition, before and after. A side on which it is absent is left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FieldChange {
    /// Such as `inputSchema.properties.city.description`. An unusual key is in quotes.
    pub path: String,
    /// Its earlier value.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[cfg_attr(feature = "openapi", schema(value_type = Value, required = false))]
    pub before: Option<Json>,
    /// Its later value.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[cfg_attr(feature = "openapi", schema(value_type = Value, required = false))]
    pub after: Option<Json>,
}

/// The path, and then the value that was set, removed or replaced.
impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match (&self.before, &self.after) {
            (None, None) => f.write_str(path),
            (None, Some(after)) => write!(f, "{path}: {after}"),
            (Some(before), None) => write!(f, "{path}: {before} -> (none)"),
            (Some(before), Some(after)) if before == after => {
                write!(f, "{path}: {after} (a secret has changed)")
            }
            (Some(before), Some(after)) => write!(f, "{path}: {before} -> {after}"),
        }
    }
}

/// Keeps `null` apart from absence.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// The changes to a server's tools that nobody has approved yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ToolReview {
    /// Whether changes are held. If not, none is ever pending.
    pub pinned: bool,
    /// Rises with each discovery that finds a change. Send it with an approval.
    pub revision: u64,
    /// From the approved definitions to the latest, ordered by tool.
    pub pending: Vec<ToolChange>,
}

/// Which pending changes to approve.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ToolApproval {
    /// Only those of these tools. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// The revision of the review that was shown. If the tools have changed since, none is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
}

/// A discovery that found changes, an approval, or the withdrawal of one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ToolEvent {
    /// Its place in the server's history, from 1.
    pub number: u64,
    /// When it happened, in RFC 3339.
    pub time: String,
    /// The name of the key that approved the changes, if this is an approval.
    pub approved_by: Option<String>,
    /// The name of the key that withdrew their approval, if this is a withdrawal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn_by: Option<String>,
    /// What was found, approved or held again.
    pub changes: Vec<ToolChange>,
}

/// One page of a server's history, newest first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ToolHistory {
    /// The events of this page.
    pub events: Vec<ToolEvent>,
    /// What to send as `before` for the next page, if there is one.
    pub next: Option<u64>,
}

/// Which part of a server's history to read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct HistoryQuery {
    /// Only events with a lower number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<u64>,
    /// Events on a page, at most 100. Default: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 100))]
    pub limit: Option<u64>,
}
