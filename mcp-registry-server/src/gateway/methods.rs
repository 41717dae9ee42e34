//! Takes each method of a POST to the part of `calls` that serves it.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderMap, StatusCode};
use mcp_core::{Json, protocol::method::*};
use tracing::Instrument;

use super::{
    GatewayRequest,
    error_reply::ErrorReply,
    events,
    lists::list,
    message::Message,
    reply::{Reply, RequiredFields},
    sign_in,
};
use crate::{
    CallError,
    calls::{Calls, ClientRequest, ClientSession, Context, Scope, ToolMode},
    conform::{self, Revision},
    servers::Client,
};

const LEGACY_ONLY: [&str; 5] =
    [INITIALIZE, PING, SET_LOG_LEVEL, RESOURCES_SUBSCRIBE, RESOURCES_UNSUBSCRIBE];

impl GatewayRequest {
    pub(super) async fn post(mut self, message: Message) -> Result<Response, ErrorReply> {
        let session = match message.is_modern || message.method == INITIALIZE {
            true => None,
            false => self.session().await.map_err(|error| error.answering(message.id.clone()))?,
        };
        if message.is_modern {
            self.context.caller.client = message
                .capabilities
                .as_ref()
                .map_or_else(Client::plain, |it| Client::declaring(it.as_str()));
        }
        let Some(id) = message.id.clone() else {
            let cancelled = message.params.get("requestId").filter(|_| message.method == CANCELLED);
            let sent = match (&message.answer, session.zip(cancelled)) {
                (Some((id, answer)), _) => Box::pin(self.deliver_answer(id, answer)).await,
                (None, Some((session, id))) => {
                    Box::pin(self.registry.calls.sessions.cancel(&session, id)).await
                }
                (None, None) => Ok(()),
            };
            return Ok(sent.map(|()| StatusCode::ACCEPTED).into_response());
        };
        match (&*message.method, message.is_modern) {
            (INITIALIZE, false) | (DISCOVER, true) => Box::pin(self.handshake(id, message)).await,
            (LISTEN, true) => Box::pin(self.listen(id, message)).await,
            _ => Ok(self.answer(id, message, session).await),
        }
    }

    /// Answers with JSON, unless a notification or a question comes first, or the result is slow.
    async fn answer(
        self,
        id: Json,
        mut message: Message,
        session: Option<Arc<ClientSession>>,
    ) -> Response {
        let observed = self.observe(&mut message);
        let Message { method, params, is_modern, wants_progress, log_level, .. } = message;
        let log_level = match &session {
            _ if is_modern => log_level,
            session => session.as_ref().map(|it| it.preferences.borrow().log_level()),
        };
        let accepts_events = self.accepts_events();
        let has_events = (wants_progress || log_level.is_some()) && accepts_events;
        let (outbox, mut events) = has_events.then(events::channel).unzip();
        let (needs, role) = (RequiredFields::of(&method, is_modern), self.context.who().role());
        let request = ClientRequest {
            method,
            params,
            is_modern,
            param_headers: is_modern.then(|| param_headers(&self.headers)),
            log_level,
            ask: outbox
                .clone()
                .filter(|_| !is_modern && self.context.caller.client.may_answer_questions())
                .map(|it| self.asker(it)),
            // A reader that is too far behind misses progress and log messages, never the result.
            sink: outbox.map(|outbox| Box::new(move |notice| _ = outbox.offer(&notice)) as _),
        };
        let revision = if is_modern { Revision::Modern } else { self.revision };
        let is_call = request.method == TOOLS_CALL;
        let Self { registry, context, address, delivery, .. } = self;
        let mut work: BoxFuture<Option<Reply>> = Box::pin(async move {
            let serving = std::pin::pin!(serve(
                &registry.calls,
                &context,
                session.as_deref(),
                request,
                revision
            ));
            let serving = std::pin::pin!(serving.instrument(observed.span.clone()));
            let outcome = match &session {
                Some(session) => session.run(&id, serving).await?,
                None => serving.await,
            };
            let outcome = match outcome {
                Err(error @ CallError::SignInRequired { .. }) => {
                    Box::pin(sign_in::ask(&registry, context.who(), &address, error, is_call)).await
                }
                outcome => outcome,
            };
            Some(match observed.end(outcome.map_err(|it| ErrorReply::of(it, role, is_modern))) {
                Ok(result) => Reply::result(&id, result, needs),
                Err(error) => error.answering(Some(id)).into(),
            })
        });
        let begun = async {
            match &mut events {
                Some(events) => events.begin().await,
                None => std::future::pending().await,
            }
        };
        // Only a stream can show a proxy that a silent request is still under way.
        let reply = tokio::select! {
            biased;
            reply = &mut work => Some(reply),
            _ = tokio::time::timeout(events::KEEP_ALIVE, begun), if accepts_events => None,
        };
        let no_events = || events::channel().1;
        match (reply, events) {
            (None, events) => events.unwrap_or_else(no_events).into_response(delivery, work),
            (Some(reply), Some(events)) if events.has_begun() => {
                events.into_response(delivery, async { reply })
            }
            (Some(Some(reply)), _) => reply.into_response(delivery),
            // A cancelled request gets no reply, which only a stream can leave out.
            (Some(None), _) => no_events().into_response(delivery, async { None }),
        }
    }
}

