//! Carries a server's questions to an older client, as requests on the stream of its own request.

use std::sync::Arc;

use futures_util::FutureExt;
use mcp_core::{
    Json, JsonObject,
    protocol::{Notification, RpcError, method},
};
use scopeguard::ScopeGuard;

use super::{GatewayRequest, events::Outbox, message::Answer};
use crate::{Error, calls::Asker};

impl GatewayRequest {
    /// A question's id is the address of its answer, which can then come through any replica.
    pub(super) fn asker(&self, outbox: Outbox) -> Asker {
        let (mailbox, caller_id) = (self.registry.calls.mailbox.clone(), self.context.who().id());
        Arc::new(move |kind, params| {
            let (mut inbox, outbox) = (mailbox.open(caller_id), outbox.clone());
            async move {
                let id = Json::of(&inbox.address);
                if !outbox.ask(&id, kind.method(), &params) {
                    return Err(RpcError::new(RpcError::INTERNAL, "the client is not reading"));
                }
                // Tells the client when the server no longer wants an answer.
                let withdrawal = scopeguard::guard(id, |id| {
                    let params = JsonObject::from([("requestId".to_owned(), id)]);
                    outbox.offer(&Notification { method: method::CANCELLED.into(), params });
                });
                let answer = inbox.receive().await;
                ScopeGuard::into_inner(withdrawal);
                answer.parse().map_or_else(|_| Err(unreadable()), Answer::into_outcome)
            }
            .boxed()
        })
    }

    /// An answer that nobody waits for is dropped, as it may only be late.
    pub(super) async fn deliver_answer(&self, id: &Json, answer: &Answer) -> Result<(), Error> {
        let address: String = id.parse().unwrap_or_default();
        self.registry
            .calls
            .mailbox
            .send(self.context.who().id(), &address, Json::of(answer))
            .await
            .map(drop)
    }
}

impl Answer {
    fn into_outcome(self) -> Result<Json, RpcError> {
        let error = match self {
            Self::Result(result) => return Ok(result),
            Self::Error(error) => error.to_object().ok_or_else(unreadable)?,
        };
        let code = error.get("code").and_then(|it| it.parse().ok()).unwrap_or(RpcError::INTERNAL);
        let message = error.get("message").and_then(|it| it.parse().ok()).unwrap_or_default();
        Err(RpcError { code, message, data: error.get("data").cloned() })
    }
}

fn unreadable() -> RpcError {
    RpcError::new(RpcError::INTERNAL, "the client's answer cannot be read")
}
