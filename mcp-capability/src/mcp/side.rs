//! Choosing a capability's side for one run.

use std::sync::Arc;

use mcp_core::{secrets::Scrubber, text::error_chain};

#[cfg(feature = "local")]
use super::local::{LocalSide, ResultHook};
use super::{
    Mcp, McpServerTool,
    native::NativeSide,
    settings::{Local, Native},
};
use crate::{Abilities, ConfigError, Error, RunContext, credentials::RunCredentials, tool::View};

/// A capability in one run.
pub(crate) struct RunServer {
    pub side: Side,
    pub view: View,
    pub credentials: Arc<RunCredentials>,
}

pub(crate) enum Side {
    Native(Box<NativeSide>),
    #[cfg(feature = "local")]
    Local(LocalSide),
    /// No tool is allowed, or the capability's function returned no server.
    NoTools,
    /// The capability is optional, and its credentials could not be had for this reason.
    Unavailable(String),
}

impl Side {
    pub async fn close(&self) {
        #[cfg(feature = "local")]
        if let Self::Local(local) = self {
            local.close().await;
        }
    }
}

impl<D: Send + Sync + 'static> Mcp<D> {
    /// Asks for the run's credentials and chooses the side. It connects to nothing.
    pub(crate) async fn for_run(
        &self,
        context: &RunContext<D>,
        abilities: Abilities,
    ) -> Result<RunServer, Error> {
        let settings = &self.settings;
        let returned = self.native_function.as_ref().and_then(|function| function(context));
        let (mut id_and_filter, mut secrets) =
            (settings.id_and_filter.clone(), settings.secrets().clone());
        if let Some(tool) = &returned {
            id_and_filter.narrow(&tool.id_and_filter.filter);
            tool.add_secrets_to(Arc::<Scrubber>::make_mut(&mut secrets));
        }
        let view = View {
            id: settings.name(),
            prefix: settings.prefix(),
            filter: id_and_filter.filter,
            abilities,
        };
        let credentials = match self.run_credentials(context, secrets.clone()).await {
            Err(error) if settings.is_optional => {
                let credentials = RunCredentials::new(Default::default(), None, secrets).into();
                let side = Side::Unavailable(error_chain(&error));
                return Ok(RunServer { side, view, credentials });
            }
            credentials => Arc::new(credentials?),
        };
        let tool = settings.native_tool().or(returned.as_ref());
        let side = if view.filter.allowed.as_ref().is_some_and(|names| names.is_empty()) {
            Side::NoTools
        } else if let Some(native) = self.native_side(tool, &view, &credentials)? {
            Side::Native(native.into())
        } else {
            self.local_side(context, &credentials).await
        };
        Ok(RunServer { side, view, credentials })
    }

    /// `None` if the run is to use the local side, if any.
    fn native_side(
        &self,
        tool: Option<&McpServerTool>,
        view: &View,
        credentials: &Arc<RunCredentials>,
    ) -> Result<Option<NativeSide>, ConfigError> {
        if tool.is_none() && !matches!(self.settings.native, Native::SharedUrl) {
            return Ok(None);
        }
        let server = self.native_server(tool, &view.filter)?;
        let credentials = self.shares_credentials().then(|| credentials.clone());
        let side = NativeSide { server, credentials };
        match self.check_native(&side.server(), view.abilities) {
            Ok(()) => Ok(Some(side)),
            Err(error) if matches!(self.settings.local, Local::Off) => Err(error),
            Err(error) => {
                if let ConfigError::NativeUnsupported { id, reason } = error {
                    tracing::debug!(capability = id, reason, "using the local side");
                }
                Ok(None)
            }
        }
    }

    #[cfg(feature = "local")]
    async fn local_side(&self, context: &RunContext<D>, credentials: &Arc<RunCredentials>) -> Side {
        let Local::Toolset(toolset) = &self.settings.local else { return Side::NoTools };
        let may_share = !self.has_credentials() && !self.signs_in() && toolset.is_open().await;
        let toolset = match may_share {
            true => toolset.clone(),
            false => toolset.for_run(self.settings.id_and_filter.name(), credentials.clone()),
        };
        let result_hook = self.result_hook.clone().map(|hook| -> ResultHook {
            let context = context.clone();
            Box::new(move |call, result| hook(&context, (call, result)))
        });
        Side::Local(LocalSide {
            settings: self.settings.clone(),
            changes_seen: toolset.tool_changes().into(),
            toolset,
            credentials: credentials.clone(),
            result_hook,
        })
    }

    #[cfg(not(feature = "local"))]
    async fn local_side(&self, _: &RunContext<D>, _: &Arc<RunCredentials>) -> Side {
        Side::NoTools
    }
}
