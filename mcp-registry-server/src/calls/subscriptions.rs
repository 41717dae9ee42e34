//! An older client's subscriptions to resources, which its stream of notices then follows.

use std::{sync::Arc, time::Duration};

use mcp_core::connect::Interests;

use super::{Calls, ClientSession, Context, Scope};
use crate::{CallError, upstreams::LogLevel};

const MAX_URI_BYTES: usize = 2048;
/// How long a subscription is kept open for the client's stream to take over, on any replica.
const HANDOVER: Duration = Duration::from_secs(2);

impl Calls {
    /// Asks the server first, so that the client hears of a refusal.
    pub async fn subscribe(
        self: &Arc<Self>,
        context: &Context,
        session: &ClientSession,
        uri: String,
    ) -> Result<(), CallError> {
        match &context.scope {
            Scope::Merged => drop(self.catalog.resolve_uri(&context.caller, &uri).await?),
            Scope::Server(server) => drop(context.whole_access(server)?),
        }
        if uri.len() > MAX_URI_BYTES {
            return Err(CallError::Refused(format!(
                "`uri` is over the limit of {MAX_URI_BYTES} bytes"
            )));
        }
        let interests = Interests { resource_uris: [uri.clone()].into(), ..Default::default() };
        let mut trial = self.listen(context, interests, LogLevel::Info).await?;
        trial.attach().await?;
        self.sessions
            .change_preferences(session, |it| _ = it.resource_uris.insert(uri.clone()))
            .await?;
        let mut streamed = session.streamed_uris.subscribe();
        let taken_over = streamed.wait_for(|it| it.as_ref().is_none_or(|uris| uris.contains(&uri)));
        let _ = tokio::time::timeout(HANDOVER, taken_over).await;
        self.background.spawn_until_halted(async move {
            tokio::time::sleep(HANDOVER).await;
            drop(trial);
        });
        Ok(())
    }

    pub async fn unsubscribe(
        &self,
        context: &Context,
        session: &ClientSession,
        uri: &str,
    ) -> Result<(), CallError> {
        if let Scope::Server(server) = &context.scope {
            context.whole_access(server)?;
        }
        self.sessions.change_preferences(session, |it| _ = it.resource_uris.remove(uri)).await
    }
}
