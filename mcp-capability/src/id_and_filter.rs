//! What a server is called, and which of its tools may be used.

use mcp_core::{HttpUrl, ToolFilter};

/// The id and the tool filter of a toolset, a native server or a capability.
#[derive(Debug, Clone, Default)]
pub(crate) struct IdAndFilter {
    id: Id,
    pub filter: ToolFilter,
}

#[derive(Debug, Clone, Default)]
enum Id {
    #[default]
    None,
    /// Good enough for an error message, but two servers may share it.
    #[cfg(feature = "local")]
    Label(String),
    Host(String),
    Chosen(String),
}

impl IdAndFilter {
    /// Takes the host name alone, since any other part of a URL can hold a credential.
    pub fn of_url(url: &HttpUrl) -> Self {
        let host = url.host().trim_matches(['[', ']']).replace(':', "-");
        Self { id: Id::Host(host), ..Self::default() }
    }

    #[cfg(feature = "local")]
    pub fn of_transport(transport: Option<&mcp_core::Transport>) -> Self {
        match transport {
            Some(mcp_core::Transport::Http(http)) => Self::of_url(&http.url),
            other => {
                let label = other.map_or("in-process", mcp_core::Transport::label);
                Self { id: Id::Label(label.into()), ..Self::default() }
            }
        }
    }

    pub fn set_id(&mut self, id: String) {
        self.id = Id::Chosen(id);
    }

    /// The id, if the application chose it.
    pub fn chosen_id(&self) -> Option<&str> {
        if let Id::Chosen(id) = &self.id { Some(id) } else { None }
    }

    pub fn id(&self) -> Option<&str> {
        if let Id::Chosen(id) | Id::Host(id) = &self.id { Some(id) } else { None }
    }

    /// What errors call the server, even if it has no id.
    pub fn name(&self) -> &str {
        match &self.id {
            Id::None => "mcp",
            #[cfg(feature = "local")]
            Id::Label(name) => name,
            Id::Host(name) | Id::Chosen(name) => name,
        }
    }

    /// Applies the filter of `other` too, and takes its id if this has none.
    #[cfg(feature = "local")]
    pub fn merge(&mut self, other: &Self) {
        self.narrow(&other.filter);
        if self.id().is_none() {
            self.id = other.id.clone();
        }
    }

    /// Keeps only the tools that `other` admits too.
    pub fn narrow(&mut self, other: &ToolFilter) {
        let ToolFilter { allowed, denied } = &mut self.filter;
        denied.extend(other.denied.iter().cloned());
        *allowed = match (allowed.take(), &other.allowed) {
            (Some(ours), Some(theirs)) => Some(&ours & theirs),
            (ours, theirs) => ours.or_else(|| theirs.clone()),
        };
        if let Some(allowed) = allowed {
            allowed.retain(|name| !denied.contains(name));
        }
    }
}
