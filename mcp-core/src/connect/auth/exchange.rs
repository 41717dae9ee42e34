//! Requests to a token endpoint, for every grant.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{
    HeaderValue, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::fetch::{Fetcher, Reply, describe};
use crate::{
    BearerToken, Secret,
    connect::{Error, http_client::one_header},
};

const RENEW_EARLY: Duration = Duration::from_secs(30);
const MAX_LIFETIME: Duration = Duration::from_secs(366 * 24 * 3600);

/// A client at one token endpoint.
#[derive(Clone)]
pub struct Client {
    pub token_url: Url,
    pub id: String,
    pub secret: Option<Secret>,
    /// Otherwise it goes by Basic. An exchange corrects this if the endpoint wants the other.
    pub secret_in_form: bool,
    pub resource: Option<String>,
}

pub struct Tokens {
    pub access: BearerToken,
    #[cfg_attr(not(feature = "sign-in"), allow(dead_code, reason = "read by sign-in alone"))]
    pub refresh: Option<Secret>,
    pub lifetime: Option<Duration>,
}

/// Why there is no token.
pub struct TokenError {
    /// OAuth's `error`, if the endpoint gave one.
    pub code: Option<String>,
    /// The endpoint said no, rather than failed to answer.
    #[cfg_attr(not(feature = "sign-in"), allow(dead_code, reason = "read by sign-in alone"))]
    pub is_final: bool,
    pub error: Error,
}

impl From<Error> for TokenError {
    fn from(error: Error) -> Self {
        Self { code: None, is_final: false, error }
    }
}

impl From<TokenError> for Error {
    fn from(failure: TokenError) -> Self {
        failure.error
    }
}

impl Client {
    pub async fn exchange(
        &mut self,
        fetcher: &Fetcher,
        grant: &[(&str, &str)],
    ) -> Result<Tokens, TokenError> {
        let mut reply = self.post(fetcher, grant, self.secret_in_form).await?;
        if self.secret.is_some() && refuses_client(&reply) {
            let second = self.post(fetcher, grant, !self.secret_in_form).await?;
            if !refuses_client(&second) {
                self.secret_in_form ^= true;
                reply = second;
            }
        }
        let body: Value = reply.json().unwrap_or_default();
        let access = body["access_token"].as_str().filter(|_| reply.status.is_success());
        let Some(access) = access else {
            return Err(token_error("token endpoint", &self.token_url, &reply));
        };
        let access = BearerToken::parse(access).map_err(|_| {
            let endpoint = describe("token endpoint", &self.token_url);
            Error::token(format!("{endpoint} gave a token that no header can carry"))
        })?;
        let expires_in = &body["expires_in"];
        let seconds = expires_in.as_f64().or_else(|| expires_in.as_str()?.trim().parse().ok());
        let seconds = seconds.filter(|it| it.is_finite());
        Ok(Tokens {
            access,
            refresh: body["refresh_token"].as_str().filter(|it| !it.is_empty()).map(Secret::from),
            lifetime: seconds
                .map(|it| Duration::from_secs_f64(it.clamp(0.0, MAX_LIFETIME.as_secs_f64()))),
        })
    }

    async fn post(
        &self,
        fetcher: &Fetcher,
        grant: &[(&str, &str)],
        secret_in_form: bool,
    ) -> Result<Reply, Error> {
        let mut headers = one_header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut fields = grant.to_vec();
        fields.extend(self.resource_parameter().map(|it| ("resource", it)));
        match &self.secret {
            Some(secret) if !secret_in_form => {
                headers.insert(AUTHORIZATION, basic(&self.id, secret));
            }
            secret => {
                fields.push(("client_id", &self.id));
                fields.extend(secret.iter().map(|it| ("client_secret", it.expose())));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        fetcher.fetch("token endpoint", &self.token_url, headers, Some(form.into())).await
    }

    /// Azure AD's v2 endpoints take the audience from the scope, and refuse a `resource`.
    pub fn resource_parameter(&self) -> Option<&str> {
        self.resource.as_deref().filter(|_| !self.is_azure())
    }

    pub fn is_azure(&self) -> bool {
        self.token_url.path().ends_with("/oauth2/v2.0/token")
    }
}

/// How long to use a token before renewing it.
pub fn time_until_renewal(lifetime: Duration) -> Duration {
    lifetime - RENEW_EARLY.min(lifetime / 4)
}

fn basic(id: &str, secret: &Secret) -> HeaderValue {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let pair = BASE64_STANDARD.encode(format!("{}:{}", encode(id), encode(secret.expose())));
    let mut value = HeaderValue::try_from(format!("Basic {pair}")).expect("base64 is ASCII");
    value.set_sensitive(true);
    value
}

/// An endpoint that looks for the client in one place alone says it is wrong, or missing.
fn refuses_client(reply: &Reply) -> bool {
    let body: Value = reply.json().unwrap_or_default();
    match body["error"].as_str() {
        Some(code) => matches!(code, "invalid_client" | "invalid_request" | "unauthorized_client"),
        None => reply.status == StatusCode::UNAUTHORIZED,
    }
}

/// Shows the provider's error codes and none of its prose, which can quote the request.
pub fn token_error(what: &str, url: &Url, reply: &Reply) -> TokenError {
    let body: Value = reply.json().unwrap_or_default();
    let code = body["error"].as_str().filter(|code| is_error_code(code));
    let azure = body["error_codes"][0].as_u64().map(|number| format!(", AADSTS{number}"));
    let (endpoint, status) = (describe(what, url), reply.status);
    let reason = match code {
        Some(code) => format!(
            "{endpoint} answered `{code}` (HTTP {}{})",
            status.as_u16(),
            azure.unwrap_or_default()
        ),
        None if status.is_success() => {
            format!("{endpoint} answered with something other than OAuth")
        }
        None => format!("{endpoint} answered HTTP {status}"),
    };
    let is_final =
        matches!(status.as_u16(), 400 | 401 | 403) || status.is_success() && code.is_some();
    TokenError { code: code.map(str::to_owned), is_final, error: Error::token(reason) }
}

pub fn is_error_code(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_')
}
