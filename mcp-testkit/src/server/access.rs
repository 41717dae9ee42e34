//! Who may use a server over HTTP, and how others learn where to get a token.

use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{Fault, state::Config};
use crate::{
    FakeOAuth, HttpRequest,
    listener::{json_response, status},
};

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone, Default)]
pub(super) struct Access {
    pub tokens: Vec<String>,
    pub revoked: Vec<String>,
    pub headers: Vec<(String, String)>,
    pub oauth: Option<FakeOAuth>,
    /// Methods, and the scope that each needs.
    pub scopes: Vec<(String, String)>,
}

pub(super) fn refusal(config: &Config, request: &HttpRequest) -> Option<Response> {
    let access = &config.access;
    let is_among = |tokens: &[String]| tokens.iter().any(|it| Some(&**it) == request.token());
    let grant =
        access.oauth.as_ref().and_then(|oauth| oauth.grant(request.token()?)).filter(|grant| {
            grant.resource.as_ref().is_none_or(|resource| resource.starts_with(&request.origin()))
        });
    let needs_no_token = access.tokens.is_empty() && access.oauth.is_none();
    let admitted = (needs_no_token || is_among(&access.tokens) || grant.is_some())
        && !is_among(&access.revoked)
        && access.headers.iter().all(|(name, value)| request.header(name) == Some(value));
    if !admitted {
        return Some(challenge(config, request, 401, "invalid_token", None));
    }
    let granted = grant?.scope.unwrap_or_default();
    let (_, missing) = access.scopes.iter().find(|(method, scope)| {
        request.json()["method"] == **method && !granted.split(' ').any(|it| it == scope)
    })?;
    Some(challenge(config, request, 403, "insufficient_scope", Some(missing)))
}

fn challenge(
    config: &Config,
    request: &HttpRequest,
    code: u16,
    error: &str,
    scope: Option<&str>,
) -> Response {
    let mut header = format!(r#"Bearer error="{error}""#);
    if let Some(scope) = scope {
        header += &format!(r#", scope="{scope}""#);
    }
    let is_silent = config.has(Fault::BareChallenge) || config.has(Fault::NoResourceMetadata);
    if config.access.oauth.is_some() && !is_silent {
        header += &format!(
            r#", resource_metadata="{}{RESOURCE_METADATA}{}""#,
            request.origin(),
            request.path
        );
    }
    ([("www-authenticate", header)], json_response(code, json!({"error": error}))).into_response()
}

pub(super) fn well_known(config: &Config, request: &HttpRequest) -> Response {
    let document = config.access.oauth.as_ref().and_then(|oauth| {
        if config.has(Fault::NoResourceMetadata) {
            let mut document = oauth.metadata_document();
            document["issuer"] = request.origin().into();
            return (request.path == "/.well-known/oauth-authorization-server").then_some(document);
        }
        let resource = request.origin() + request.path.strip_prefix(RESOURCE_METADATA)?;
        Some(json!({"resource": resource, "authorization_servers": [oauth.issuer()]}))
    });
    document.map_or_else(|| status(404).into_response(), |document| json_response(200, document))
}
