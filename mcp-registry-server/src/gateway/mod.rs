//! The gateway's door: MCP over Streamable HTTP, for clients of either protocol era.
//!
//! It translates and nothing else. Messages stay raw JSON, and every rule about servers, tools and
//! keys is behind `calls`.

mod error_reply;
mod events;
mod guard;
mod handshake;
mod lists;
mod message;
mod methods;
mod notice_streams;
mod observed;
mod questions;
mod reply;
mod session_id;
mod sign_in;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    response::{self, IntoResponse, Response},
    routing::any,
};
use futures_util::FutureExt;
use http::{HeaderMap, Method, StatusCode, header};
use mcp_core::{
    names::{LENGTH_PARAMETER, MIN_SHORTENED_LENGTH},
    protocol::header::SESSION_ID,
    registry::{InvalidInput, TOOLS_BY_SEARCH, TOOLS_PARAMETER},
};

use self::{error_reply::ErrorReply, message::Message};
use crate::{
    Error, Registry,
    api::extract::{Path, read_message, user_headers},
    calls::{ClientSession, Context, Scope, ToolMode},
    conform::Revision,
    delivery::Delivery,
    oauth, observe,
    public_url::RequestAddress,
    servers::Client,
};

const MERGED_ROUTE: &str = "/mcp";

pub(crate) fn routes(registry: &Registry) -> Router<Registry> {
    let merged = async |State(registry), request| serve(registry, None, request).await;
    let one =
        async |State(registry), Path(server), request| serve(registry, Some(server), request).await;
    let routes = Router::new()
        .route(MERGED_ROUTE, any(merged))
        .route("/mcp/", any(merged))
        .route("/mcp/{server}", any(one))
        .route("/mcp/{server}/", any(one));
    match guard::cors(&registry.config().gateway) {
        Some(cors) => routes.layer(cors),
        None => routes,
    }
}

/// Whether [`serve_directly`] answers a request as the routes would.
pub(crate) fn needs_no_routing<B>(registry: &Registry, request: &http::Request<B>) -> bool {
    request.uri().path() == MERGED_ROUTE
        && request.method() == Method::POST
        && registry.config().gateway.allow_origins.is_empty()
}

/// Spares the busiest route the router, which boxes and copies a request at each of its layers.
pub(crate) async fn serve_directly(registry: Registry, request: Request) -> Response {
    let serve = |request| serve(registry.clone(), None, request).map(IntoResponse::into_response);
    observe::around(&registry, MERGED_ROUTE, request, serve).await
}

/// A request whose key and address are good.
struct GatewayRequest {
    registry: Registry,
    context: Context,
    address: RequestAddress,
    headers: HeaderMap,
    /// That of a legacy client.
    revision: Revision,
    delivery: Delivery,
}

async fn serve(
    registry: Registry,
    server: Option<String>,
    request: Request,
) -> response::Result<Response> {
    guard::check(&registry, &request)?;
    let (parts, body) = request.into_parts();
    let who = oauth::authenticate(&registry, &parts.headers, server.as_deref()).await;
    let who = who.map_err(|error| oauth::challenge(&registry, &parts, error))?;
    let mut context =
        registry.calls.context(who, server.as_deref(), user_headers(&parts.headers)?).await?;
    context.max_name_length = max_name_length(&parts.uri)?;
    context.tool_mode = tool_mode(&parts.uri, &context.scope)?;
    let delivery = Delivery::new(context.who(), &context.permit, &parts.extensions);
    let address = RequestAddress::of(&parts);
    let revision = Revision::of_legacy(None);
    let mut request =
        GatewayRequest { registry, context, address, headers: parts.headers, revision, delivery };
    if parts.method == Method::POST {
        let message = Message::read(
            &read_message(&request.registry, &request.context, body).await?,
            &request.headers,
        )?;
        return Ok(request.post(message).await?);
    }
    Ok(match (parts.method, request.session().await?) {
        (Method::GET, Some(session)) => Box::pin(request.listen_in_session(session)).await?,
        (Method::DELETE, Some(session)) => {
            Box::pin(request.registry.calls.sessions.end(&session)).await?;
            StatusCode::OK.into_response()
        }
        _ => ([(header::ALLOW, "POST")], Error::MethodNotAllowed).into_response(),
    })
}

fn parameter<'a>(uri: &'a http::Uri, name: &str) -> Option<std::borrow::Cow<'a, str>> {
    let mut pairs = url::form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|pair| pair.0 == name).map(|pair| pair.1)
}

fn tool_mode(uri: &http::Uri, scope: &Scope) -> Result<ToolMode, Error> {
    match (parameter(uri, TOOLS_PARAMETER).as_deref(), scope) {
        (None, _) => Ok(ToolMode::Listed),
        (Some(TOOLS_BY_SEARCH), Scope::Merged) => Ok(ToolMode::Searched),
        _ => {
            let problem = "can only be `search`, and only on `/mcp` itself";
            Err(InvalidInput::new(TOOLS_PARAMETER, problem).into())
        }
    }
}

fn max_name_length(uri: &http::Uri) -> Result<Option<usize>, Error> {
    match parameter(uri, LENGTH_PARAMETER).map(|length| length.parse()) {
        None => Ok(None),
        Some(Ok(length)) if length >= MIN_SHORTENED_LENGTH => Ok(Some(length)),
        Some(_) => {
            let problem = format!("must be a number from {MIN_SHORTENED_LENGTH} up");
            Err(InvalidInput::new(LENGTH_PARAMETER, problem).into())
        }
    }
}

impl GatewayRequest {
    /// The session that an older client names, which also says what that client can do. It may
    /// do without one.
    async fn session(&mut self) -> Result<Option<Arc<ClientSession>>, ErrorReply> {
        let Some(signed) = self.headers.get(SESSION_ID) else { return Ok(None) };
        let (id, capabilities, revision) =
            session_id::verify(self, signed).ok_or_else(ErrorReply::no_session)?;
        let session = self.registry.calls.sessions.resume(self.context.who(), id).await;
        let session =
            session.map_err(ErrorReply::unavailable)?.ok_or_else(ErrorReply::no_session)?;
        self.revision = Revision::of_legacy(revision);
        self.context.caller.client =
            Client::declaring(&capabilities).in_session(&session.id, &session.ended);
        Ok(Some(session))
    }

    fn accepts_events(&self) -> bool {
        let mut accepted = self.headers.get_all(header::ACCEPT).iter().peekable();
        let has_events = |types: &str| types.contains("text/") || types.contains("*/*");
        accepted.peek().is_none() || accepted.any(|types| types.to_str().is_ok_and(has_events))
    }
}
