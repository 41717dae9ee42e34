use std::{fmt, sync::Arc};

use mcp_core::{BearerToken, Headers, HttpTransport, HttpUrl, Secret, ServerEntry};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;

use crate::{
    ApiKeys, ApplyRequest, AuditLog, AuditQuery, ClientBuilder, Error, Groups, McpServers,
    Organization, Plan, ProjectDump, Projects, Result, builder::Limits,
};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A registry and a key. Clones are cheap and share their connections.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub http: reqwest::Client,
    pub base: HttpUrl,
    pub key: BearerToken,
    /// The header that names the project, if one was chosen.
    pub project: Headers,
    pub limits: Limits,
}

impl Client {
    /// A client of the registry at `base_url`, such as `http://127.0.0.1:7300`.
    pub fn new(base_url: impl AsRef<str>, api_key: impl Into<Secret>) -> Result<Self> {
        Self::builder().base_url(base_url).api_key(api_key).build()
    }

    /// A client from `MCP_REGISTRY_URL` and `MCP_REGISTRY_API_KEY`, or from the saved login.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// A client with other settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Whether the registry's address is one of this machine's loopback addresses.
    pub fn is_local(&self) -> bool {
        self.0.base.is_loopback()
    }

    /// The servers of the key's project.
    pub fn mcp_servers(&self) -> McpServers {
        McpServers(self.clone())
    }

    /// The groups of the key's project.
    pub fn groups(&self) -> Groups {
        Groups(self.clone())
    }

    /// One page of the audit log. An editor sees the events about servers, and an operator all.
    pub async fn audit(&self, query: AuditQuery) -> Result<AuditLog> {
        self.request(Method::GET, &["audit"])?.query(&query).send().await
    }

    /// The project's servers and groups as TOML, with variables in place of secrets.
    pub async fn dump(&self) -> Result<ProjectDump> {
        self.request(Method::GET, &["dump"])?.send().await
    }

    /// Makes the project match such a file, all or nothing.
    pub async fn apply(&self, request: &ApplyRequest) -> Result<Plan> {
        self.request(Method::POST, &["apply"])?.json(request).send().await
    }

    /// The projects. These need an operator key.
    pub fn projects(&self) -> Projects {
        Projects(self.clone())
    }

    /// The keys of a project. These need an operator key.
    pub fn api_keys(&self, project_id: impl Into<String>) -> ApiKeys {
        ApiKeys { client: self.clone(), project_id: project_id.into() }
    }

    /// The owner of all projects.
    pub async fn organization(&self) -> Result<Organization> {
        self.request(Method::GET, &["organization"])?.send().await
    }

    /// The gateway to every server of the project, with tools named `<server>_<tool>`.
    ///
    /// The entry holds this client's key and is `local_only`, so it never goes to a model provider.
    pub fn gateway(&self) -> ServerEntry {
        self.entry("registry", self.url(&["mcp"]).expect("the path is a constant"))
    }

    /// Like [`Self::gateway`], but to one server, whose tools keep their own names.
    pub fn gateway_for(&self, name_or_id: &str) -> Result<ServerEntry> {
        Ok(self.entry(name_or_id, self.url(&["mcp", name_or_id])?))
    }

    fn entry(&self, name: &str, url: HttpUrl) -> ServerEntry {
        let mut transport = HttpTransport::new(url)
            .header("Authorization", format!("Bearer {}", self.0.key.expose()))
            .expect("a bearer token is printable ASCII");
        transport.headers.extend(&self.0.project);
        let mut entry = ServerEntry::new(name, transport);
        entry.local_only = true;
        entry.is_gateway = true;
        entry
    }

    /// The base URL and then `segments`, each of which stays one segment whatever it holds.
    pub(crate) fn url(&self, segments: &[&str]) -> Result<HttpUrl> {
        let mut url = self.0.base.expose().to_owned();
        for segment in segments {
            // URL parsers resolve dots even when they are escaped, which would name another route.
            if matches!(*segment, "" | "." | "..") {
                return Err(Error::Invalid(format!("{segment:?} cannot stand for an id in a URL")));
            }
            url.push('/');
            url.extend(utf8_percent_encode(segment, SEGMENT));
        }
        url.parse().map_err(|why| Error::Invalid(format!("the request's URL is {why}")))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.base.origin()).finish()
    }
}
