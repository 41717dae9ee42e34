use std::time::Duration;

use http::{HeaderMap, header::WWW_AUTHENTICATE};

use crate::BearerToken;
use crate::connect::{BoxFuture, Error};

/// Supplies one user's bearer token to an HTTP session, and renews it.
pub trait TokenSource: Send + Sync + 'static {
    /// The token for the next request. `None` leaves the configured headers as they are.
    fn token(&self) -> BoxFuture<'_, Result<Option<BearerToken>, Error>>;

    /// The server answered 401 or 403. `true` sends the request again, with [`token`](Self::token).
    ///
    /// Concurrent requests report the same refused token, so compare before you renew.
    fn refused<'a>(&'a self, refusal: &'a Rejection) -> BoxFuture<'a, Result<bool, Error>>;

    /// All the time spent so far waiting for a person to sign in. Deadlines leave it out.
    fn waited_for_user(&self) -> Duration {
        Duration::ZERO
    }
}

/// A server's refusal of a request's credentials.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rejection {
    /// 401 or 403.
    pub status: u16,
    /// The `WWW-Authenticate` header.
    pub challenge: Option<String>,
    /// The token that was sent.
    pub token: Option<BearerToken>,
    /// How many times this request has been refused, this time included.
    pub attempt: u32,
}

/// A response's `WWW-Authenticate` headers as one.
pub fn challenge_of(headers: &HeaderMap) -> Option<String> {
    let challenges = headers.get_all(WWW_AUTHENTICATE).iter();
    let challenges: Vec<_> = challenges.map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
    Some(challenges.join(", ")).filter(|it| !it.is_empty())
}
