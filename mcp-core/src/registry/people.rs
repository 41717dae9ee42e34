//! People who sign in at the identity provider.

use serde::{Deserialize, Serialize};

/// Someone who has signed in to a project.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Person {
    /// People and keys are numbered together, as in the call log.
    pub id: i64,
    /// Their verified address, or else the name that the provider gives.
    pub name: String,
    /// Their address, if the provider has verified it.
    pub email: Option<String>,
    /// The names of the groups that they belong to now.
    pub groups: Vec<String>,
    /// Whether an operator has shut them out.
    pub disabled: bool,
    /// When they last signed in at the provider.
    pub last_sign_in: String,
}

/// The people of a project, ordered by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PersonList {
    /// All of them.
    pub people: Vec<Person>,
}

/// What an operator can change about a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct PersonUpdate {
    /// `true` ends their tokens, sessions, running calls and sign-ins to servers, in every project.
    pub disabled: bool,
}
