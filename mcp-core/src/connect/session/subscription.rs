//! Change notices, in one shape for both protocol eras.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Json;
use crate::connect::{
    Error, Notification, Request, RpcError, Session, Stage, session::engine::Connection,
};

const QUEUED_NOTICES: usize = 256;
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
/// How long a courtesy that some servers skip may hold us up.
const COURTESY_TIMEOUT: Duration = Duration::from_secs(2);

/// What to hear about. It has the JSON form of the filter of `subscriptions/listen`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interests {
    /// Changes to the list of tools.
    #[serde(rename = "toolsListChanged", skip_serializing_if = "is_false")]
    pub tools: bool,
    /// Changes to the list of prompts.
    #[serde(rename = "promptsListChanged", skip_serializing_if = "is_false")]
    pub prompts: bool,
    /// Changes to the list of resources.
    #[serde(rename = "resourcesListChanged", skip_serializing_if = "is_false")]
    pub resources: bool,
    /// Updates of these resources.
    #[serde(rename = "resourceSubscriptions", skip_serializing_if = "BTreeSet::is_empty")]
    pub resource_uris: BTreeSet<String>,
    /// Log messages that belong to no request, which only older servers send.
    #[serde(skip)]
    pub logs: bool,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Interests {
    /// Whether `notification` is one of these.
    pub fn include(&self, notification: &Notification) -> bool {
        match notification.method.as_str() {
            "notifications/tools/list_changed" => self.tools,
            "notifications/prompts/list_changed" => self.prompts,
            "notifications/resources/list_changed" => self.resources,
            // An update may name a part of the resource that was subscribed to.
            "notifications/resources/updated" => notification
                .param::<String>("uri")
                .is_some_and(|uri| self.resource_uris.iter().any(|wanted| uri.starts_with(wanted))),
            Notification::LOG => self.logs,
            _ => false,
        }
    }
}

/// A stream of change notices. Dropping it unsubscribes.
pub struct Subscription {
    notices: mpsc::Receiver<Notification>,
    connection: Arc<Connection>,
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
        let inbox = &self.connection.link.inbox;
        for uri in self.legacy_uris.iter().filter(|uri| !inbox.subscribers.want(uri)) {
            let request = Request::new("resources/unsubscribe").param("uri", Json::of(uri));
            let connection = self.connection.clone();
            inbox.spawn(async move {
                drop(timeout(COURTESY_TIMEOUT, connection.exchange(request)).await)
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
            let connection = self.connection().await?;
            if connection.server.is_modern() {
                listen(connection, interests).await
            } else {
                self.subscribe_in_session(connection, interests).await
            }
        };
        self.operation("subscriptions/listen", Stage::Listing, Box::pin(subscribing)).await
    }

    async fn subscribe_in_session(
        &self,
        connection: Arc<Connection>,
        interests: Interests,
    ) -> Result<Subscription, Error> {
        let legacy_uris = interests.resource_uris.clone();
        let notices = connection.link.inbox.subscribers.add(interests);
        connection.link.listen().await;
        let subscription = Subscription { notices, connection, legacy_uris, _listening: None };
        for uri in &subscription.legacy_uris {
            self.send(Request::new("resources/subscribe").param("uri", Json::of(uri)), false)
                .await?;
        }
        Ok(subscription)
    }
}

async fn listen(connection: Arc<Connection>, interests: Interests) -> Result<Subscription, Error> {
    let filter = Json::of(&interests);
    let subscribers = Arc::new(Subscribers::default());
    let notices = subscribers.add(interests);
    let (report, mut started) = mpsc::channel(1);
    let (acknowledge, readers) = (report.clone(), subscribers.clone());
    let request =
        Request::new("subscriptions/listen").param("notifications", filter).notify(move |notice| {
            if notice.method == ACKNOWLEDGED {
                let _ = acknowledge.try_send(Ok(()));
            }
            readers.publish(&notice);
        });
    let owned = connection.clone();
    let listening = async move {
        let ended = owned.link.ended();
        // Closing waits for open requests, so this one must end before the link can.
        let exchange = owned.link.inbox.context.closed.run_until_cancelled(owned.exchange(request));
        match ended.run_until_cancelled(exchange).await.flatten() {
            // A server with nothing to report need not know the method.
            Some(Err(error))
                if error.rpc().is_some_and(|it| it.code == RpcError::METHOD_NOT_FOUND) =>
            {
                let _ = report.try_send(Ok(()));
                ended.cancelled().await;
            }
            Some(outcome) => drop(report.try_send(outcome.map(drop))),
            None => {}
        }
        subscribers.end();
    };
    let listening = AbortOnDropHandle::new(connection.link.inbox.context.tasks.spawn(listening));
    timeout(COURTESY_TIMEOUT, started.recv()).await.ok().flatten().transpose()?;
    Ok(Subscription {
        notices,
        connection,
        legacy_uris: BTreeSet::new(),
        _listening: Some(listening),
    })
}

/// The readers of one source of notices.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<(Interests, mpsc::Sender<Notification>)>>);

impl Subscribers {
    fn add(&self, interests: Interests) -> mpsc::Receiver<Notification> {
        let (sender, receiver) = mpsc::channel(QUEUED_NOTICES);
        let mut readers = self.0.lock();
        readers.retain(|(_, sender)| !sender.is_closed());
        readers.push((interests, sender));
        receiver
    }

    fn want(&self, uri: &str) -> bool {
        self.0
            .lock()
            .iter()
            .any(|(it, sender)| !sender.is_closed() && it.resource_uris.contains(uri))
    }

    /// A reader that has fallen behind misses log messages, and is cut off at any other notice.
    pub fn publish(&self, notice: &Notification) {
        self.0.lock().retain(|(interests, sender)| {
            !interests.include(notice)
                || sender.try_send(notice.clone()).is_ok()
                || notice.method == Notification::LOG
        });
    }

    pub fn end(&self) {
        self.0.lock().clear();
    }
}
