//! Streams of change notices: `subscriptions/listen`, and an older client's GET.

use std::sync::Arc;

use axum::response::Response;
use mcp_core::{
    Json, JsonObject,
    protocol::{Interests, Notification, meta::SUBSCRIPTION_ID, method},
};

use super::{
    GatewayRequest,
    error_reply::ErrorReply,
    events::{self, Outbox},
    message::Message,
    reply::{Reply, RequiredFields},
};
use crate::{
    CallError, Registry,
    calls::{ClientSession, Context, Listener, Preferences, edit},
    upstreams::LogLevel,
};

impl GatewayRequest {
    pub(super) async fn listen(self, id: Json, message: Message) -> Result<Response, ErrorReply> {
        let Self { registry, context, delivery, .. } = self;
        let role = context.who().role();
        let attached = async {
            let invalid = || CallError::Refused("`notifications` is missing or not valid".into());
            let interests = message.param("notifications").ok_or_else(invalid)?;
            let mut listener = registry.calls.listen(&context, interests, LogLevel::Info).await?;
            match listener.attach().await {
                Ok(()) | Err(CallError::SignInRequired { .. }) => Ok(listener),
                Err(error) => Err(error),
            }
        };
        let refused = |error| ErrorReply::of(error, role, true).answering(Some(id.clone()));
        let mut listener = attached.await.map_err(refused)?;
        let (outbox, events) = events::channel();
        let params = [("notifications".to_owned(), Json::of(listener.interests()))].into();
        let method = method::LISTEN_ACKNOWLEDGED.into();
        outbox.offer(&Notification { method, params: tagged(params, &id) });
        Ok(events.into_response(delivery, async move {
            let forwarding = async {
                while let Some(Notification { method, params }) = listener.next().await
                    && outbox.offer(&Notification { method, params: tagged(params, &id) })
                {
                }
            };
            while_authorized(&registry, &context, forwarding).await;
            // Any other end is no clean one, and has the client listen again or learn why it cannot.
            let closing = || {
                Reply::result(
                    &id,
                    Json::of(&tagged(JsonObject::new(), &id)),
                    RequiredFields::ResultType,
                )
            };
            registry.background.stopping.is_cancelled().then(closing)
        }))
    }

    pub(super) async fn listen_in_session(
        self,
        session: Arc<ClientSession>,
    ) -> Result<Response, ErrorReply> {
        let Self { registry, context, delivery, .. } = self;
        let replaced = session.replace_stream();
        let wanted = session.preferences.borrow().clone();
        let refused =
            |error| ErrorReply::of(error, context.who().role(), false).outside_a_request();
        let listener = listener_for(&registry, &context, &wanted).await.map_err(refused)?;
        let (outbox, events) = events::channel();
        session.streamed_uris.send_replace(Some(wanted.resource_uris.clone()));
        let stream = SessionStream { registry, context, session, outbox };
        Ok(events.into_response(delivery, async move {
            let forwarding = replaced.run_until_cancelled(stream.forward(listener, wanted));
            while_authorized(&stream.registry, &stream.context, forwarding).await;
            None
        }))
    }
}

struct SessionStream {
    registry: Registry,
    context: Context,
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
                    listener = listener_for(&self.registry, &self.context, &wanted).await.ok()?;
                    self.session.streamed_uris.send_replace(Some(wanted.resource_uris.clone()));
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
        self.session.streamed_uris.send_replace(None);
    }
}

async fn listener_for(
    registry: &Registry,
    context: &Context,
    preferences: &Preferences,
) -> Result<Listener, CallError> {
    let resource_uris = preferences.resource_uris.clone();
    let interests =
        Interests { tools: true, prompts: true, resources: true, resource_uris, logs: true };
    let mut listener = registry.calls.listen(context, interests, preferences.log_level()).await?;
    // An older client rarely opens its stream twice, so this one waits for a server that is down.
    let _ = listener.attach().await;
    Ok(listener)
}

/// Runs `work` until the caller's access ends or cannot be checked, or the registry stops.
async fn while_authorized(registry: &Registry, context: &Context, work: impl Future) {
    tokio::select! {
        _ = work => {}
        () = context.who().revoked() => {}
        () = registry.store.database_down() => {}
        () = registry.background.stopping.cancelled() => {}
    }
}

fn tagged(mut params: JsonObject, subscription: &Json) -> JsonObject {
    edit(&mut params, "_meta", |meta| meta.insert(SUBSCRIPTION_ID.into(), subscription.clone()));
    params
}
