//! What a worker keeps of a run between its activities: its deps, credentials and sessions.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};

use super::{RunInfo, conversation::Conversation};
use crate::durable::Executor;

pub(super) struct OpenRun<D> {
    pub executor: OnceCell<Executor<D>>,
    pub conversation: Mutex<Conversation>,
    /// How many activities are using it.
    leases: watch::Sender<usize>,
}

impl<D: Send + Sync + 'static> OpenRun<D> {
    async fn close(&self) {
        if let Some(executor) = self.executor.get() {
            executor.close().await;
        }
    }
}

/// The key holds the owner, so two users never share an entry.
type Table<D> = Mutex<HashMap<RunInfo, Arc<OpenRun<D>>>>;

pub(super) struct OpenRuns<D> {
    table: Arc<Table<D>>,
    pub idle_timeout: Duration,
}

/// Keeps a run open while an activity uses it.
pub(super) struct Lease<D>(Arc<OpenRun<D>>);

impl<D> Deref for Lease<D> {
    type Target = OpenRun<D>;

    fn deref(&self) -> &OpenRun<D> {
        &self.0
    }
}

impl<D> Drop for Lease<D> {
    fn drop(&mut self) {
        self.0.leases.send_modify(|leases| *leases -= 1);
    }
}

impl<D: Send + Sync + 'static> OpenRuns<D> {
    pub fn new(idle_timeout: Duration) -> Self {
        Self { table: Arc::default(), idle_timeout }
    }

    pub fn lease(&self, info: &RunInfo) -> Lease<D> {
        let mut table = self.table.lock();
        let run = table.entry(info.clone()).or_insert_with(|| self.open(info.clone()));
        run.leases.send_modify(|leases| *leases += 1);
        Lease(run.clone())
    }

    pub async fn close(&self, info: &RunInfo) {
        let run = self.table.lock().remove(info);
        if let Some(run) = run {
            run.close().await;
        }
    }

    /// Starts the task that closes the run when it goes quiet. That task ends with the run.
    fn open(&self, info: RunInfo) -> Arc<OpenRun<D>> {
        let (leases, mut changes) = watch::channel(0);
        let run =
            Arc::new(OpenRun { executor: OnceCell::new(), conversation: Mutex::default(), leases });
        let (table, own) = (Arc::downgrade(&self.table), Arc::downgrade(&run));
        let idle_timeout = self.idle_timeout;
        tokio::spawn(async move {
            loop {
                changes.wait_for(|leases| *leases == 0).await.ok()?;
                if let Ok(change) = tokio::time::timeout(idle_timeout, changes.changed()).await {
                    change.ok()?;
                    continue;
                }
                let run = own.upgrade()?;
                if remove_if_idle(&*table.upgrade()?, &info, &run) {
                    run.close().await;
                    return Some(());
                }
            }
        });
        run
    }
}

/// Leases are taken under the table's lock, so none can begin between the check and the removal.
fn remove_if_idle<D>(table: &Table<D>, info: &RunInfo, run: &Arc<OpenRun<D>>) -> bool {
    let mut table = table.lock();
    let is_idle = *run.leases.borrow() == 0;
    is_idle
        && table.get(info).is_some_and(|listed| Arc::ptr_eq(listed, run))
        && table.remove(info).is_some()
}
