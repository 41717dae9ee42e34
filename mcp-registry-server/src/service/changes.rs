//! Keeps memory in step with the database: at once for our own writes, and by polling for others'.

use std::{
    sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst},
    time::{Duration, Instant},
};

use mcp_core::text::error_chain;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, broadcast};

use super::Registry;
use crate::{Error, store::Write};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long after the start of a successful poll memory may still be served from.
const FRESH_FOR: Duration = Duration::from_secs(1);
const POLL_TIMEOUT: Duration = Duration::from_secs(3);

/// Something that was written, on this replica or another. One write may be announced twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Change {
    /// A server was created, updated, trusted or deleted, or a discovery was stored.
    Server {
        /// Its project.
        project_id: String,
        /// Its id.
        id: String,
    },
    /// A key was created, deactivated, activated or deleted.
    Key {
        /// Its id.
        id: i64,
    },
    /// A project was created, updated, or deleted with all of its servers and keys.
    Project {
        /// Its id.
        id: String,
    },
    /// A gateway client changed its log level or its subscriptions.
    ClientSession {
        /// The id of its session.
        id: String,
    },
    /// Anything may have changed.
    Everything,
}

pub(super) struct Feed {
    /// The number of the last change that memory reflects.
    seen: AtomicI64,
    opened: Instant,
    /// When the last successful poll began, in microseconds after `opened`.
    polled: AtomicU64,
    polling: Mutex<()>,
    failing: AtomicBool,
    subscribers: broadcast::Sender<Change>,
}

impl Feed {
    pub(super) fn starting_at(last_change: i64) -> Self {
        Self {
            seen: last_change.into(),
            opened: Instant::now(),
            polled: AtomicU64::new(0),
            polling: Mutex::new(()),
            failing: AtomicBool::new(false),
            subscribers: broadcast::Sender::new(1024),
        }
    }

    fn polled(&self) -> Instant {
        self.opened + Duration::from_micros(self.polled.load(SeqCst))
    }
}

impl Registry {
    /// Every change from now on. A receiver that lags should act as on [`Change::Everything`].
    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.0.feed.subscribers.subscribe()
    }

    /// Succeeds if every change older than a second has reached this replica.
    pub async fn check_ready(&self) -> Result<(), Error> {
        let asked = Instant::now();
        if asked < self.0.feed.polled() + FRESH_FOR {
            return Ok(());
        }
        Box::pin(self.catch_up(asked)).await
    }

    /// Commits a write and drops what it outdates. Every write ends here.
    pub(crate) async fn commit(&self, write: Write<'_>, change: Change) -> Result<(), Error> {
        let number = write.commit(&change).await?;
        self.apply(change);
        // If another replica's change came between, the next poll fetches both.
        let _ = self.0.feed.seen.compare_exchange(number - 1, number, SeqCst, SeqCst);
        Ok(())
    }

    pub(super) async fn poll(&self) {
        let outcome = self.catch_up(Instant::now()).await;
        let was_failing = self.0.feed.failing.swap(outcome.is_err(), SeqCst);
        match outcome {
            Err(error) if !was_failing => {
                let cause = std::error::Error::source(&error).map(error_chain);
                tracing::error!(cause, "cannot use the database; refusing requests meanwhile");
            }
            Ok(()) if was_failing => {
                // It may have come back as a restored copy, with other changes under the same numbers.
                self.apply(Change::Everything);
                tracing::info!("the database is back");
            }
            _ => {}
        }
    }

    /// Applies every change that was committed before `asked`.
    async fn catch_up(&self, asked: Instant) -> Result<(), Error> {
        let (feed, store) = (&self.0.feed, &self.0.store);
        let poll = async {
            let _alone = feed.polling.lock().await;
            if feed.polled() >= asked {
                return Ok(());
            }
            let (began, seen) = (feed.opened.elapsed(), feed.seen.load(SeqCst));
            let last = store.last_change().await?;
            if last != seen {
                store.changes(seen, last).await?.into_iter().for_each(|change| self.apply(change));
                feed.seen.store(last, SeqCst);
            }
            feed.polled.store(began.as_micros() as u64, SeqCst);
            Ok(())
        };
        let outcome = tokio::time::timeout(POLL_TIMEOUT, poll).await;
        outcome.map_err(|_| Error::Unavailable("the database does not answer".into()))?
    }

    fn apply(&self, change: Change) {
        self.0.cache.forget(&change);
        // Having no subscriber is no fault.
        let _ = self.0.feed.subscribers.send(change);
    }
}
