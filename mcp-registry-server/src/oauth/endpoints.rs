//! Registration (RFC 7591), tokens, and revocation (RFC 7009).

use axum::{
    Json,
    extract::{Request, State},
};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Parameters, metadata::GRANT_TYPES};
use crate::{
    Registry,
    api::extract::read_body,
    identity::{ClientMetadata, OAuthError, Redemption, TokenRequest, Tokens},
    store::now,
};

/// Anyone may send these requests.
const MAX_BODY_BYTES: usize = 16 << 10;

/// Every client becomes a public one, whatever it asks for. The reply tells it so.
pub(super) async fn register(
    State(registry): State<Registry>,
    request: Request,
) -> Result<(StatusCode, Json<Value>), OAuthError> {
    let body = read_body(request, MAX_BODY_BYTES).await?;
    let metadata: ClientMetadata = serde_json::from_slice(&body).map_err(|_| {
        let problem = "send a JSON object with `redirect_uris`, a list of strings";
        OAuthError::new("invalid_client_metadata", problem)
    })?;
    let mut reply = json!({
        "client_id": registry.authorizations.register(&metadata)?,
        "client_id_issued_at": now() / 1000,
        "redirect_uris": metadata.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    if let Some(name) = metadata.client_name {
        reply["client_name"] = name.into();
    }
    Ok((StatusCode::CREATED, Json(reply)))
}

pub(super) async fn token(
    State(registry): State<Registry>,
    request: Request,
) -> Result<Json<Value>, OAuthError> {
    let form = Parameters::parse(&read_body(request, MAX_BODY_BYTES).await?)?;
    let redemption = match form.require("grant_type")? {
        "authorization_code" => Redemption::Code {
            code: form.require("code")?,
            verifier: form.require("code_verifier")?,
            redirect_uri: form.get("redirect_uri"),
        },
        "refresh_token" => Redemption::RefreshToken(form.require("refresh_token")?),
        _ => {
            let problem =
                "use `authorization_code` or `refresh_token`; a program can send an API key";
            return Err(OAuthError::new("unsupported_grant_type", problem));
        }
    };
    let (client_id, resource) = (form.require("client_id")?, form.get("resource"));
    let redeeming =
        registry.authorizations.redeem(TokenRequest { client_id, resource, redemption });
    let Tokens { access, refresh, lifetime } =
        registry.store.unless_database_down(async { Ok(redeeming.await) }).await??;
    Ok(Json(json!({
        "access_token": access.expose(),
        "token_type": "Bearer",
        "expires_in": lifetime.as_secs(),
        "refresh_token": refresh.expose(),
    })))
}

/// Whoever holds a token may end it.
pub(super) async fn revoke(
    State(registry): State<Registry>,
    request: Request,
) -> Result<(), OAuthError> {
    let form = Parameters::parse(&read_body(request, MAX_BODY_BYTES).await?)?;
    Ok(registry
        .store
        .unless_database_down(registry.authorizations.revoke(form.require("token")?))
        .await?)
}
