//! The door for MCP clients that sign in: metadata, registration, tokens and revocation.
//!
//! It translates and nothing else. The rules are in `identity::oauth`, and the pages that a person
//! sees, `/oauth/authorize` among them, are the console's.

mod bearer;
mod endpoints;
mod metadata;
mod parameters;

use axum::{
    Json, Router,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::json;
use tower_http::{
    cors::{AllowHeaders, Any, CorsLayer},
    set_header::SetResponseHeaderLayer,
};

pub(crate) use self::{
    bearer::{authenticate, challenge},
    parameters::Parameters,
};
use crate::{Registry, identity::OAuthError};

pub(crate) fn routes() -> Router<Registry> {
    // No route here reads a cookie, so a page gains nothing that any program lacks.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request());
    let no_store = HeaderValue::from_static("no-store");
    Router::new()
        .route(metadata::RESOURCE_PATH, get(metadata::resource))
        .route("/.well-known/oauth-protected-resource/{*path}", get(metadata::resource))
        .route("/.well-known/oauth-authorization-server", get(metadata::issuer))
        .route("/.well-known/oauth-authorization-server/{*path}", get(metadata::issuer))
        .route("/.well-known/openid-configuration", get(metadata::issuer_under_a_path))
        .route("/oauth/keys", get(async || Json(json!({"keys": []}))))
        .route("/oauth/register", post(endpoints::register))
        .route("/oauth/token", post(endpoints::token))
        .route("/oauth/revoke", post(endpoints::revoke))
        .layer((cors, SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, no_store)))
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        let (status, code) = match &self {
            Self::Refused(code @ "temporarily_unavailable", _) => {
                (StatusCode::SERVICE_UNAVAILABLE, *code)
            }
            Self::Refused(code, _) => (StatusCode::BAD_REQUEST, *code),
            Self::Registry(error) => {
                error.log_cause();
                let (status, _) = error.status_and_code();
                let code = match status.as_u16() {
                    429 | 503 => "temporarily_unavailable",
                    500.. => "server_error",
                    _ => "invalid_request",
                };
                (status, code)
            }
        };
        (status, Json(json!({"error": code, "error_description": self.to_string()})))
            .into_response()
    }
}
