//! Signing in to a registered server.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Whose account a server that wants OAuth is used under.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SignInMode {
    /// Every person or key signs in, and has tokens of its own.
    EachUser,
    /// An editor signs in once for all callers.
    Shared,
}

impl FromStr for SignInMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "each_user" | "each-user" => Ok(Self::EachUser),
            "shared" => Ok(Self::Shared),
            _ => Err("must be `each-user` or `shared`"),
        }
    }
}

/// Where a caller signs in to a server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SignInLink {
    /// A page of the console. It is no credential, and works for this caller alone.
    pub url: String,
}
