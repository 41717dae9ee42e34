//! The gateway's side of OAuth: it takes access tokens beside keys, and says where to get one.

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, header::WWW_AUTHENTICATE, request::Parts};
use mcp_core::registry::PROJECT_HEADER;

use super::metadata::RESOURCE_PATH;
use crate::{Error, Principal, PublicUrl, Registry, api::extract, identity::is_access_token};

/// Who sent a request to `/mcp`, or to `/mcp/{server}`. No other route takes an access token.
pub(crate) async fn authenticate(
    registry: &Registry,
    headers: &HeaderMap,
    server: Option<&str>,
) -> Result<Principal, Error> {
    let Some(token) = extract::api_key(headers).filter(|bearer| is_access_token(bearer)) else {
        return extract::authenticate(registry, headers).await;
    };
    let who = registry.authorizations.authenticate(token, server).await?;
    if headers.get(PROJECT_HEADER).is_some_and(|id| !id.is_empty() && id != who.project_id()) {
        return Err(Error::Forbidden("this client was signed in to another project".into()));
    }
    Ok(who)
}

/// The reply to a request that [`authenticate`] refused. A 401 names the route's metadata.
pub(crate) fn challenge(registry: &Registry, request: &Parts, error: Error) -> Response {
    let issuer = PublicUrl::of(registry.config(), request).ok();
    let issuer = issuer.filter(|_| matches!(error, Error::Unauthorized(_)));
    let mut response = error.into_response();
    if let Some(issuer) = issuer {
        let path = request.uri.path().replace('"', "%22").replace('\\', "%5C");
        let has_bearer = extract::api_key(&request.headers).is_some();
        let code = if has_bearer { r#", error="invalid_token""# } else { "" };
        let value = format!(r#"Bearer resource_metadata="{issuer}{RESOURCE_PATH}{path}"{code}"#);
        if let Ok(value) = HeaderValue::try_from(value) {
            response.headers_mut().insert(WWW_AUTHENTICATE, value);
        }
    }
    response
}
