//! Keeps memory in step with the database: at once for our own writes, and by polling for others'.

use std::{
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use mcp_core::text::error_chain;
use parking_lot::RwLock;
use sqlx::AnyConnection;
use tokio::{
    sync::{Notify, broadcast, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{
    Change, SessionChange, Store,
    changes::{NewChanges, Position},
};
use crate::Error;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long after the start of a successful poll memory may still be served from.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A database server that is silent for this long counts as lost, which is within [`FRESH_FOR`]
/// of its last answer.
const SILENCE: Duration = Duration::from_millis(750);
const POLL_TIMEOUT: Duration = Duration::from_secs(3);

/// Memory that a change can outdate. It is told before the write that made the change returns.
pub(crate) trait Cache: Send + Sync {
    fn forget(&self, change: &Change);
}

pub(super) struct Feed {
    caches: RwLock<Vec<Weak<dyn Cache>>>,
    changes: broadcast::Sender<Change>,
    session_changes: broadcast::Sender<SessionChange>,
    /// The numbers of the last changes that memory reflects.
    seen: AtomicI64,
    seen_in_sessions: AtomicI64,
    opened: Instant,
    /// When the last successful poll began, in microseconds after `opened`.
    confirmed: AtomicU64,
    polled: Notify,
    is_lost: watch::Sender<bool>,
}

/// The changes of a feed from some moment on.
pub(crate) struct Changes<T> {
    receiver: broadcast::Receiver<T>,
    /// Stands for changes that were missed.
    everything: T,
}

impl<T: Clone> Changes<T> {
    pub async fn next(&mut self) -> T {
        match self.receiver.recv().await {
            Ok(change) => change,
            Err(broadcast::error::RecvError::Lagged(_)) => self.everything.clone(),
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }
}

impl Feed {
    pub fn starting_at(position: Position) -> Self {
        Self {
            caches: RwLock::default(),
            changes: broadcast::Sender::new(1024),
            session_changes: broadcast::Sender::new(1024),
            seen: position.change.into(),
            seen_in_sessions: position.session_change.into(),
            opened: Instant::now(),
            confirmed: AtomicU64::new(0),
            polled: Notify::new(),
            is_lost: watch::Sender::new(false),
        }
    }

    /// Drops what our own write has outdated.
    pub fn committed(&self, number: i64, change: Change) {
        self.apply(change);
        // If another replica's change came between, the next poll fetches both.
        let _ = self.seen.compare_exchange(number - 1, number, SeqCst, SeqCst);
    }

    fn apply(&self, change: Change) {
        self.caches.read().iter().filter_map(Weak::upgrade).for_each(|cache| cache.forget(&change));
        // Having no subscriber is no fault.
        let _ = self.changes.send(change);
    }

    fn apply_polled(&self, seen: Position, news: NewChanges) {
        news.changes.into_iter().for_each(|change| self.apply(change));
        news.session_changes.into_iter().for_each(|it| drop(self.session_changes.send(it)));
        if news.position.change != seen.change {
            self.seen.store(news.position.change, SeqCst);
        }
        self.seen_in_sessions.store(news.position.session_change, SeqCst);
    }

    fn is_fresh_at(&self, time: Instant) -> bool {
        time < self.opened + Duration::from_micros(self.confirmed.load(SeqCst)) + FRESH_FOR
    }
}

impl Store {
    /// Caches are told in the order in which they were added.
    pub(crate) fn keep_current(&self, cache: &Arc<impl Cache + 'static>) {
        self.feed.caches.write().push(Arc::downgrade(cache) as _);
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Change> {
        self.feed.changes.subscribe()
    }

    pub(crate) fn changes(&self) -> Changes<Change> {
        Changes { receiver: self.subscribe(), everything: Change::Everything }
    }

    pub(crate) fn session_changes(&self) -> Changes<SessionChange> {
        let receiver = self.feed.session_changes.subscribe();
        Changes { receiver, everything: SessionChange::Everything }
    }

    /// Succeeds if every change older than a second has reached this replica.
    pub(crate) async fn check_ready(&self) -> Result<(), Error> {
        let (feed, asked) = (&self.feed, Instant::now());
        while !feed.is_fresh_at(asked) {
            let polled = feed.polled.notified();
            if !feed.is_fresh_at(asked) {
                self.unless_database_down(async {
                    polled.await;
                    Ok(())
                })
                .await?;
            }
        }
        Ok(())
    }

    /// Ends when the database stops answering.
    pub(crate) async fn database_down(&self) {
        let _ = self.feed.is_lost.subscribe().wait_for(|is_lost| *is_lost).await;
    }

    /// Gives up on queries when the database stops answering, as they could wait for ever.
    pub(crate) fn unless_database_down<T>(
        &self,
        queries: impl Future<Output = Result<T, Error>> + Send,
    ) -> impl Future<Output = Result<T, Error>> + Send {
        // Boxed, so that a path which mostly needs no query stays small.
        Box::pin(async {
            tokio::select! {
                biased;
                () = self.database_down() => Err(silent()),
                outcome = queries => outcome,
            }
        })
    }

    /// Polls until it is dropped, on a connection that nothing else can keep busy.
    pub(crate) async fn follow_changes(self: Arc<Self>) {
        let feed = &self.feed;
        let _lost_afterwards = LostOnDrop(feed);
        let (mut connection, mut has_failed) = (None, false);
        loop {
            let began = Instant::now();
            let (change, session_change) =
                (feed.seen.load(SeqCst), feed.seen_in_sessions.load(SeqCst));
            let seen = Position { change, session_change };
            match self.poll_with_timeout(&mut connection, seen).await {
                Ok(mut news) => {
                    if std::mem::take(&mut has_failed) {
                        // It may have come back as a restored copy, with other changes under the same numbers.
                        news.changes.push(Change::Everything);
                        news.session_changes.push(SessionChange::Everything);
                        tracing::info!("the database is back");
                    }
                    feed.is_lost.send_if_modified(std::mem::take);
                    feed.apply_polled(seen, news);
                    feed.confirmed.store((began - feed.opened).as_micros() as u64, SeqCst);
                    feed.polled.notify_waiters();
                }
                Err(error) => {
                    feed.is_lost.send_replace(true);
                    if !std::mem::replace(&mut has_failed, true) {
                        let cause = std::error::Error::source(&error).map(error_chain);
                        tracing::error!(
                            cause,
                            "cannot use the database; refusing requests meanwhile"
                        );
                    }
                }
            }
            sleep_until(began + POLL_INTERVAL).await;
        }
    }

    async fn poll_with_timeout(
        &self,
        connection: &mut Option<AnyConnection>,
        seen: Position,
    ) -> Result<NewChanges, Error> {
        // A new connection takes several round trips, and a local file is slow only under load.
        let is_timed = connection.is_some() && self.database.file.is_none();
        let mut poll = pin!(self.poll(connection, seen));
        if is_timed {
            match timeout(SILENCE, &mut poll).await {
                Ok(outcome) => return outcome,
                Err(_) => drop(self.feed.is_lost.send_replace(true)),
            }
        }
        timeout(POLL_TIMEOUT, poll).await.map_err(|_| silent())?
    }

    /// A connection that fails or is abandoned is not put back.
    async fn poll(
        &self,
        kept: &mut Option<AnyConnection>,
        seen: Position,
    ) -> Result<NewChanges, Error> {
        if let Some(mut connection) = kept.take()
            && let Ok(news) = self.changes_since(&mut connection, seen).await
        {
            *kept = Some(connection);
            return Ok(news);
        }
        let mut connection = self.database.connect_alone().await?;
        let news = self.changes_since(&mut connection, seen).await?;
        *kept = Some(connection);
        Ok(news)
    }
}

/// Once nothing polls, no request may wait for a poll.
struct LostOnDrop<'a>(&'a Feed);

impl Drop for LostOnDrop<'_> {
    fn drop(&mut self) {
        self.0.is_lost.send_replace(true);
    }
}

fn silent() -> Error {
    Error::Unavailable("the database does not answer".into())
}
