use std::{fmt, sync::Arc};

/// What your tools, hooks and credential functions know of a run. Clones are cheap.
#[non_exhaustive]
pub struct RunContext<D = ()> {
    /// What was passed to [`Agent::run`](crate::Agent::run), such as the current user.
    pub deps: Arc<D>,
    /// A random id, which the run's spans carry too.
    pub run_id: Arc<str>,
}

impl<D> RunContext<D> {
    /// The context of a new run, for [`Mcp::resolve`](crate::Mcp::resolve).
    pub fn new(deps: D) -> Self {
        Self { deps: Arc::new(deps), run_id: format!("{:032x}", fastrand::u128(..)).into() }
    }
}

impl<D> Clone for RunContext<D> {
    fn clone(&self) -> Self {
        Self { deps: self.deps.clone(), run_id: self.run_id.clone() }
    }
}

/// Leaves out the dependencies, which tend to hold credentials.
impl<D> fmt::Debug for RunContext<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunContext").field("run_id", &self.run_id).finish_non_exhaustive()
    }
}
