//! Change notices, in one shape for both protocol eras.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Request, Session, sender::Sender};
use crate::{
    Json,
    connect::{Error, Stage, transport::Subscribers},
    protocol::{Interests, Notification, method},
};

/// How long we wait for a reply that some servers never send.
const OPTIONAL_REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// A stream of change notices. Dropping it unsubscribes.
pub struct Subscription {
    notices: mpsc::Receiver<Notification>,
    sender: Sender,
    /// The resources that an older server must be told about when we stop.
    legacy_uris: BTreeSet<String>,
    _listening: Option<AbortOnDropHandle<()>>,
}

impl Subscription {
    /// The next notice. `None` means that notices may have been missed, because the connection
    /// ended or the reader fell behind: treat everything as changed, and subscribe again.
    pub async fn next(&mut self) -> Option<Notification> {
        self.notices.recv().await
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.notices.close();
        let inbox = &self.sender.link.inbox;
        for uri in self.legacy_uris.iter().filter(|uri| !inbox.subscribers.want(uri)) {
            let request = Request::new(method::RESOURCES_UNSUBSCRIBE).param("uri", Json::of(uri));
            let sender = self.sender.clone();
            inbox.spawn(async move {
                drop(timeout(OPTIONAL_REPLY_TIMEOUT, sender.send(&request)).await)
            });
        }
    }
}

impl std::fmt::Debug for Subscription {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

impl Session {
    /// Starts to listen. Changes made after this returns are reported, if the server reports any.
    pub async fn subscribe(&self, interests: Interests) -> Result<Subscription, Error> {
        let subscribing = async {
            let sender = self.connection().await?.sender.clone();
            if sender.is_modern {
                listen(sender, interests).await
            } else {
                self.subscribe_in_session(sender, interests).await
            }
        };
        self.operation(method::LISTEN, Stage::Listing, Box::pin(subscribing)).await
    }

    async fn subscribe_in_session(
        &self,
        sender: Sender,
        interests: Interests,
    ) -> Result<Subscription, Error> {
        let legacy_uris = interests.resource_uris.clone();
        let notices = sender.link.inbox.subscribers.add(interests);
        sender.link.listen().await;
        let subscription = Subscription { notices, sender, legacy_uris, _listening: None };
        for uri in &subscription.legacy_uris {
            self.round_trip(&Request::new(method::RESOURCES_SUBSCRIBE).param("uri", Json::of(uri)))
                .await?;
        }
        Ok(subscription)
    }
}

async fn listen(sender: Sender, interests: Interests) -> Result<Subscription, Error> {
    let filter = Json::of(&interests);
    let subscribers = Arc::new(Subscribers::default());
    let notices = subscribers.add(interests);
    let (report, mut started) = mpsc::channel(1);
    let (acknowledge, readers) = (report.clone(), subscribers.clone());
    let request =
        Request::new(method::LISTEN).param("notifications", filter).notify(move |notice| {
            if notice.method == method::LISTEN_ACKNOWLEDGED {
                let _ = acknowledge.try_send(Ok(()));
            }
            readers.publish(&notice);
        });
    let owned = sender.clone();
    let listening = async move {
        let ended = &owned.link.inbox.ended;
        // Closing waits for open requests, so this one must end before the link can.
        let exchange = owned.link.inbox.context.closed.run_until_cancelled(owned.send(&request));
        match ended.run_until_cancelled(exchange).await.flatten() {
            // A server with nothing to report need not know the method.
            Some(Err(error)) if error.is_method_not_found() => {
                let _ = report.try_send(Ok(()));
                ended.cancelled().await;
            }
            Some(outcome) => drop(report.try_send(outcome.map(drop))),
            None => {}
        }
        subscribers.end();
    };
    let listening = AbortOnDropHandle::new(sender.link.inbox.context.tasks.spawn(listening));
    timeout(OPTIONAL_REPLY_TIMEOUT, started.recv()).await.ok().flatten().transpose()?;
    Ok(Subscription { notices, sender, legacy_uris: BTreeSet::new(), _listening: Some(listening) })
}
