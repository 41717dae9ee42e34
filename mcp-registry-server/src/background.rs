//! The tasks that outlive a request, and the two steps in which a registry stops.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Clone, Default)]
pub(crate) struct Background {
    tasks: TaskTracker,
    /// Cancelled when the registry stops taking connections. Event streams end then.
    pub stopping: CancellationToken,
    /// Cancelled once requests have had their time to finish. Everything else ends then.
    pub halted: CancellationToken,
}

impl Background {
    /// Runs a task to its end. [`Self::halt`] waits for it.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(
        &self,
        task: F,
    ) -> JoinHandle<F::Output> {
        self.tasks.spawn(task)
    }

    pub fn spawn_until_halted(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn(self.halted.clone().run_until_cancelled_owned(async {
            task.await;
        }));
    }

    /// Repeats `work`, with a pause before each time. Halting never cuts it short.
    pub fn every<T: Send + Sync + 'static, F: Future<Output = ()> + Send>(
        &self,
        pause: Duration,
        owner: &Arc<T>,
        work: impl Fn(Arc<T>) -> F + Send + 'static,
    ) {
        let (owner, halted) = (owner.clone(), self.halted.clone());
        self.spawn(async move {
            while halted.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
                work(owner.clone()).await;
            }
        });
    }

    pub async fn halt(&self) {
        self.halted.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
