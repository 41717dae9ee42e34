//! Takes a message from any transport and produces what the server says to it.

use std::{pin::pin, sync::Arc};

use futures_util::poll;
use serde_json::{Value, json};

use super::{
    Call, Era, Fault, Received, Reply, catalog, modern,
    reply::Kind,
    state::{Config, Outbox, Session, State, fault_value},
    tasks,
    wire::{self, Out},
};

const LEGACY_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub(super) fn is_legacy_version(version: &str) -> bool {
    LEGACY_VERSIONS.contains(&version)
}

/// Records a message and acts on it. Whatever a request yields goes to `outbox`.
pub(super) fn dispatch(
    state: &Arc<State>,
    session: &Arc<Session>,
    mut message: Received,
    outbox: Outbox,
) {
    message.session.clone_from(&session.id);
    record(state, &message);
    if !message.is_request() {
        return take_notice(state, session, &message);
    }
    let cancelled = session.ended.child_token();
    session.data.lock().in_flight.insert(message.id().to_string(), cancelled.clone());
    let (state, session) = (state.clone(), session.clone());
    let call = Call { message, state, session, outbox, task: None, answers: Arc::default() };
    tokio::spawn(async move {
        let hung_up = async {
            call.outbox.closed().await;
            // Only over modern HTTP does that cancel a request.
            if !call.is_modern() || call.http().is_none() {
                std::future::pending::<()>().await;
            }
        };
        let was_cancelled = tokio::select! {
            biased;
            () = run(&call) => false,
            () = hung_up => true,
            () = cancelled.cancelled() => false,
        };
        let was_withdrawn =
            call.session.data.lock().in_flight.remove(&call.id().to_string()).is_none();
        if was_cancelled || (was_withdrawn && cancelled.is_cancelled()) {
            call.state.record(|journal| journal.cancelled.push(call.message.clone()));
        }
    });
}

pub(super) fn record(state: &State, message: &Received) {
    if !state.config().unrecorded {
        state.record(|journal| journal.messages.push(message.clone()));
    }
}

fn take_notice(state: &State, session: &Session, message: &Received) {
    if message.method() == "notifications/cancelled" {
        let id = message.params()["requestId"].to_string();
        if let Some(request) = session.data.lock().in_flight.remove(&id) {
            request.cancel();
        }
    } else if let Some(id) = message.id().as_str()
        && let Some(question) = state.questions.lock().remove(id)
    {
        let _ = question.send(message.json().clone());
    }
}

async fn run(call: &Call) {
    let config = call.state.config();
    let mut answering = pin!(answer(call, &config));
    let reply = match poll!(&mut answering) {
        std::task::Poll::Ready(reply) => reply,
        std::task::Poll::Pending => {
            call.send(Out::Started);
            answering.await
        }
    };
    let message = |member, text: &str, status| Out::Reply {
        text: wire::envelope(&config, call.id(), member, text),
        status,
    };
    let success = fault_value!(config, ResultStatus).unwrap_or(200);
    if config.has(Fault::StrayReplies) {
        call.send(Out::Message(wire::envelope(&config, &json!(987_654_321), "result", "{}")));
    }
    call.send(match reply.0 {
        Kind::Result(mut result) => {
            modern::complete(call, &config, &mut result);
            message("result", &result.to_string(), success)
        }
        Kind::Raw(text) => message("result", &text, success),
        Kind::Error(error, status) => message(
            "error",
            &error.to_string(),
            fault_value!(config, ErrorStatus).unwrap_or(status),
        ),
        Kind::Http { status, headers, body } => Out::Http { status, headers, body },
        Kind::HangUp => Out::HangUp,
        Kind::Endless => Out::Endless(call.id().clone()),
        Kind::Never => {
            call.send(Out::Started);
            std::future::pending().await
        }
    });
}

/// The reply that a test or a fault has put in place of the usual one.
fn replaced(method: &str, config: &Config) -> Option<Reply> {
    config.faults.iter().find_map(|fault| match (method, fault) {
        ("server/discover", Fault::DiscoverSilent) | ("tools/call", Fault::CallNeverAnswered) => {
            Some(Reply::never())
        }
        ("server/discover", Fault::DiscoverHangsUp) | ("tools/call", Fault::CallHangsUp) => {
            Some(Reply::hang_up())
        }
        ("server/discover", Fault::DiscoverError(code)) => {
            Some(Reply::error(*code, "Unexpected request"))
        }
        ("server/discover", Fault::DiscoverStatus(status)) => {
            Some(Reply::http(*status, &[("content-type", "text/html")], "<h1>Error</h1>"))
        }
        ("server/discover", Fault::DiscoverEmptyResult) => Some(Reply::raw("{}")),
        ("tools/call", Fault::EndlessReply) => Some(Reply::endless()),
        _ => None,
    })
}

