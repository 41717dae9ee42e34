use std::{collections::BTreeSet, time::Duration};

use crate::Transport;

/// A named server, as a config file or the registry client yields it and the capability takes it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerEntry {
    /// The name as its author wrote it.
    pub name: String,
    /// How to reach it.
    pub transport: Transport,
    /// What it is for.
    pub description: Option<String>,
    /// Which of its tools may be used.
    pub tools: ToolFilter,
    /// Replaces [`Limits::connect_timeout`](crate::Limits::connect_timeout).
    pub connect_timeout: Option<Duration>,
    /// Replaces [`Limits::call_timeout`](crate::Limits::call_timeout).
    pub call_timeout: Option<Duration>,
    /// The URL and headers must never go to a model provider. True of a gateway and its key.
    pub local_only: bool,
    /// It is a registry's gateway. Its `Authorization` header is the registry's key, and a user's
    /// token for the server behind it goes in `X-Upstream-Authorization`.
    pub is_gateway: bool,
}

impl ServerEntry {
    /// A server with all of its tools and the default deadlines.
    pub fn new(name: impl Into<String>, transport: impl Into<Transport>) -> Self {
        Self {
            name: name.into(),
            transport: transport.into(),
            description: None,
            tools: ToolFilter::default(),
            connect_timeout: None,
            call_timeout: None,
            local_only: false,
            is_gateway: false,
        }
    }
}

/// A choice among a server's tools, by the server's own names. The default admits all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ToolFilter {
    /// If set, only these. An empty set admits nothing.
    pub allowed: Option<BTreeSet<String>>,
    /// Never these, even if allowed.
    pub denied: BTreeSet<String>,
}

impl ToolFilter {
    /// Admits these names alone.
    pub fn only(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allowed: Some(names.into_iter().map(Into::into).collect()), denied: BTreeSet::new() }
    }

    /// Whether the tool may be listed and called.
    pub fn admits(&self, name: &str) -> bool {
        !self.denied.contains(name)
            && self.allowed.as_ref().is_none_or(|names| names.contains(name))
    }

    /// Whether no tool is left out.
    pub fn admits_all(&self) -> bool {
        self.allowed.is_none() && self.denied.is_empty()
    }
}
