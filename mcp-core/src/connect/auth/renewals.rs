use tokio::{sync::Mutex, time::Instant};

use crate::connect::Error;

/// Runs renewals one at a time. Those that queued behind a failed one share its error.
#[derive(Default)]
pub struct Renewals(Mutex<Option<(Instant, Error)>>);

impl Renewals {
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let queued = Instant::now();
        let mut last_failure = self.0.lock().await;
        if let Some((_, error)) = last_failure.as_ref().filter(|(failed, _)| *failed > queued) {
            return Err(error.clone());
        }
        let outcome = work.await;
        *last_failure = outcome.as_ref().err().map(|error| (Instant::now(), error.clone()));
        outcome
    }
}
