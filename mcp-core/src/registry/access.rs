//! Projects and API keys. `created_at` is snake case on the wire, unlike its neighbours.

use serde::{Deserialize, Serialize};

use super::{Patch, Rate, exposed::exposed};
use crate::Secret;

/// What a key may do. Each role includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Lists and calls tools through the gateway.
    Caller,
    /// Also manages the servers of its project.
    #[default]
    Editor,
    /// Also manages every project and key, and trusts targets.
    Operator,
}

/// The owner of all projects: one for each registry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Organization {
    /// Made on the first start.
    pub id: String,
    /// Its name.
    pub name: String,
    /// The hosted service's billing plan. It limits nothing here.
    pub plan: String,
    /// When it was made, in RFC 3339.
    pub created_at: String,
}

/// A group of servers and keys.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Project {
    /// Made by the registry.
    pub id: String,
    /// Unique within the registry.
    pub name: String,
    /// What it is for.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub description: Option<String>,
    /// The organization's id.
    pub organization_id: String,
    /// When it was made, in RFC 3339.
    #[serde(rename = "created_at")]
    pub created_at: String,
    /// A feature of the hosted service. Always `null` here.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>, required))]
    pub governance_policy: Option<crate::Json>,
    /// Whether operator keys act in this project unless they name another.
    #[serde(default)]
    pub is_default: bool,
}

/// Every project, ordered by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProjectList {
    /// The projects.
    pub projects: Vec<Project>,
}

/// A project to create.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct NewProject {
    /// Unique within the registry.
    pub name: String,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl NewProject {
    /// A project with no description.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), description: None }
    }

    /// Says what the project is for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }
}

/// A new project and its first key, an editor's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct CreatedProject {
    /// The project.
    pub project: Project,
    /// The key, with its whole value.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub api_key: Option<ApiKey>,
}

/// Changes to a project. At least one field must be sent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ProjectUpdate {
    /// A new name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A new description, or `null` for none.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub description: Patch<String>,
}

impl ProjectUpdate {
    /// An update that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Renames the project.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Says what the project is for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Patch::Value(description.into()), ..self }
    }
}

/// A project, by its id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProjectRef {
    /// Made by the registry.
    pub id: String,
}

/// An API key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApiKey {
    /// Made by the registry, and never used again.
    pub id: i64,
    /// Who or what holds it.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub name: Option<String>,
    /// False once it is deactivated.
    pub valid: bool,
    /// The key itself in the reply that issues it, and a mask afterwards.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub value: Secret,
    /// When it was made, in RFC 3339.
    #[serde(rename = "created_at")]
    pub created_at: String,
    /// When it stops working.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub expires_at: Option<String>,
    /// When it was last used, to about a minute.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub last_used: Option<String>,
    /// During a grace period, the new key: whole in the reply that rotates it, and a mask afterwards.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, required))]
    pub shadow_value: Option<Secret>,
    /// During a grace period, when the old key stops working.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub rotates_at: Option<String>,
    /// What it may do, by itself or through a group.
    #[serde(default)]
    pub role: Role,
    /// If set, a caller reaches these servers and those of its groups, and no others.
    pub servers: Option<Vec<ServerGrant>>,
    /// The names of its groups.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The tool calls that it may make.
    pub rate: Option<Rate>,
}

impl ApiKey {
    /// In the reply that issues or rotates a key, the value to hand out.
    pub fn new_value(&self) -> &Secret {
        self.shadow_value.as_ref().unwrap_or(&self.value)
    }
}

/// A server that a limited key or a group may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerGrant {
    /// The server's id. A request may give its name instead; the grant then survives a rename.
    pub server: String,
    /// In a reply, the server's name, unless it has been deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// If set, only these tools, and none of the server's resources or prompts.
    pub tools: Option<Vec<String>>,
}

impl ServerGrant {
    /// All of the server with this id or name.
    pub fn new(server: impl Into<String>) -> Self {
        Self { server: server.into(), name: None, tools: None }
    }

