//! The token endpoint.

use axum::response::Response;
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{ClientAuth, Grant, State};
use crate::{HttpRequest, listener::json_response};

/// An OAuth error code, Azure's number for it, and a description.
type Refusal = (&'static str, u32, &'static str);

impl State {
    pub(super) fn token(&mut self, request: &HttpRequest) -> Response {
        if let Some((status, body)) = &self.failure {
            return json_response(*status, body);
        }
        let grant = match self.redeem(request) {
            Ok(grant) => grant,
            Err((error, number, description)) => return self.refusal(error, number, description),
        };
        let number = self.issued.len() + 1;
        let token = format!("access-token-{number}");
        let mut body = json!({"access_token": token, "token_type": "Bearer"});
        if !self.expires_in.is_null() {
            body["expires_in"] = self.expires_in.clone();
        }
        if let Some(scope) = grant.scope.as_deref().filter(|_| self.azure_tenant.is_none()) {
            body["scope"] = scope.into();
        }
        if !self.no_refresh && request.field("grant_type").as_deref() != Some("client_credentials")
        {
            let refresh_token = format!("refresh-token-{number}");
            body["refresh_token"] = refresh_token.as_str().into();
            self.refresh_tokens.insert(refresh_token, grant.clone());
        }
        self.access_tokens.insert(token.clone(), grant);
        self.issued.push(token);
        json_response(200, body)
    }

    pub(super) fn refusal(&self, error: &str, azure_number: u32, description: &str) -> Response {
        let mut body = json!({"error": error, "error_description": description});
        if self.azure_tenant.is_some() {
            body["error_description"] = format!("AADSTS{azure_number}: {description}").into();
            body["error_codes"] = json!([azure_number]);
        }
        json_response(if error == "invalid_client" { 401 } else { 400 }, body)
    }

    fn redeem(&mut self, request: &HttpRequest) -> Result<Grant, Refusal> {
        let (client, has_secret) = self.authenticate(request)?;
        let field = |name| request.field(name).unwrap_or_default();
        let (scope, resource) = (request.field("scope"), request.field("resource"));
        if self.azure_tenant.is_some() && resource.is_some() {
            return Err(("invalid_request", 901_002, "The 'resource' parameter is not supported."));
        }
        let invalid_grant = ("invalid_grant", 70_000, "The grant is invalid or was already used.");
        match field("grant_type").as_str() {
            "client_credentials" if !has_secret => {
                Err(("invalid_client", 7_000_218, "This grant needs a client secret."))
            }
            "client_credentials"
                if self.azure_tenant.is_some() && !field("scope").ends_with("/.default") =>
            {
                Err(("invalid_scope", 1_002_012, "The scope must end in /.default."))
            }
            "client_credentials" if !self.allows_scope(scope.as_deref()) => {
                Err(("invalid_scope", 70_011, "The scope is unknown."))
            }
            "client_credentials" => Ok(Grant { client, scope, resource }),
            "authorization_code" => {
                let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
                let code = self.codes.remove(&field("code")).filter(|code| {
                    code.grant.client == client
                        && code.challenge == proof
                        && code.redirect_uri == field("redirect_uri")
                });
                code.map(|code| code.grant).ok_or(invalid_grant)
            }
            "refresh_token" => {
                let grant = self.refresh_tokens.remove(&field("refresh_token"));
                grant.filter(|grant| grant.client == client).ok_or(invalid_grant)
            }
            _ => Err(("unsupported_grant_type", 70_003, "The grant type is not supported.")),
        }
    }

    /// The client's id, and whether it proved a secret.
    fn authenticate(&self, request: &HttpRequest) -> Result<(String, bool), Refusal> {
        let invalid_client = ("invalid_client", 7_000_215, "Client authentication failed.");
        let (id, secret) = match (basic_credentials(request), request.field("client_secret")) {
            (Some(_), Some(_)) => {
                return Err(("invalid_request", 9_002_313, "Use one way to authenticate."));
            }
            (Some(_), None) if self.accepts == ClientAuth::Form => return Err(invalid_client),
            (None, Some(_)) if self.accepts == ClientAuth::Basic => return Err(invalid_client),
            (Some((id, secret)), None) => (id, Some(secret)),
            (None, secret) => (request.field("client_id").unwrap_or_default(), secret),
        };
        match self.find_client(&id) {
            Some(client) if client.secret == secret => Ok((id, secret.is_some())),
            None if self.azure_tenant.is_some() => {
                Err(("unauthorized_client", 700_016, "The application was not found."))
            }
            _ => Err(invalid_client),
        }
    }
}

fn basic_credentials(request: &HttpRequest) -> Option<(String, String)> {
    let encoded = request.header("authorization")?.strip_prefix("Basic ")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    let decode = |text| {
        Some(url::form_urlencoded::parse(format!("={text}").as_bytes()).next()?.1.into_owned())
    };
    Some((decode(id)?, decode(secret)?))
}
