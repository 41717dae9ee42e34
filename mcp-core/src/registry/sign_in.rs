//! Signing in to a registered server.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{InvalidInput, ServerSettings, Sharing};
use crate::TokenEndpoint;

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

impl fmt::Display for SignInMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EachUser => "each_user",
            Self::Shared => "shared",
        })
    }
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

/// Refuses settings that a sign-in would ignore, or that would take its place.
pub(super) fn check(settings: &ServerSettings) -> Result<(), InvalidInput> {
    let problem = match settings.sign_in.map(|_| settings.http()) {
        None => return Ok(()),
        Some(None) => "applies only to a server at a URL",
        Some(Some(_)) if !settings.user_headers.is_empty() => {
            "cannot be combined with `userHeaders`"
        }
        Some(Some(_))
            if settings.sign_in == Some(SignInMode::EachUser)
                && settings.sharing == Sharing::Everyone =>
        {
            "cannot be `each_user` while `sharing` is `everyone`"
        }
        Some(Some(http)) if http.headers.get("authorization").is_some() => {
            "cannot be combined with an `Authorization` header"
        }
        Some(Some(http)) => match http.client_credentials.as_ref().map(|it| &it.endpoint) {
            None | Some(TokenEndpoint::Discover { .. }) => return Ok(()),
            Some(_) => {
                "finds the issuer by itself, so it takes neither a `tokenUrl` nor `AZURE_AD`"
            }
        },
    };
    Err(InvalidInput::new("signIn", problem))
}
