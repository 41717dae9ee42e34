use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_core::{HttpTransport, InvalidValue, names, secrets::Scrubber};

use super::McpServerTool;
use crate::{
    ConfigError,
    credentials::Credentials,
    id_and_filter::IdAndFilter,
    tool::{Listing, ResultLimits},
};

/// The settings of a capability that do not depend on the run.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// The first value that a setter could not accept.
    pub(super) fault: Option<ConfigError>,
    /// The address that either side may use.
    pub(super) shared_url: Option<HttpTransport>,
    pub(super) native: Native,
    pub(super) local: Local,
    pub(super) is_from_entry: bool,
    pub id_and_filter: IdAndFilter,
    pub(super) description: Option<String>,
    pub(super) prefix: Option<Prefix>,
    pub(super) credentials: Credentials,
    pub is_deferred: bool,
    pub is_optional: bool,
    pub(super) omits_instructions: bool,
    pub(super) result_limits: Option<ResultLimits>,
    pub(super) cache_tools_for: Duration,
    pub(super) secrets: OnceLock<Arc<Scrubber>>,
}

#[derive(Clone, Default)]
pub(super) enum Native {
    #[default]
    Off,
    SharedUrl,
    Tool(McpServerTool),
    Function,
}

#[derive(Clone, Default)]
pub(super) enum Local {
    #[default]
    Off,
    #[cfg(feature = "local")]
    Toolset(crate::McpToolset),
    #[cfg(not(feature = "local"))]
    NotCompiled,
}

impl Local {
    pub fn at(url: Option<HttpTransport>) -> Self {
        match url {
            None => Self::Off,
            #[cfg(feature = "local")]
            Some(url) => Self::Toolset(url.into()),
            #[cfg(not(feature = "local"))]
            Some(_) => Self::NotCompiled,
        }
    }
}

#[derive(Clone)]
pub(super) enum Prefix {
    Text(String),
    FromId,
}

impl Settings {
    /// The value, or `None` with the fault kept for [`check`](Self::check).
    pub(super) fn accept<T>(
        &mut self,
        value: Result<T, InvalidValue>,
        setting: &'static str,
    ) -> Option<T> {
        value
            .map_err(|cause| self.fault.get_or_insert(ConfigError::Invalid { setting, cause }))
            .ok()
    }

    /// What errors call the capability, even if it has no id.
    pub fn name(&self) -> String {
        self.id_and_filter.name().into()
    }

    /// What goes before each tool's name.
    pub(super) fn prefix(&self) -> String {
        match &self.prefix {
            None => String::new(),
            Some(Prefix::Text(text)) => format!("{text}_"),
            Some(Prefix::FromId) => format!("{}_", names::prefix_from(self.id_and_filter.name())),
        }
    }

    /// The server's instructions, if they are to join the system prompt.
    pub fn instructions_in<'a>(&self, listing: &'a Listing) -> Option<&'a str> {
        listing
            .instructions
            .as_deref()
            .filter(|it| !self.omits_instructions && !it.trim().is_empty())
    }

    pub(super) fn native_tool(&self) -> Option<&McpServerTool> {
        if let Native::Tool(tool) = &self.native { Some(tool) } else { None }
    }

    pub(super) fn is_gateway(&self) -> bool {
        match &self.local {
            #[cfg(feature = "local")]
            Local::Toolset(toolset) => toolset.is_gateway(),
            _ => false,
        }
    }

    /// Knows the secrets in these settings.
    pub(super) fn secrets(&self) -> &Arc<Scrubber> {
        self.secrets.get_or_init(|| {
            let mut scrubber = Scrubber::default();
            self.credentials.add_secrets_to(&mut scrubber);
            self.native_tool().iter().for_each(|tool| tool.add_secrets_to(&mut scrubber));
            if let Some(http) = &self.shared_url {
                scrubber.add_transport(&http.clone().into());
            }
            #[cfg(feature = "local")]
            if let Local::Toolset(toolset) = &self.local {
                toolset.transport().iter().for_each(|it| scrubber.add_transport(it));
            }
            scrubber.into()
        })
    }

    pub fn catalogue_description(&self) -> Option<&str> {
        match (&self.description, &self.native) {
            (None, Native::Tool(tool)) => tool.description.as_deref(),
            (description, _) => description.as_deref(),
        }
    }

    pub fn needs_id(&self, setting: &'static str) -> ConfigError {
        ConfigError::NeedsId { id: self.name(), setting }
    }

    pub(super) fn check(&self, has_credentials: bool, has_token: bool) -> Result<(), ConfigError> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if self.id_and_filter.chosen_id().is_some_and(|id| id.trim().is_empty()) {
            return Err(ConfigError::Empty("a capability's id"));
        }
        match &self.prefix {
            Some(Prefix::Text(text)) if text.is_empty() => {
                return Err(ConfigError::Empty("`tool_prefix`"));
            }
            Some(Prefix::FromId) if self.id_and_filter.chosen_id().is_none() => {
                return Err(self.needs_id("`tool_prefix_from_id`"));
            }
            _ => {}
        }
        if self.is_deferred && self.id_and_filter.chosen_id().is_none() {
            return Err(self.needs_id("`defer_loading`"));
        }
        let native_has_own_token = match &self.native {
            Native::SharedUrl if self.shared_url.is_none() => {
                return Err(ConfigError::NoNativeUrl { id: self.name() });
            }
            Native::Tool(tool) => tool.checked()?.credentials.token.is_some(),
            Native::Function => true,
            Native::SharedUrl | Native::Off => false,
        };
        let has_other_token = match &self.local {
            Local::Off => native_has_own_token,
            #[cfg(not(feature = "local"))]
            Local::NotCompiled => return Err(ConfigError::NoLocalFeature { id: self.name() }),
            #[cfg(feature = "local")]
            Local::Toolset(toolset) => {
                toolset.check()?;
                if has_credentials && toolset.http().is_none() {
                    return Err(ConfigError::CredentialsNeedUrl { id: self.name() });
                }
                toolset.http().is_some_and(|http| http.client_credentials.is_some())
            }
        };
        if has_credentials && has_token && has_other_token {
            return Err(ConfigError::CredentialsTwice { id: self.name() });
        }
        Ok(())
    }
}
