//! When a request is sent again: only if it did not run, or if asking twice does no harm.

use std::time::Duration;

use super::{Request, Session};
use crate::{Json, connect::Error};

const MAX_PAUSES: u32 = 3;

impl Session {
    /// One request. If the server turned it away for its session or revision, it did not run, and
    /// goes once more after a new handshake.
    pub(super) async fn round_trip(&self, request: &Request) -> Result<Json, Error> {
        let mut is_first = true;
        loop {
            match self.connection().await?.sender.send(request).await {
                Err(error) if error.is_session_refusal() && is_first => is_first = false,
                outcome => return outcome,
            }
        }
    }
}

/// How much longer one handshake or listing may wait for a server that is busy or starting.
pub(super) struct RetryBudget {
    time: Duration,
    pauses: u32,
}

impl RetryBudget {
    /// Half of the deadline, which leaves the rest for the work itself.
    pub fn new(deadline: Duration) -> Self {
        Self { time: deadline / 2, pauses: MAX_PAUSES }
    }

    /// Waits for as long as `error` asks, or returns it if it does not ask or asks too much.
    pub async fn wait_out(&mut self, error: Error) -> Result<(), Error> {
        let pause =
            error.retry_after().filter(|&it| it <= self.time && self.pauses > 0).ok_or(error)?;
        self.time -= pause;
        self.pauses -= 1;
        tokio::time::sleep(pause).await;
        Ok(())
    }
}
