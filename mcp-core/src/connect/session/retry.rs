//! Waits for a server that is busy or starting, where asking again does no harm.

use std::time::Duration;

use crate::connect::Error;

const MAX_PAUSES: u32 = 3;

/// What is left of the waiting that one handshake or listing may do.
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
