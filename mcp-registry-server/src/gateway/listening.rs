//! Streams of change notices: `subscriptions/listen`, and an older client's GET.

use std::{sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use mcp_core::{
    Json, JsonObject,
    connect::{Interests, Notification},
};

use super::{
    Visit,
    events::{self, Outbox},
    message::Message,
    reply::{Needs, Refusal, Reply},
};
use crate::{
    Registry,
    api::extract::authenticate,
    service::{Caller, ClientSession, Fault, Listener, LogLevel, Preferences, Scope},
};

/// How often a stream's key is checked again.
const KEY_CHECK_INTERVAL: Duration = Duration::from_millis(400);

impl Visit {
    pub(super) async fn listen(self, id: Json, message: Message) -> Response {
        let Self { registry, caller, scope, headers, admission } = self;
        let role = caller.who.role();
        let attached = async {
            let invalid = || Fault::Refused("`notifications` is missing or not valid".into());
            let interests = message.param("notifications").ok_or_else(invalid)?;
            let mut listener = registry.listen(caller, &scope, interests, LogLevel::Info)?;
            listener.attach().await.map(|()| listener)
        };
        let mut listener = match attached.await {
            Ok(listener) => listener,
            Err(fault) => {
                return Refusal::of(fault, role, true).answering(Some(id)).into_response();
            }
        };
        let (outbox, events) = events::channel();
        let params = [("notifications".to_owned(), Json::of(listener.interests()))].into();
        let method = "notifications/subscriptions/acknowledged".into();
        outbox.offer(&Notification { method, params: tagged(params, &id) });
        events.into_response(admission, async move {
            let forwarding = async {
                while let Some(Notification { method, params }) = listener.next().await
                    && outbox.offer(&Notification { method, params: tagged(params, &id) })
                {
                }
            };
            while_welcome(&registry, &headers, forwarding).await;
            // Any other end is no clean one, and has the client listen again or learn why it cannot.
            let closing =
                || Reply::result(&id, Json::of(&tagged(JsonObject::new(), &id)), Needs::ResultType);
            registry.stopping().is_cancelled().then(closing)
        })
    }

    pub(super) async fn listen_in_session(self, session: Arc<ClientSession>) -> Response {
        let Self { registry, caller, scope, headers, admission } = self;
        let replaced = session.replace_stream();
        let wanted = session.preferences.borrow().clone();
        let listener = match listener_for(&registry, &caller, &scope, &wanted).await {
            Ok(listener) => listener,
            Err(fault) => return Refusal::of(fault, caller.who.role(), false).outside_a_request(),
        };
        let (outbox, events) = events::channel();
        session.heard.send_replace(Some(wanted.resource_uris.clone()));
        let stream = SessionStream { registry, caller, scope, session, outbox };
        events.into_response(admission, async move {
            let forwarding = replaced.run_until_cancelled(stream.forward(listener, wanted));
            while_welcome(&stream.registry, &headers, forwarding).await;
            None
        })
    }
}

struct SessionStream {
    registry: Registry,
    caller: Caller,
    scope: Scope,
    session: Arc<ClientSession>,
    outbox: Outbox,
}

impl SessionStream {
    /// Follows the session's log level and subscriptions, on whichever replica they are changed.
    async fn forward(&self, mut listener: Listener, mut wanted: Preferences) -> Option<()> {
        let mut preferences = self.session.preferences.subscribe();
        loop {
            let changed =
                async { preferences.wait_for(|now| *now != wanted).await.map(|it| it.clone()) };
            tokio::select! {
                biased;
                changed = changed => {
                    wanted = changed.ok()?;
                    listener = listener_for(&self.registry, &self.caller, &self.scope, &wanted).await.ok()?;
                    self.session.heard.send_replace(Some(wanted.resource_uris.clone()));
                }
                notice = listener.next() => {
                    let notice = notice?;
                    // A reader that is too far behind may miss log messages, but no change.
                    (self.outbox.offer(&notice) || notice.method == Notification::LOG).then_some(())?;
                }
            }
        }
    }
}

impl Drop for SessionStream {
    fn drop(&mut self) {
        self.session.heard.send_replace(None);
    }
}

async fn listener_for(
    registry: &Registry,
    caller: &Caller,
    scope: &Scope,
    preferences: &Preferences,
) -> Result<Listener, Fault> {
    let resource_uris = preferences.resource_uris.clone();
    let interests =
        Interests { tools: true, prompts: true, resources: true, resource_uris, logs: true };
    let mut listener =
        registry.listen(caller.clone(), scope, interests, preferences.log_level())?;
    // An older client rarely opens its stream twice, so this one waits for a server that is down.
    let _ = listener.attach().await;
    Ok(listener)
}

/// Runs `work` until the key stops working or the registry stops.
async fn while_welcome(registry: &Registry, headers: &http::HeaderMap, work: impl Future) {
    let checking = async {
        while authenticate(registry, headers).await.is_ok() {
            tokio::time::sleep(KEY_CHECK_INTERVAL).await;
        }
    };
    tokio::select! {
        _ = work => {}
        () = checking => {}
        () = registry.stopping().cancelled() => {}
    }
}

fn tagged(mut params: JsonObject, subscription: &Json) -> JsonObject {
    let mut meta = params.get("_meta").and_then(Json::to_object).unwrap_or_default();
    meta.insert(Listener::SUBSCRIPTION_META.into(), subscription.clone());
    params.insert("_meta".into(), Json::of(&meta));
    params
}
