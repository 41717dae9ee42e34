//! The service itself.

use std::{collections::HashMap, io, path::Path, sync::Arc};

use axum::{
    Json, Router,
    extract::{self, FromRequestParts, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::StreamExt;
use mcp_capability::{
    Agent, BoxError, Decision, Event, IntoProvider, Mcp, PendingCall, Run, RunContext,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::store::Store;

/// The deps of a run. They are never stored: each request looks them up anew.
#[derive(Clone)]
pub struct User {
    pub id: String,
    pub shop_token: String,
}

/// How a conversation ended.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Resolution {
    summary: String,
    refunded: bool,
}

struct Desk {
    agent: Agent<User>,
    sessions: HashMap<String, User>,
    store: Store,
}

/// `sessions` has the user of each session key, and `folder` keeps the conversations.
pub fn app(
    model: impl IntoProvider,
    shop_url: &str,
    sessions: HashMap<String, User>,
    folder: &Path,
) -> Result<Router, BoxError> {
    let shop = Mcp::url(shop_url)
        .id("shop")
        .authorization_token_with(|ctx: &RunContext<User>| Some(ctx.deps.shop_token.clone()))
        .require_approval(["refund"]);
    let agent = Agent::builder(model)
        .instructions_with(|ctx: &RunContext<User>| format!("You help {}.", ctx.deps.id))
        .owner_with(|ctx| ctx.deps.id.clone())
        .capability(shop)
        .build()?;
    let routes = Router::new()
        .route("/chat", post(chat))
        .route("/calls", get(pending_calls))
        .route("/calls/{id}", post(decide))
        .route("/resolution", get(resolution));
    Ok(routes.with_state(Arc::new(Desk { agent, sessions, store: Store::open(folder)? })))
}

async fn chat(
    State(desk): State<Arc<Desk>>,
    user: User,
    text: String,
) -> Result<Response, Failure> {
    if desk.store.paused(&user.id)?.is_some() {
        return Err(Failure(StatusCode::CONFLICT, "Approve or refuse the pending calls first."));
    }
    let run = desk.agent.run(text, user.clone()).history(desk.store.history(&user.id)?);
    Ok(stream(desk, user, run))
}

async fn pending_calls(
    State(desk): State<Arc<Desk>>,
    user: User,
) -> Result<Json<Vec<PendingCall>>, Failure> {
    let state = desk.store.paused(&user.id)?;
    Ok(Json(state.iter().flat_map(|state| state.pending().cloned()).collect()))
}

/// The body is `"approve"`, `{"rewrite": {…}}` or `{"refuse": "a reason"}`.
async fn decide(
    State(desk): State<Arc<Desk>>,
    user: User,
    extract::Path(id): extract::Path<String>,
    Json(decision): Json<Decision>,
) -> Result<Response, Failure> {
    // The state is taken out of the store, so a second click finds nothing to approve.
    let state = desk.store.take_paused(&user.id)?;
    let state = state.ok_or(Failure(StatusCode::NOT_FOUND, "No call is pending."))?;
    let run = desk.agent.resume(state, user.clone()).decide(id, decision);
    Ok(stream(desk, user, run))
}

async fn resolution(
    State(desk): State<Arc<Desk>>,
    user: User,
) -> Result<Json<Resolution>, Failure> {
    let history = desk.store.history(&user.id)?;
    let run = desk.agent.run("How was this resolved?", user).history(history).max_tool_calls(0);
    Ok(Json(run.output::<Resolution>().await.map_err(Failure::internal)?.output))
}

/// Sends a run's events to the browser. The run is stored however it ends, even if the browser leaves.
fn stream(desk: Arc<Desk>, user: User, run: Run<User>) -> Response {
    let run = run.on_end(move |state| {
        if let Err(error) = desk.store.save(&user.id, state) {
            eprintln!("cannot store the run: {error}");
        }
    });
    let events = run.stream().map(|event| {
        sse::Event::default().json_data(match event {
            // These two hold the whole conversation, which stays on the server.
            Ok(Event::Paused(_)) => json!({"type": "paused"}),
            Ok(Event::Finished(_)) => json!({"type": "finished"}),
            Ok(event) => json!(event),
            Err(error) => json!({"type": "error", "data": error.to_string()}),
        })
    });
    Sse::new(events).into_response()
}

impl FromRequestParts<Arc<Desk>> for User {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, desk: &Arc<Desk>) -> Result<Self, StatusCode> {
        let header = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let user = header.and_then(|value| desk.sessions.get(value.strip_prefix("Bearer ")?));
        user.cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

struct Failure(StatusCode, &'static str);

impl Failure {
    fn internal(error: impl std::fmt::Display) -> Self {
        eprintln!("{error}");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong.")
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::internal(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
