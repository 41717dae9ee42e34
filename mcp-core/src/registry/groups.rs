//! Groups: a role, grants and a rate under one name.

use serde::{Deserialize, Serialize};

use super::{Patch, Rate, Role, ServerGrant};

/// What the members of a group may do. A member of several has the rights of them all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Group {
    /// Made by the registry.
    pub id: String,
    /// Unique within the project.
    pub name: String,
    /// Who it is for.
    pub description: Option<String>,
    /// The role of its members. An editor or operator has every server.
    pub role: Role,
    /// Whether callers get every server, also those that are added later.
    pub all_servers: bool,
    /// Otherwise, the servers and tools that they get.
    pub servers: Vec<ServerGrant>,
    /// The tool calls that all members together may make.
    pub rate: Option<Rate>,
    /// People belong to it if the identity provider lists one of these among their groups.
    pub claims: Vec<String>,
    /// People belong to it if they have one of these verified addresses, such as `*@example.com`.
    pub emails: Vec<String>,
}

/// A project's groups, ordered by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupList {
    /// The groups.
    pub groups: Vec<Group>,
}

/// A group, by its id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupRef {
    /// Made by the registry.
    pub id: String,
}

/// A new group, or changes to one. A field that is left out stays, and a list replaces the whole list.
///
/// A new group needs a `name`. Its members are callers, who get only what is granted here.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupInput {
    /// Unique within the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Who it is for, or `null` to say nothing.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub description: Patch<String>,
    /// The role of its members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Whether callers get every server. Sending `servers` turns it off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_servers: Option<bool>,
    /// The servers and tools that callers get. `null` grants none.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<ServerGrant>>))]
    pub servers: Patch<Vec<ServerGrant>>,
    /// The tool calls that all members together may make, or `null` for no limit.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Rate>))]
    pub rate: Patch<Rate>,
    /// The identity provider's groups whose people belong to it.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub claims: Patch<Vec<String>>,
    /// The verified addresses of people who belong to it.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub emails: Patch<Vec<String>>,
}

impl GroupInput {
    /// Input that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the group.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the role of its members.
    pub fn role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Adds a grant. The grants of one request replace all stored ones.
    pub fn grant(mut self, grant: ServerGrant) -> Self {
        self.servers.get_or_default().push(grant);
        self
    }

    /// Limits the tool calls of all members together.
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Patch::Value(rate), ..self }
    }
}
