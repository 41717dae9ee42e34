//! Choosing a capability's side for one run.

use mcp_core::text::error_chain;

use super::{
    Mcp, NativeTools,
    hook::Hook,
    settings::{Local, Native},
};
use crate::{Abilities, ConfigError, Error, RunContext, durable::Steps};

/// A capability in one run.
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a run holds one for each capability")]
pub enum Resolved {
    /// The provider connects to the server.
    Native(NativeTools),
    /// The application does.
    #[cfg(feature = "local")]
    Local(super::LocalTools),
    /// It has nothing to offer this run: no tool is allowed, or its function returned no server.
    NoTools,
    /// It is [optional](Mcp::optional), and could not be had for this reason.
    Unavailable(String),
}

impl<D: Send + Sync + 'static> Mcp<D> {
    /// Readies the capability for one run of your own agent loop: asks for the credentials,
    /// chooses the side and, if that is local, connects and lists the tools.
    ///
    /// [`defer_loading`](Self::defer_loading) is the loop's to honour, by calling this later.
    pub async fn resolve(
        &self,
        context: &RunContext<D>,
        abilities: Abilities,
    ) -> Result<Resolved, Error> {
        self.check(abilities)?;
        let mut side = self.choose(context, abilities).await?;
        Ok(match side.load(Steps::default(), self.settings.is_optional).await? {
            Ok(()) => side,
            Err(reason) => Resolved::Unavailable(reason),
        })
    }

    /// Chooses the side, and connects to nothing.
    pub(crate) async fn choose(
        &self,
        context: &RunContext<D>,
        abilities: Abilities,
    ) -> Result<Resolved, Error> {
        let settings = &self.settings;
        let id = settings.name();
        let credentials = match self.run_credentials(context).await {
            Err(error) if settings.is_optional => {
                return Ok(Resolved::Unavailable(error_chain(&error)));
            }
            credentials => credentials?,
        };
        let returned = match &self.native_function {
            Some(function) => function(context, ()).await.unwrap_or_default(),
            None => None,
        };
        let tool =
            if let Native::Tool(tool) = &settings.native { Some(tool) } else { returned.as_ref() };
        let filter = settings.combined_filter(tool);
        if filter.allowed.as_ref().is_some_and(|names| names.is_empty()) {
            return Ok(Resolved::NoTools);
        }
        let hook = Hook::bind(self.call_hook.as_ref(), &id, context);
        if tool.is_some() || matches!(settings.native, Native::SharedUrl) {
            match self.native_side(tool, credentials.current(), abilities) {
                Ok(server) => {
                    let credentials =
                        self.shares_credentials_with_provider().then_some(credentials);
                    return Ok(Resolved::Native(NativeTools { server, credentials, hook }));
                }
                Err(ConfigError::NativeUnsupported { reason, .. })
                    if !matches!(settings.local, Local::Off) =>
                {
                    tracing::debug!(capability = id, reason, "using the local side");
                }
                Err(error) => return Err(error.into()),
            }
        }
        #[cfg(feature = "local")]
        if let Local::Toolset(toolset) = &settings.local {
            let credentials = std::sync::Arc::new(credentials);
            let own_credentials =
                (self.has_credentials() || self.signs_in()).then(|| credentials.clone());
            return Ok(Resolved::Local(super::LocalTools {
                toolset: toolset.for_run(&id, own_credentials).await,
                result_hook: Hook::bind(self.result_hook.as_ref(), &id, context),
                call_hook: hook,
                settings: settings.clone(),
                offer: Default::default(),
                is_stale: Default::default(),
                changes_seen: 0,
                id,
                credentials,
                filter,
                abilities,
            }));
        }
        Ok(Resolved::NoTools)
    }
}

#[cfg_attr(not(feature = "local"), expect(unused_variables))]
impl Resolved {
    /// Lists a local side's tools. If it `may_fail`, a failure is the inner error.
    pub(crate) async fn load(
        &mut self,
        steps: Steps<'_>,
        may_fail: bool,
    ) -> Result<Result<(), String>, Error> {
        match self {
            #[cfg(feature = "local")]
            Self::Local(tools) => tools.load(steps, may_fail).await,
            Self::Unavailable(reason) => Ok(Err(reason.clone())),
            _ => Ok(Ok(())),
        }
    }

    /// Ends a local side's session, and returns once its child process is gone.
    pub async fn close(&self) {
        #[cfg(feature = "local")]
        if let Self::Local(tools) = self {
            tools.close().await;
        }
    }
}
