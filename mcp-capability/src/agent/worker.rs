//! What a Temporal worker needs of an agent and of a run.

use super::{Agent, Executor, Run};
use crate::{ConfigError, Error, Mcp};

impl<D: Send + Sync + 'static> Agent<D> {
    pub(crate) fn name(&self) -> &str {
        &self.0.options.name
    }

    pub(crate) fn capability_ids(&self) -> Vec<String> {
        let capabilities = self.0.options.capabilities.iter();
        capabilities.map(Mcp::settings).map(|settings| settings.name()).collect()
    }

    pub(crate) fn has_own_tool(&self, name: &str) -> bool {
        self.0.function_names.iter().any(|own| own == name)
    }
}

impl<D: Send + Sync + 'static, T> Run<D, T> {
    /// An executor for the run of `owner`, which leaves retries to Temporal.
    pub(crate) fn into_worker_executor(
        self,
        run_id: &str,
        owner: &str,
    ) -> Result<Executor<D>, Error> {
        let mut executor = self.into_executor(run_id)?;
        let setup = &mut executor.setup;
        if !setup.capabilities.is_empty() {
            let text = "a worker registers activities only for the agent's capabilities; \
                add this run's capability to the agent";
            return Err(ConfigError::Other(text.into()).into());
        }
        if setup.options().owner.as_ref().is_some_and(|of| of(&setup.context) != owner) {
            return Err(Error::OtherOwner);
        }
        setup.single_attempt = true;
        Ok(executor)
    }
}
