use std::time::Duration;

use mcp_core::{HttpTransport, HttpUrl, InvalidValue, ToolFilter};

use super::{McpServerTool, credentials::Credentials};
use crate::{ConfigError, tool::ResultLimits};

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
    pub(super) explicit_id: Option<String>,
    pub(super) description: Option<String>,
    pub(super) prefix: Option<Prefix>,
    pub(super) filter: ToolFilter,
    /// What a config file or the registry allows, which `filter` cannot widen.
    pub(super) entry_filter: ToolFilter,
    pub(super) credentials: Credentials,
    pub is_deferred: bool,
    pub is_optional: bool,
    pub(super) omits_instructions: bool,
    pub(super) result_limits: Option<ResultLimits>,
    pub(super) cache_tools_for: Option<Duration>,
    #[cfg(feature = "local")]
    pub(super) offers: std::sync::Arc<super::offer::Offers>,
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

    fn chosen_id(&self) -> Option<&str> {
        match (&self.explicit_id, &self.native) {
            (Some(id), _) => Some(id),
            (None, Native::Tool(tool)) => Some(&tool.id),
            (None, _) => None,
        }
    }

    pub fn id(&self) -> Option<String> {
        let id = self.chosen_id().map(str::to_owned);
        let id = id.or_else(|| self.shared_url.as_ref().map(|http| id_from_host(&http.url)));
        #[cfg(feature = "local")]
        if let (None, Local::Toolset(toolset)) = (&id, &self.local) {
            return toolset.resolved_id();
        }
        id
    }

    /// What errors call the capability, even if it has no id.
    pub fn name(&self) -> String {
        self.id().unwrap_or_else(|| match &self.local {
            #[cfg(feature = "local")]
            Local::Toolset(toolset) => toolset.name(),
            _ => "mcp".into(),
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
        if self.chosen_id().is_some_and(|id| id.trim().is_empty()) {
            return Err(ConfigError::Empty("a capability's id"));
        }
        match &self.prefix {
            Some(Prefix::Text(text)) if text.is_empty() => {
                return Err(ConfigError::Empty("`tool_prefix`"));
            }
            Some(Prefix::FromId) if self.explicit_id.is_none() => {
                return Err(self.needs_id("`tool_prefix_from_id`"));
            }
            _ => {}
        }
        if self.is_deferred && self.chosen_id().is_none() {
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
        let has_token_twice = match &self.local {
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
        if has_credentials && has_token && has_token_twice {
            return Err(ConfigError::CredentialsTwice { id: self.name() });
        }
        Ok(())
    }

    /// The tools that every list admits, whichever side it was set on.
    pub(super) fn combined_filter(&self, native: Option<&McpServerTool>) -> ToolFilter {
        let mut filter = self.filter.clone();
        narrow(&mut filter, &self.entry_filter);
        if let Some(tool) = native {
            narrow(&mut filter, &tool.filter);
        }
        if let Some(allowed) = &mut filter.allowed {
            allowed.retain(|name| !filter.denied.contains(name));
        }
        filter
    }
}

/// Leaves `filter` with the tools that `other` admits too.
pub(super) fn narrow(filter: &mut ToolFilter, other: &ToolFilter) {
    filter.denied.extend(other.denied.iter().cloned());
    filter.allowed = match (filter.allowed.take(), &other.allowed) {
        (Some(ours), Some(theirs)) => Some(&ours & theirs),
        (ours, theirs) => ours.or_else(|| theirs.clone()),
    };
}

/// The host name alone, since any other part of a URL can hold a credential.
pub(crate) fn id_from_host(url: &HttpUrl) -> String {
    url.host().trim_matches(['[', ']']).replace(':', "-")
}
