use std::path::PathBuf;

use super::{HeldBack, Missing};
use crate::{
    HttpUrl, ServerEntry, Transport,
    registry::{McpServerUpdate, NewMcpServer},
};

/// One entry of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name as written.
    pub name: String,
    /// The server, or why the entry cannot be used.
    pub server: Result<ServerEntry, HeldBack>,
    /// The file switches this server off.
    pub disabled: bool,
    /// The file says that its client must not go on without this server.
    pub required: bool,
    /// Settings that were left out or interpreted.
    pub notes: Vec<String>,
    /// The optional values that were not supplied.
    pub unset: Vec<Missing>,
    /// The values that were not supplied, and for which the file has a default.
    pub defaulted: Vec<Missing>,
    /// The project that it belongs to, if the file tells. A client starts its command there.
    pub project: Option<PathBuf>,
    /// The settings that only a registry acts on, such as `pinned`.
    pub(super) registry_settings: McpServerUpdate,
}

impl Entry {
    /// The server as a registry takes it, with every restriction that the file sets.
    pub fn to_new_server(&self) -> Result<NewMcpServer, HeldBack> {
        let server = self.server.as_ref().map_err(Clone::clone)?;
        let own = self.registry_settings.clone();
        let mut fields = NewMcpServer::from(server).fields().clone();
        (fields.pinned, fields.user_headers) = (own.pinned, own.user_headers);
        (fields.sharing, fields.rate, fields.sign_in) = (own.sharing, own.rate, own.sign_in);
        Ok(if self.disabled { fields.disabled(true) } else { fields }.into())
    }

    /// Whether this is an entry that [`write`](super::write()) makes for `gateway`: its URL, or a
    /// command that bridges to it. Such an entry holds a key of the registry.
    pub fn leads_to(&self, gateway: &HttpUrl) -> bool {
        let is_gateway = |url: &HttpUrl| {
            let is_local = url.is_loopback() && gateway.is_loopback();
            let (url, own) = (url.expose_url(), gateway.expose_url());
            let rest = url.path().strip_prefix(own.path());
            (url.origin() == own.origin() || is_local && url.port() == own.port())
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.server.as_ref().is_ok_and(|server| match &server.transport {
            Transport::Http(http) => is_gateway(&http.url),
            Transport::Stdio(stdio) => {
                stdio.args.iter().any(|arg| arg.expose().parse().is_ok_and(|url| is_gateway(&url)))
            }
        })
    }

    /// The notes for someone who runs the server without a registry.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let unenforced = (self.registry_settings != McpServerUpdate::new()).then_some(
            "`pinned`, `rate`, `sharing`, `signIn` and `userHeaders` apply only in a registry",
        );
        let notes = self.notes.iter().map(String::as_str).chain(unenforced);
        notes.map(|note| format!("{}: {note}", self.name))
    }
}