pub(super) fn is_replaced(method: &str, config: &Config) -> bool {
    config.overrides.contains_key(method) || replaced(method, config).is_some()
}

async fn answer(call: &Call, config: &Config) -> Reply {
    if let Some(gate) = config.holds.get(call.method()) {
        gate.clone().pass().await;
    }
    if call.method() == "initialize" {
        call.session.data.lock().capabilities = Some(call.params()["capabilities"].clone());
        call.state.changed.notify_waiters();
    }
    if let Some(reply) = replaced(call.method(), config) {
        return reply;
    }
    if let Some(handler) = config.overrides.get(call.method()) {
        return handler(call.clone()).await;
    }
    let is_modern = match is_modern(call, config) {
        Ok(is_modern) => is_modern,
        Err(refusal) => return refusal,
    };
    // A held request sees the tools as they are when it is let through.
    let config = &*call.state.config();
    let text = |key: &str| call.params()[key].as_str().unwrap_or_default().to_owned();
    let done = || Reply::result(json!({}));
    match (call.method(), is_modern) {
        ("server/discover", true) => modern::discover(config),
        ("subscriptions/listen", true) => modern::listen(call).await,
        ("tasks/get" | "tasks/update" | "tasks/cancel", true) => tasks::answer(call),
        ("initialize", false) => initialize(call, config),
        ("ping", false) => done(),
        ("logging/setLevel", false) => {
            call.session.data.lock().log_level = Some(text("level"));
            done()
        }
        ("resources/subscribe", false) => {
            call.session.data.lock().watched.insert(text("uri"));
            done()
        }
        ("resources/unsubscribe", false) => {
            call.session.data.lock().watched.remove(&text("uri"));
            done()
        }
        _ => catalog::answer(call, config).await.unwrap_or_else(|| {
            Reply::error(-32601, "Method not found").status(if is_modern { 404 } else { 200 })
        }),
    }
}

/// Decides which era's rules apply to a request, and refuses one that breaks them.
fn is_modern(call: &Call, config: &Config) -> Result<bool, Reply> {
    let (initialized, is_legacy_sse) = {
        let data = call.session.data.lock();
        (data.capabilities.is_some(), data.post_path.is_some())
    };
    let era = if is_legacy_sse { Era::Legacy } else { config.era };
    if era == Era::Modern || (era == Era::Both && modern::claims_to_be(call)) {
        return modern::validate(call, config).map(|()| true);
    }
    let is_early = !initialized && call.session.id.is_some();
    if is_early && !matches!(call.method(), "ping" | "server/discover") {
        return Err(Reply::error(-32600, "The session is not initialized"));
    }
    Ok(false)
}

fn initialize(call: &Call, config: &Config) -> Reply {
    let asked = call.params()["protocolVersion"].as_str().filter(|asked| is_legacy_version(asked));
    let version = config.protocol_version.as_deref().or(asked).unwrap_or(LEGACY_VERSIONS[0]);
    if config.has(Fault::BareHandshake) {
        return Reply::result(json!({"protocolVersion": version}));
    }
    let mut result = introduction(config);
    result["protocolVersion"] = version.into();
    result["serverInfo"] = config.server_info();
    Reply::result(result)
}

/// What both eras' handshakes say.
pub(super) fn introduction(config: &Config) -> Value {
    let mut offers = json!({"tools": {"listChanged": true}, "logging": {}});
    if !config.resources.is_empty() {
        offers["resources"] = json!({"listChanged": true, "subscribe": true});
    }
    if !config.prompts.is_empty() {
        offers["prompts"] = json!({"listChanged": true});
    }
    if !config.completions.is_empty() {
        offers["completions"] = json!({});
    }
    if config.tools.iter().any(|tool| tool.is_task) {
        offers["extensions"] = json!({tasks::EXTENSION: {}});
    }
    if config.has(Fault::NoCapabilities) {
        offers = json!({});
    }
    let mut result = json!({"capabilities": offers});
    if let Some(instructions) = &config.instructions {
        result["instructions"] = instructions.as_str().into();
    }
    result
}
