//! Routing, metadata, registration and the authorization endpoint.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use url::Url;

use super::{Client, ClientAuth, Code, Grant, Shared, State};
use crate::{
    HttpRequest,
    listener::{json_response, status},
};

pub(super) async fn serve(shared: Arc<Shared>, request: HttpRequest) -> Response {
    let gate = {
        let mut state = shared.state.lock();
        state.requests.push(request.clone());
        state.gate.clone().filter(|_| request.path == state.token_path())
    };
    shared.changed.notify_waiters();
    if let Some(gate) = gate {
        gate.pass().await;
    }
    let mut state = shared.state.lock();
    let endpoint = request.path.strip_prefix(&state.issuer_path);
    match (request.method.as_str(), endpoint) {
        ("GET", _) if request.path == state.metadata_path() => {
            json_response(200, state.metadata_document(&request.origin()))
        }
        ("GET", Some("/authorize")) => state.authorize(&request),
        ("POST", Some("/register")) if !state.no_registration => state.register(&request),
        ("POST", _) if request.path == state.token_path() => state.token(&request),
        ("POST", _)
            if state.azure_tenant.is_some() && request.path.ends_with("/oauth2/v2.0/token") =>
        {
            state.refusal("invalid_request", 90002, "Tenant not found.")
        }
        _ => status(404).into_response(),
    }
}

impl State {
    pub(super) fn token_path(&self) -> String {
        match &self.azure_tenant {
            Some(tenant) => format!("/{tenant}/oauth2/v2.0/token"),
            None => format!("{}/token", self.issuer_path),
        }
    }

    fn metadata_path(&self) -> String {
        if self.openid_only {
            format!("{}/.well-known/openid-configuration", self.issuer_path)
        } else {
            format!("/.well-known/oauth-authorization-server{}", self.issuer_path)
        }
    }

    pub(super) fn metadata_document(&self, origin: &str) -> Value {
        let issuer = format!("{origin}{}", self.issuer_path);
        let methods: &[&str] = match self.advertises.unwrap_or(self.accepts) {
            ClientAuth::Basic => &["client_secret_basic", "none"],
            ClientAuth::Form => &["client_secret_post", "none"],
            ClientAuth::Either => &["client_secret_basic", "client_secret_post", "none"],
        };
        let mut document = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{origin}{}", self.token_path()),
            "registration_endpoint": (!self.no_registration).then(|| format!("{issuer}/register")),
            "scopes_supported": (!self.scopes.is_empty()).then_some(&self.scopes),
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "token_endpoint_auth_methods_supported": methods,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": self.client_documents,
        });
        if let Some(members) = document.as_object_mut() {
            members.extend(self.metadata.clone());
            members.retain(|_, value| !value.is_null());
        }
        document
    }

    pub(super) fn find_client(&self, id: &str) -> Option<Client> {
        let is_document = self.client_documents && id.starts_with("https://");
        self.clients.get(id).cloned().or_else(|| is_document.then(Client::default))
    }

    pub(super) fn allows_scope(&self, scope: Option<&str>) -> bool {
        let mut asked = scope.unwrap_or_default().split_whitespace();
        self.scopes.is_empty() || asked.all(|scope| self.scopes.iter().any(|known| known == scope))
    }

    fn register(&mut self, request: &HttpRequest) -> Response {
        let mut registration = request.json();
        let uris = serde_json::from_value::<Vec<String>>(registration["redirect_uris"].clone());
        let Some(redirect_uris) = uris.ok().filter(|uris| !uris.is_empty()) else {
            return json_response(400, json!({"error": "invalid_redirect_uri"}));
        };
        let id = format!("registered-client-{}", self.clients.len() + 1);
        let is_public = registration["token_endpoint_auth_method"] == "none";
        let secret = (!is_public).then(|| format!("secret-of-{id}"));
        registration["client_id"] = id.as_str().into();
        if let Some(secret) = &secret {
            registration["client_secret"] = secret.as_str().into();
            registration["client_secret_expires_at"] = 0.into();
        }
        self.clients.insert(id, Client { secret, redirect_uris });
        json_response(201, registration)
    }

    fn authorize(&mut self, request: &HttpRequest) -> Response {
        let field = |name| request.field(name).unwrap_or_default();
        let (client, redirect_uri) = (field("client_id"), field("redirect_uri"));
        let target = Url::parse(&redirect_uri).ok().filter(|target| {
            self.find_client(&client).is_some_and(|Client { redirect_uris, .. }| {
                redirect_uris.is_empty()
                    || redirect_uris.iter().any(|uri| is_same_target(uri, target))
            })
        });
        let Some(mut target) = target else {
            return (status(400), "unknown client or redirect URI").into_response();
        };
        let (scope, challenge) = (request.field("scope"), field("code_challenge"));
        let has_pkce = field("code_challenge_method") == "S256" && !challenge.is_empty();
        let (key, value) = if field("response_type") != "code" || !has_pkce {
            ("error", "invalid_request".to_owned())
        } else if !self.allows_scope(scope.as_deref()) {
            ("error", "invalid_scope".to_owned())
        } else if self.denies_sign_in {
            ("error", "access_denied".to_owned())
        } else {
            self.sign_ins += 1;
            let code = format!("code-{}", self.sign_ins);
            let grant = Grant { client, scope, resource: request.field("resource") };
            self.codes.insert(code.clone(), Code { grant, challenge, redirect_uri });
            ("code", code)
        };
        target
            .query_pairs_mut()
            .append_pair(key, &value)
            .append_pair("iss", &(request.origin() + &self.issuer_path))
            .extend_pairs(request.field("state").map(|state| ("state", state)));
        (status(302), [("location", target.as_str())]).into_response()
    }
}

/// RFC 8252 lets a native application choose its loopback port at each sign-in.
fn is_same_target(registered: &str, asked: &Url) -> bool {
    Url::parse(registered).is_ok_and(|mut registered| {
        if matches!(registered.host_str(), Some("127.0.0.1" | "[::1]")) {
            let _ = registered.set_port(asked.port());
        }
        registered == *asked
    })
}