    /// Only these tools of it.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }
}

/// The server's name, and then the tools in brackets.
impl std::fmt::Display for ServerGrant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name.as_deref().unwrap_or("a deleted server"))?;
        self.tools.iter().try_for_each(|tools| write!(f, " ({})", tools.join(", ")))
    }
}

/// A project's keys, newest first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ApiKeyList {
    /// The keys, masked.
    pub api_keys: Vec<ApiKey>,
}

/// A key to issue.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
// A mistyped limit must not give a key that has none.
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NewApiKey {
    /// Who or what will hold it.
    pub name: String,
    /// Its lifetime. It never expires unless this is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(minimum = 1, maximum = 36500))]
    pub expires_in_days: Option<u32>,
    /// What it may do. Default: `editor`, or `caller` for a key with `groups`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Limits a `caller` to these servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub servers: Option<Vec<ServerGrant>>,
    /// The names or ids of its groups. It then has only what they and `servers` grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<String>>,
    /// The tool calls that it may make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
}

impl NewApiKey {
    /// An editor's key that never expires.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Says what the key may do.
    pub fn role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Has the key expire.
    pub fn expires_in_days(self, days: u32) -> Self {
        Self { expires_in_days: Some(days), ..self }
    }

    /// Limits a caller's key to the servers granted this way.
    pub fn grant(mut self, grant: ServerGrant) -> Self {
        self.servers.get_or_insert_default().push(grant);
        self
    }

    /// Puts the key in the group with this name or id.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.groups.get_or_insert_default().push(group.into());
        self
    }

    /// Limits the key's tool calls.
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Some(rate), ..self }
    }
}

/// Changes to a key. A field that is left out stays, and a list replaces the whole list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApiKeyUpdate {
    /// Whether the key works.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid: Option<bool>,
    /// Who or what holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its own role. Only a `caller` can have `servers` or `groups`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Its own grants. `null` gives a key that is in no group every server.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<ServerGrant>>))]
    pub servers: Patch<Vec<ServerGrant>>,
    /// The names or ids of its groups. A key that leaves them all keeps only its own grants.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub groups: Patch<Vec<String>>,
    /// The tool calls that it may make, or `null` for no limit of its own.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Rate>))]
    pub rate: Patch<Rate>,
}

impl ApiKeyUpdate {
    /// An update that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Deactivates the key, or activates it again.
    pub fn valid(self, valid: bool) -> Self {
        Self { valid: Some(valid), ..self }
    }

    /// Adds a grant. The grants of one request replace all stored ones.
    pub fn grant(mut self, grant: ServerGrant) -> Self {
        self.servers.get_or_default().push(grant);
        self
    }

    /// Limits the key's tool calls.
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Patch::Value(rate), ..self }
    }

    /// Has the key belong to exactly these groups.
    pub fn groups(self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { groups: Patch::Value(groups.into_iter().map(Into::into).collect()), ..self }
    }
}

/// How to give a key a new value. By default the old value stops working at once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ApiKeyRotation {
    /// How long the old value works beside the new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period_in_hours: Option<u32>,
    /// The same in seconds. If both are sent, they add up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period_in_seconds: Option<u32>,
    /// A new lifetime from now, or `null` for no expiry. Required for a key that has expired.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1, maximum = 36500))]
    pub expires_in_days: Patch<u32>,
}

impl ApiKeyRotation {
    /// A rotation with no grace period.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the old value work for this long.
    pub fn grace(self, period: std::time::Duration) -> Self {
        let seconds = period.as_secs().try_into().unwrap_or(u32::MAX);
        // The hosted service knows only hours.
        let rest = Some(seconds % 3600).filter(|rest| *rest > 0);
        Self { grace_period_in_hours: Some(seconds / 3600), grace_period_in_seconds: rest, ..self }
    }
}

/// A key, by its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ApiKeyRef {
    /// Made by the registry.
    pub id: i64,
}
