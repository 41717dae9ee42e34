//! What a client reads first: the gateway's metadata (RFC 9728), and its issuer's (RFC 8414).

use axum::{Json, extract::State};
use http::request::Parts;
use serde_json::{Value, json};

use crate::{Error, PublicUrl, Registry};

pub(super) const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource";
pub(super) const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

/// It answers alike for any server's name, so that it tells a stranger none.
pub(super) async fn resource(
    State(registry): State<Registry>,
    request: Parts,
) -> Result<Json<Value>, Error> {
    let issuer = PublicUrl::of(registry.config(), &request)?;
    let path = request.uri.path().strip_prefix(RESOURCE_PATH).filter(|path| !path.is_empty());
    let resource = format!("{issuer}{}", path.unwrap_or("/mcp"));
    issuer.server_in(&resource).ok_or(Error::NotFound("route"))?;
    Ok(Json(json!({
        "resource": resource,
        "resource_name": "MCP registry",
        "authorization_servers": [issuer.to_string()],
        "bearer_methods_supported": ["header"],
    })))
}

pub(super) async fn issuer(
    State(registry): State<Registry>,
    request: Parts,
) -> Result<Json<Value>, Error> {
    Ok(Json(describe(&PublicUrl::of(registry.config(), &request)?)))
}

/// Of the places where clients look, only OpenID's lies under the issuer's own path. They insist on
/// OpenID's fields there, although the registry issues no ID token.
pub(super) async fn issuer_under_a_path(
    State(registry): State<Registry>,
    request: Parts,
) -> Result<Json<Value>, Error> {
    let issuer = Some(PublicUrl::of(registry.config(), &request)?).filter(PublicUrl::has_path);
    let issuer = issuer.ok_or(Error::NotFound("route"))?;
    let mut metadata = describe(&issuer);
    metadata["jwks_uri"] = format!("{issuer}/oauth/keys").into();
    metadata["subject_types_supported"] = json!(["public"]);
    metadata["id_token_signing_alg_values_supported"] = json!([]);
    Ok(Json(metadata))
}

fn describe(issuer: &PublicUrl) -> Value {
    json!({
        "issuer": issuer.to_string(),
        "authorization_endpoint": format!("{issuer}/oauth/authorize"),
        "token_endpoint": format!("{issuer}/oauth/token"),
        "registration_endpoint": format!("{issuer}/oauth/register"),
        "revocation_endpoint": format!("{issuer}/oauth/revoke"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": true,
    })
}
