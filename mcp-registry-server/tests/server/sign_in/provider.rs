//! An OpenID Connect provider whose accounts and faults a test controls.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use http::{HeaderMap, StatusCode};
use mcp_registry_server::OidcConfig;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::with;

type Fields = HashMap<String, String>;

#[derive(Clone)]
pub struct FakeProvider(Arc<Mutex<Accounts>>);

#[derive(Default)]
pub struct Accounts {
    issuer: String,
    /// What the UserInfo endpoint says, by `sub`.
    pub claims: HashMap<String, Value>,
    /// Replaces claims of each ID token.
    pub id_token_faults: Value,
    /// Replaces fields of the metadata.
    pub metadata_changes: Value,
    /// The error for a code or refresh token that no longer works. Default: `invalid_grant`.
    pub refusal: Option<&'static str>,
    pub is_down: bool,
    pub gives_no_refresh_token: bool,
    pub refreshes: usize,
    /// The request behind each code and refresh token. Each works once.
    unused: HashMap<String, Fields>,
}

impl FakeProvider {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let accounts = Accounts {
            issuer,
            id_token_faults: json!({}),
            metadata_changes: json!({}),
            ..Accounts::default()
        };
        let provider = Self(Arc::new(Mutex::new(accounts)));
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/oauth2/v2.0/token", post(entra_token))
            .route("/userinfo", get(user_info))
            .with_state(provider.clone());
        tokio::spawn(async { axum::serve(listener, routes).await });
        provider
    }

    pub fn config(&self) -> OidcConfig {
        let mut config = OidcConfig::new(self.0.lock().issuer.parse().unwrap(), "registry");
        config.client_secret = Some("s3cret".into());
        config
    }

    pub fn edit<T>(&self, edit: impl FnOnce(&mut Accounts) -> T) -> T {
        edit(&mut self.0.lock())
    }

    /// Gives `name` the verified address `name@example.com`, and these groups.
    pub fn set(&self, name: &str, groups: &[&str]) {
        let email = format!("{name}@Example.com");
        let claims = json!({"sub": name, "email": email, "email_verified": true, "groups": groups});
        self.0.lock().claims.insert(name.into(), claims);
    }
}

async fn metadata(State(provider): State<FakeProvider>) -> Response {
    let Accounts { issuer, is_down, metadata_changes, .. } = &*provider.0.lock();
    let metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "userinfo_endpoint": format!("{issuer}/userinfo"),
    });
    let metadata = with(metadata, metadata_changes.clone());
    if *is_down { StatusCode::BAD_GATEWAY.into_response() } else { Json(metadata).into_response() }
}

/// The test adds `user` to the query, in place of a password.
async fn authorize(State(provider): State<FakeProvider>, Query(query): Query<Fields>) -> Redirect {
    let code = uuid::Uuid::new_v4().to_string();
    let back = format!("{}?code={code}&state={}", query["redirect_uri"], query["state"]);
    provider.0.lock().unused.insert(code, query);
    Redirect::to(&back)
}

async fn token(
    State(provider): State<FakeProvider>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Response {
    let accounts = &mut *provider.0.lock();
    if accounts.is_down {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    assert_eq!(headers["authorization"], "Basic cmVnaXN0cnk6czNjcmV0");
    let request = accounts.unused.remove(form.get("code").or(form.get("refresh_token")).unwrap());
    let request = request.filter(|request| {
        let is_answer =
            |verifier| BASE64.encode(Sha256::digest(verifier)) == request["code_challenge"];
        accounts.claims.contains_key(&request["user"])
            && form.get("code_verifier").is_none_or(is_answer)
    });
    let Some(request) = request else {
        let error = accounts.refusal.unwrap_or("invalid_grant");
        return (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response();
    };
    accounts.refreshes += usize::from(form.contains_key("refresh_token"));
    let claims = json!({
        "iss": accounts.issuer,
        "aud": ["registry"],
        "sub": request["user"],
        "nonce": request["nonce"],
        "exp": jiff::Timestamp::now().as_second() + 300,
    });
    let payload = BASE64.encode(with(claims, accounts.id_token_faults.clone()).to_string());
    let mut tokens =
        json!({"access_token": request["user"], "id_token": format!("e30.{payload}.c2ln")});
    if !accounts.gives_no_refresh_token {
        let refresh_token = uuid::Uuid::new_v4().to_string();
        tokens["refresh_token"] = refresh_token.clone().into();
        accounts.unused.insert(refresh_token, request);
    }
    Json(tokens).into_response()
}

/// Entra promises a refresh an ID token only for the scope `openid`.
async fn entra_token(
    provider: State<FakeProvider>,
    headers: HeaderMap,
    form: Form<Fields>,
) -> Response {
    let names_openid = form.get("scope").is_some_and(|scope| scope.contains("openid"));
    if form.contains_key("refresh_token") && !names_openid {
        return Json(json!({"access_token": "nobody"})).into_response();
    }
    token(provider, headers, form).await
}

async fn user_info(State(provider): State<FakeProvider>, headers: HeaderMap) -> Json<Value> {
    let user = headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap();
    Json(provider.0.lock().claims.get(user).cloned().unwrap_or_default())
}
