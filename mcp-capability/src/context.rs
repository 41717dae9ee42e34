use std::{fmt, sync::Arc};

use crate::{BoxError, BoxFuture};

/// What your tools, hooks and credential functions know of a run. Clones are cheap.
#[non_exhaustive]
pub struct RunContext<D = ()> {
    /// What was passed to [`Agent::run`](crate::Agent::run), such as the current user.
    pub deps: Arc<D>,
    /// A random id, which the run's spans carry too. A resumed run keeps it.
    pub run_id: Arc<str>,
    /// In one of your own tools, the [id of this call](crate::McpCall::id). It suits as an
    /// idempotency key.
    pub call_id: Option<Arc<str>>,
}

impl<D> RunContext<D> {
    /// The context of a new run, for [`Mcp::resolve`](crate::Mcp::resolve).
    pub fn new(deps: D) -> Self {
        let run_id = format!("{:032x}", fastrand::u128(..)).into();
        Self { deps: Arc::new(deps), run_id, call_id: None }
    }
}

impl<D> Clone for RunContext<D> {
    fn clone(&self) -> Self {
        Self { deps: self.deps.clone(), run_id: self.run_id.clone(), call_id: self.call_id.clone() }
    }
}

/// Leaves out the dependencies, which tend to hold credentials.
impl<D> fmt::Debug for RunContext<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunContext").field("run_id", &self.run_id).finish_non_exhaustive()
    }
}

/// One of the application's functions of the run context and one more argument, as it is stored.
pub(crate) type Callback<D, A, R> =
    Arc<dyn Fn(&RunContext<D>, A) -> BoxFuture<'static, Result<R, BoxError>> + Send + Sync>;