fn param_headers(headers: &HeaderMap) -> HeaderMap {
    let params = headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-param-"));
    params.map(|(name, value)| (name.clone(), value.clone())).collect()
}

async fn serve(
    calls: &Arc<Calls>,
    context: &Context,
    session: Option<&ClientSession>,
    request: ClientRequest,
    revision: Revision,
) -> Result<Json, CallError> {
    let form = conform::ResultForm::of(&request.method);
    let is_merged = matches!(context.scope, Scope::Merged);
    match &*request.method {
        TOOLS_LIST => list(calls, context, request, revision).boxed().await,
        PROMPTS_LIST | RESOURCES_LIST | RESOURCE_TEMPLATES_LIST if is_merged => {
            list(calls, context, request, revision).boxed().await
        }
        method if LEGACY_ONLY.contains(&method) && !request.is_modern => {
            session_request(calls, context, session, request)
                .boxed()
                .await
                .map(|()| Json::empty_object())
        }
        method if LEGACY_ONLY.contains(&method) || method == LISTEN => {
            Err(CallError::NoMethod("this protocol revision has no such method"))
        }
        TOOLS_CALL | PROMPTS_GET | RESOURCES_READ
            if request.is_modern && context.caller.client.may_answer_questions() =>
        {
            let owned = |calls: Arc<Calls>, context, request| {
                async move { to_server(&calls, &context, request).await }.boxed()
            };
            Ok(form.apply(calls.with_suspension(context, request, owned).await?, revision))
        }
        _ => Ok(form.apply(to_server(calls, context, request).await?, revision)),
    }
}

async fn to_server(
    calls: &Calls,
    context: &Context,
    request: ClientRequest,
) -> Result<Json, CallError> {
    let is_later_step = request.method.starts_with("tasks/")
        || ["requestState", "inputResponses"].iter().any(|key| request.params.contains_key(*key));
    let outcome = match &*request.method {
        TOOLS_CALL if context.tool_mode != ToolMode::Listed => calls
            .call_search_tool(context, request)
            .boxed()
            .await
            .or_else(CallError::into_tool_result),
        TOOLS_CALL => calls.call_tool(context, request).await.or_else(CallError::into_tool_result),
        _ => calls.pass_on(context, request).boxed().await,
    };
    outcome.map_err(|error| if is_later_step { error.in_later_step() } else { error })
}

/// The requests by which an older client looks after its session.
async fn session_request(
    calls: &Arc<Calls>,
    context: &Context,
    session: Option<&ClientSession>,
    request: ClientRequest,
) -> Result<(), CallError> {
    let session =
        session.ok_or(CallError::Refused("this needs a session; `initialize` first".into()));
    match &*request.method {
        PING => Ok(()),
        SET_LOG_LEVEL => {
            let (session, level) = (session?, request.param("level")?);
            calls.sessions.change_preferences(session, |it| it.log_level = Some(level)).await
        }
        RESOURCES_SUBSCRIBE => calls.subscribe(context, session?, request.param("uri")?).await,
        _ => calls.unsubscribe(context, session?, &request.param::<String>("uri")?).await,
    }
}
