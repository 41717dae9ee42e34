//! The service itself.

use std::{collections::HashMap, io, path::Path, sync::Arc};

use axum::{
    Json, Router,
    extract::{self, FromRequestParts, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::{StreamExt, stream::poll_fn};
use mcp_capability::{
    Agent, BoxError, Decision, Event, IntoProvider, Mcp, Message, PendingCall, Run, RunContext,
    durable::FileJournal,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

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
    /// One for each user, so that two tabs cannot overwrite each other's conversation.
    locks: HashMap<String, Arc<Mutex<()>>>,
    store: Store,
}

impl Desk {
    async fn lock(&self, user: &User) -> OwnedMutexGuard<()> {
        self.locks[&user.id].clone().lock_owned().await
    }

    fn history(&self, user: &User) -> Result<Vec<Message>, Failure> {
        if self.store.paused(&user.id)?.is_some() {
            return Err(Failure(
                StatusCode::CONFLICT,
                "Approve or refuse the pending calls first.",
            ));
        }
        Ok(self.store.history(&user.id)?)
    }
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
    let locks = sessions.values().map(|user| (user.id.clone(), Arc::default())).collect();
    Ok(routes.with_state(Arc::new(Desk { agent, sessions, locks, store: Store::open(folder)? })))
}

async fn chat(
    State(desk): State<Arc<Desk>>,
    user: User,
    text: String,
) -> Result<Response, Failure> {
    let lock = desk.lock(&user).await;
    let run = desk.agent.run(text, user.clone()).history(desk.history(&user)?);
    Ok(stream(desk, user, run, lock))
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
    let lock = desk.lock(&user).await;
    let state = desk.store.paused(&user.id)?.filter(|it| it.pending().any(|call| call.id == id));
    let state = state.ok_or(Failure(StatusCode::NOT_FOUND, "No such call is pending."))?;
    // If the service is killed during the refund, the journal keeps it from being paid twice.
    let journal = FileJournal::open(desk.store.journal(&state)).map_err(Failure::internal)?;
    let run = desk.agent.resume(state, user.clone()).durable(journal).decide(id, decision);
    Ok(stream(desk, user, run, lock))
}

async fn resolution(
    State(desk): State<Arc<Desk>>,
    user: User,
) -> Result<Json<Resolution>, Failure> {
    let _lock = desk.lock(&user).await;
    let history = desk.history(&user)?;
    let run = desk.agent.run("How was this resolved?", user).history(history).max_tool_calls(0);
    Ok(Json(run.output::<Resolution>().await.map_err(Failure::internal)?.output))
}

/// Sends a run's events to the browser, and stores the run however it ends.
fn stream(desk: Arc<Desk>, user: User, run: Run<User>, lock: OwnedMutexGuard<()>) -> Response {
    let run = run.on_end(move |state| {
        if let Err(error) = desk.store.save(&user.id, state) {
            eprintln!("cannot store the run: {error}");
        }
    });
    let (sender, mut receiver) = mpsc::unbounded_channel();
    // In a task of its own, so that closing the tab does not cancel a refund that is under way.
    tokio::spawn(async move {
        let mut events = run.stream();
        while let Some(event) = events.next().await {
            _ = sender.send(sse::Event::default().json_data(match event {
                // These two hold the whole conversation, which stays on the server.
                Ok(Event::Paused(_)) => json!({"type": "paused"}),
                Ok(Event::Finished(_)) => json!({"type": "finished"}),
                Ok(event) => json!(event),
                Err(error) => json!({"type": "error", "data": error.to_string()}),
            }));
        }
        drop(lock);
    });
    Sse::new(poll_fn(move |context| receiver.poll_recv(context))).into_response()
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
