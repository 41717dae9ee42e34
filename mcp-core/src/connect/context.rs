use std::sync::Arc;

use tokio::sync::OnceCell;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use super::{
    Error,
    http_client::{HttpClient, Pools},
    policy::Trust,
    redact::Redactor,
};
use crate::Limits;

/// What the connections and token requests of one session have in common.
pub(crate) struct Context {
    /// What errors and spans call the server.
    pub name: Arc<str>,
    pub limits: Limits,
    pub trust: Trust,
    pub pools: Arc<Pools>,
    pub redactor: Redactor,
    pub tasks: TaskTracker,
    pub closed: CancellationToken,
    pub output: Option<tokio::sync::watch::Sender<String>>,
    pub http: OnceCell<HttpClient>,
}

impl Context {
    /// The session's HTTP client. How far it may reach is settled at first use, for good.
    pub async fn http_client(&self, server: &Url) -> Result<&HttpClient, Error> {
        self.http.get_or_try_init(|| HttpClient::for_server(&self.pools, server, self.trust)).await
    }

    /// Starts a task that closing waits for. Outside a runtime, as in a late drop, it does nothing.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.spawn_on(task, &runtime);
        }
    }
}
