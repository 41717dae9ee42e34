//! Streamable HTTP.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::HeaderValue,
    response::{AppendHeaders, Html, IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use url::{Host, Url};

use super::{
    Era, Fault, Received, access, engine, legacy_sse, modern,
    state::{Config, Inbox, Session, State, fault_value},
    stream::parse_error,
    wire::{self, Chunks, Out},
};
use crate::{
    HttpRequest,
    listener::{json_response, status},
};

const SESSION_HEADER: &str = "mcp-session-id";
const KEEP_ALIVE: Duration = Duration::from_millis(20);

pub(super) async fn serve(state: Arc<State>, request: HttpRequest) -> Response {
    let (request, config) = (Arc::new(request), state.config());
    if !config.unrecorded {
        state.record(|journal| journal.http.push(request.clone()));
    }
    if let Some(response) = intercept(&config, &request) {
        return response;
    }
    match (request.method.as_str(), request.path.trim_end_matches('/').rsplit('/').next()) {
        ("GET", Some("sse")) => legacy_sse::open(&state, &request),
        ("POST", Some("messages")) => legacy_sse::post(&state, request),
        ("POST", Some("sse")) if config.has(Fault::SsePostHangs) => std::future::pending().await,
        (_, Some("sse")) => status(405).into_response(),
        ("POST", _) => post(&state, request).await,
        ("GET", _) => listen(&state, &request),
        ("DELETE", _) => delete(&state, &request),
        _ => status(405).into_response(),
    }
}

/// Whatever answers a request before MCP sees it.
fn intercept(config: &Config, request: &HttpRequest) -> Option<Response> {
    let redirect = |code, to: &str| (status(code), [("location", to)]).into_response();
    let faulty = config.faults.iter().find_map(|fault| match fault {
        Fault::Status(code) => Some((status(*code), Html("<h1>Error</h1>")).into_response()),
        Fault::EchoesRequest(code) => {
            let HttpRequest { path, query, headers, .. } = request;
            let values = headers.iter().map(|(name, value)| {
                format!("{name}: {}", String::from_utf8_lossy(value.as_bytes()))
            });
            let message =
                format!("Refused {path}?{query} with {}", Vec::from_iter(values).join(", "));
            Some(rpc_error(*code, &request.json()["id"], &message))
        }
        Fault::RedirectTo(location) => Some(redirect(307, location)),
        Fault::TrailingSlashRedirect(code) if !request.path.ends_with('/') => {
            let to = format!("{}/?{}", request.path, request.query);
            Some(redirect(*code, to.trim_end_matches('?')))
        }
        Fault::RefusesCharset if request.header("content-type")?.contains(';') => {
            Some(status(415).into_response())
        }
        _ => None,
    });
    if faulty.is_some() {
        return faulty;
    }
    if request.header("origin").is_some_and(|origin| !is_loopback(origin)) {
        return Some(rpc_error(403, &Value::Null, "Forbidden origin"));
    }
    if request.path.contains("/.well-known/") {
        return Some(access::well_known(config, request));
    }
    access::refusal(config, request)
}

fn is_loopback(origin: &str) -> bool {
    Url::parse(origin).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

fn rpc_error(status: u16, id: &Value, message: &str) -> Response {
    let error = json!({"code": -32000, "message": message});
    json_response(status, json!({"jsonrpc": "2.0", "id": id, "error": error}))
}

/// The session that a request names, or the refusal.
fn named_session(state: &State, request: &HttpRequest) -> Result<Arc<Session>, Box<Response>> {
    let refuse = |status, message| Box::new(rpc_error(status, &Value::Null, message));
    let id = request.header(SESSION_HEADER);
    let id = id.ok_or_else(|| refuse(400, "Bad Request: No valid session ID provided"))?;
    state.session(id).ok_or_else(|| Box::new(unknown_session(&state.config())))
}

fn unknown_session(config: &Config) -> Response {
    let status = fault_value!(config, ExpiredSessionStatus).unwrap_or(404);
    rpc_error(status, &Value::Null, "Session not found")
}

async fn post(state: &Arc<State>, request: Arc<HttpRequest>) -> Response {
    let config = state.config();
    let Some(message) = Received::parse(&request.body, Some(request.clone())) else {
        return json_response(400, parse_error(state));
    };
    let is_stateless = match config.era {
        Era::Modern => true,
        Era::Both => config.sessionless || modern::claims_to_be(&message),
        Era::Legacy => config.sessionless,
    };
    let is_probe = message.method() == "server/discover";
    let opens_session = !is_stateless && message.method() == "initialize";
    let session = if is_stateless || (is_probe && engine::is_replaced(message.method(), &config)) {
        state.lone_request()
    } else if opens_session {
        state.open_session(None)
    } else {
        match named_session(state, &request) {
            Ok(_) if config.has(Fault::ForgetsSessions) && message.is_request() => {
                return unknown_session(&config);
            }
            Ok(session) => session,
            Err(refusal) => {
                if is_probe {
                    engine::record(state, &message);
                }
                return *refusal;
            }
        }
    };

    let is_request = message.is_request();
    let (outbox, inbox) = mpsc::unbounded_channel();
    engine::dispatch(state, &session, message, outbox);
    if !is_request {
        return accepted(&config);
    }
    let mut response = respond(state, &request, inbox).await;
    if let Some(id) = session.id.as_ref().filter(|_| opens_session) {
        let id = HeaderValue::from_str(id).expect("session ids are ASCII");
        response.headers_mut().insert(SESSION_HEADER, id);
    }
    response
}

pub(super) fn accepted(config: &Config) -> Response {
    status(fault_value!(config, NotificationStatus).unwrap_or(202)).into_response()
}

/// Lets the first thing that the server says decide between a JSON body and an event stream.
async fn respond(state: &Arc<State>, request: &HttpRequest, mut inbox: Inbox) -> Response {
    let config = state.config();
    let needs_stream =
        [Fault::OddEventFraming, Fault::UnnamedEvents, Fault::KeepAlives, Fault::StreamStaysOpen];
    let streams = config.sse_replies || needs_stream.into_iter().any(|fault| config.has(fault));
    let json = |code, body| labelled(&config, code, "application/json", body);
    loop {
        return match inbox.recv().await {
            Some(Out::Started) if !streams => continue,
            Some(Out::Http { status: code, headers, body }) => {
                (status(code), AppendHeaders(headers), Body::from(body)).into_response()
            }
            Some(Out::Reply { text, status }) if !streams || status != 200 => {
                let bytes = wire::body(&config, text);
                if config.has(Fault::BodyStaysOpen) {
                    let chunks = wire::chunks(&config, bytes).chain(stream::pending());
                    return json(status, streamed(chunks.boxed()));
                }
                let trickles = config.has(Fault::Trickle);
                json(
                    status,
                    if trickles { streamed(wire::chunks(&config, bytes)) } else { bytes.into() },
                )
            }
            Some(Out::Endless(id)) if !streams => json(200, streamed(wire::endless("", &id))),
            Some(Out::HangUp) if !streams => request.hang_up().await,
            // The request was cancelled, or its session ended: an empty stream says no more.
            first => event_stream(&config, events(state.clone(), first, inbox, Until::Reply)),
        };
    }
}

fn streamed(chunks: Chunks) -> Body {
    Body::from_stream(chunks.map(Ok::<_, Infallible>))
}

fn labelled(config: &Config, code: u16, media_type: &str, body: Body) -> Response {
    let label = fault_value!(config, ContentType).unwrap_or_else(|| {
        if config.has(Fault::Latin1) {
            format!("{media_type}; charset=ISO-8859-1")
        } else if config.has(Fault::OddEventFraming) {
            format!("{}; charset=UTF-8", media_type.to_uppercase())
        } else {
            media_type.to_owned()
        }
    });
    let label = (!config.has(Fault::NoContentType)).then_some([("content-type", label)]);
    (status(code), label, body).into_response()
}

pub(super) fn event_stream(config: &Config, events: Chunks) -> Response {
    let start = wire::chunks(config, wire::stream_start(config));
    labelled(config, 200, "text/event-stream", streamed(start.chain(events).boxed()))
}

/// When an event stream ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    Reply,
    SessionEnds,
}

pub(super) fn events(state: Arc<State>, first: Option<Out>, inbox: Inbox, until: Until) -> Chunks {
    let step = move |(first, inbox): (Option<Out>, Option<Inbox>)| {
        let state = state.clone();
        async move {
            let (mut inbox, config) = (inbox?, state.config());
            let send = |bytes| wire::chunks(&config, bytes);
            let out = match first {
                Some(out) => out,
                None => tokio::select! {
                    out = inbox.recv() => out?,
                    () = tokio::time::sleep(KEEP_ALIVE), if config.has(Fault::KeepAlives) => {
                        return Some((send(b": keep-alive\n\n".to_vec()), (None, Some(inbox))));
                    }
                },
            };
            let (chunks, rest) = match out {
                Out::HangUp | Out::Http { .. } => return None,
                Out::Message(text) => (send(wire::event(&config, "message", text)), Some(inbox)),
                Out::Reply { text, .. } => {
                    let mut reply =
                        send(wire::event(&config, "message", text).repeat(wire::copies(&config)));
                    if until == Until::Reply && config.has(Fault::StreamStaysOpen) {
                        reply = reply.chain(stream::pending()).boxed();
                    }
                    (reply, (until == Until::SessionEnds).then_some(inbox))
                }
                Out::Endless(id) => (wire::endless("data: ", &id), None),
                Out::Interrupt if until == Until::Reply => {
                    let id = state.next_id("event");
                    state.interrupted.lock().insert(id.clone(), inbox);
                    (send(format!("id: {id}\nretry: 10\ndata:\n\n").into()), None)
                }
                Out::Started | Out::Interrupt => (send(Vec::new()), Some(inbox)),
            };
            Some((chunks, (None, rest)))
        }
    };
    stream::unfold((first, Some(inbox)), step).flatten().boxed()
}

fn listen(state: &Arc<State>, request: &HttpRequest) -> Response {
    let config = state.config();
    let interrupted =
        request.header("last-event-id").and_then(|id| state.interrupted.lock().remove(id));
    if let Some(inbox) = interrupted {
        return event_stream(&config, events(state.clone(), None, inbox, Until::Reply));
    }
    with_session(state, request, fault_value!(config, ListenStatus), |session| {
        let (outbox, inbox) = mpsc::unbounded_channel();
        session.data.lock().stream = Some(outbox);
        state.changed.notify_waiters();
        event_stream(&config, events(state.clone(), None, inbox, Until::SessionEnds))
    })
}

fn delete(state: &State, request: &HttpRequest) -> Response {
    with_session(state, request, fault_value!(state.config(), DeleteStatus), |session| {
        state.close_session(session);
        status(200).into_response()
    })
}

/// Serves a method that exists only within a session.
fn with_session(
    state: &State,
    request: &HttpRequest,
    faulty_status: Option<u16>,
    serve: impl FnOnce(&Session) -> Response,
) -> Response {
    if let Some(code) = faulty_status.or(request.header(SESSION_HEADER).is_none().then_some(405)) {
        return status(code).into_response();
    }
    named_session(state, request).map_or_else(|refusal| *refusal, |session| serve(&session))
}
