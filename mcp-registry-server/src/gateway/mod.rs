//! The gateway's door: MCP over Streamable HTTP, for clients of either protocol era.
//!
//! It translates and nothing else. Messages stay raw JSON, and every rule about servers, tools and
//! keys is in the service layer.

mod events;
mod guard;
mod introduction;
mod listening;
mod message;
mod methods;
mod observed;
mod reply;
mod session_id;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::any,
};
use http::{HeaderMap, Method, StatusCode, header};

use self::{message::Message, reply::Refusal};
use crate::{
    Error, Registry,
    api::extract::{Path, authenticate, read_body, user_headers},
    service::{Admission, Caller, ClientSession, Scope},
};

pub(crate) fn routes() -> Router<Registry> {
    let merged = async |State(registry), request| serve(registry, None, request).await;
    let one =
        async |State(registry), Path(server), request| serve(registry, Some(server), request).await;
    Router::new()
        .route("/mcp", any(merged))
        .route("/mcp/", any(merged))
        .route("/mcp/{server}", any(one))
        .route("/mcp/{server}/", any(one))
}

/// A request that has been let in.
struct Visit {
    registry: Registry,
    caller: Caller,
    scope: Scope,
    headers: HeaderMap,
    admission: Admission,
}

async fn serve(registry: Registry, server: Option<String>, request: Request) -> Response {
    let origin = match guard::check(&registry, &request) {
        Ok(origin) => origin,
        Err(refusal) => return refusal.into_response(),
    };
    let mut response = match *request.method() {
        Method::OPTIONS if origin.is_some() => guard::preflight(request.headers()),
        _ => enter(registry, server, request).await.unwrap_or_else(IntoResponse::into_response),
    };
    guard::share_with(origin, response.headers_mut());
    response
}

async fn enter(
    registry: Registry,
    server: Option<String>,
    request: Request,
) -> Result<Response, Error> {
    let (parts, body) = request.into_parts();
    let who = authenticate(&registry, &parts.headers).await?;
    let visit = Visit {
        admission: registry.admit(&who)?,
        scope: registry.scope(&who, server.as_deref()).await?,
        caller: Caller { who, user_headers: user_headers(&parts.headers)? },
        headers: parts.headers,
        registry,
    };
    if parts.method == Method::POST {
        let limit = visit.registry.config().limits.max_message_bytes;
        let message = Message::read(&read_body(Request::new(body), limit).await?, &visit.headers);
        return Ok(match message {
            Ok(message) => visit.post(message).await,
            Err(refusal) => refusal.into_response(),
        });
    }
    Ok(match (parts.method, visit.session().await) {
        (_, Err(refusal)) => refusal.into_response(),
        (Method::GET, Ok(Some(session))) => Box::pin(visit.listen_in_session(session)).await,
        (Method::DELETE, Ok(Some(session))) => {
            session.end();
            StatusCode::OK.into_response()
        }
        _ => ([(header::ALLOW, "POST")], Error::MethodNotAllowed).into_response(),
    })
}

impl Visit {
    /// The session that an older client names. It may also do without one.
    async fn session(&self) -> Result<Option<Arc<ClientSession>>, Refusal> {
        let Some(signed) = self.headers.get(session_id::HEADER) else { return Ok(None) };
        let id = session_id::verify(self, signed).ok_or_else(Refusal::no_session)?;
        let session =
            self.registry.client_session(id, false).await.map_err(Refusal::unavailable)?;
        if session.ended.is_cancelled() { Err(Refusal::no_session()) } else { Ok(Some(session)) }
    }

    fn accepts_events(&self) -> bool {
        let mut accepted = self.headers.get_all(header::ACCEPT).iter().peekable();
        let has_events = |types: &str| types.contains("text/") || types.contains("*/*");
        accepted.peek().is_none() || accepted.any(|types| types.to_str().is_ok_and(has_events))
    }
}
