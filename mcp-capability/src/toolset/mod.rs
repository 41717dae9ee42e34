//! One MCP server, used directly.

mod cache;
mod handlers;
mod session;
mod source;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

pub use handlers::{LogMessage, Progress};
use mcp_core::{
    HttpTransport, Json, Tool, ToolResult, Transport,
    connect::{Catalog, Connector, Request, ServerInfo, Target},
    protocol::method,
};

use self::{
    cache::{ListedFor, Lists},
    handlers::Handlers,
    session::State,
};
use crate::{ConfigError, Error, id_and_filter::IdAndFilter, tool::Listing};

/// A connection to one MCP server: its tools, resources and prompts, and the questions it may ask.
///
/// It connects at [`connect`](Self::connect) or at first use, reconnects after a loss, and stays
/// open until [`close`](Self::close) or until its last clone is dropped.
///
/// ```
/// use mcp_capability::McpToolset;
/// use serde_json::json;
///
/// # #[tokio::main] async fn main() -> Result<(), mcp_capability::BoxError> {
/// # let server = mcp_testkit::FakeServer::new().tool(mcp_testkit::FakeTool::add("add"));
/// # let url = server.url();
/// let toolset = McpToolset::new(url);
/// let sum = toolset.call_tool("add", json!({"a": 7, "b": 5})).await?;
/// assert_eq!(sum.joined_text(), "12");
/// toolset.close().await;
/// # Ok(()) }
/// ```
///
/// Given to [`Mcp::local`](crate::Mcp::local), an open toolset lends its session to every run of a
/// capability that has no credentials of its own. Otherwise each run opens one with these settings.
/// Each setter returns a new toolset, which is not yet open.
#[derive(Clone)]
#[must_use]
pub struct McpToolset {
    config: Arc<Config>,
    state: Arc<State>,
}

#[derive(Clone)]
struct Config {
    target: Result<Target, ConfigError>,
    id_and_filter: IdAndFilter,
    /// Whether the server is a registry's gateway, whose `Authorization` header is the registry's key.
    is_gateway: bool,
    connector: Option<Connector>,
    connect_timeout: Option<Duration>,
    call_timeout: Option<Duration>,
    cache_for: Duration,
    handlers: Handlers,
    lists: Arc<Lists>,
}

impl McpToolset {
    /// A toolset for any of these:
    ///
    /// | Server | Given as |
    /// |---|---|
    /// | A URL | `&str`, `String`, or [`HttpTransport`] for headers and client credentials |
    /// | A command | [`StdioTransport`](crate::StdioTransport) |
    /// | A Python or JavaScript file | `&Path` or `PathBuf` |
    /// | An entry of a config file or the registry | [`ServerEntry`](crate::ServerEntry) |
    /// | An rmcp transport, running client or in-process server; a byte stream | [`Target`] |
    pub fn new(server: impl Into<Self>) -> Self {
        server.into()
    }

    fn of(target: Result<Target, ConfigError>) -> Self {
        let config = Config {
            id_and_filter: IdAndFilter::of_transport(
                target.as_ref().ok().and_then(Target::transport),
            ),
            target,
            is_gateway: false,
            connector: None,
            connect_timeout: None,
            call_timeout: None,
            cache_for: Duration::from_secs(300),
            handlers: Handlers::default(),
            lists: Arc::default(),
        };
        Self { config: Arc::new(config), state: Arc::default() }
    }

    fn edit(mut self, change: impl FnOnce(&mut Config)) -> Self {
        let config = Arc::make_mut(&mut self.config);
        config.lists = Arc::default();
        change(config);
        Self { config: self.config, state: Arc::default() }
    }

    /// What errors and spans call the server, in place of its host or command.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.edit(|config| config.id_and_filter.set_id(id.into()))
    }

    /// Connects through `connector`, for its size limits, proxy and environment settings.
    pub fn connector(self, connector: Connector) -> Self {
        self.edit(|config| config.connector = Some(connector))
    }

    /// The deadline for connecting, and for one listing. Default: 20 seconds.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.edit(|config| config.connect_timeout = Some(timeout))
    }

    /// The deadline for one call. Default: 300 seconds.
    pub fn call_timeout(self, timeout: Duration) -> Self {
        self.edit(|config| config.call_timeout = Some(timeout))
    }

    /// The longest that a list of tools, resources or prompts is reused. A change notice, a lost
    /// connection or closing drops it sooner. Default: 5 minutes; zero turns the cache off.
    pub fn cache_for(self, duration: Duration) -> Self {
        self.edit(|config| config.cache_for = duration)
    }

    /// Connects, unless it is open already.
    pub async fn connect(&self) -> Result<(), Error> {
        self.session().await.map(drop)
    }

    /// Ends the session for every clone, and returns once its child process is gone.
    pub async fn close(&self) {
        self.state.close().await;
    }

    /// The server's name, version, capabilities and instructions.
    pub async fn server(&self) -> Result<Arc<ServerInfo>, Error> {
        Ok(self.session().await?.server())
    }

    /// The server's usable tools, under its own names.
    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let (listing, filter) = (self.listing(Duration::ZERO).await?, &self.id_and_filter().filter);
        Ok(listing.tools.iter().filter(|tool| filter.admits(tool.name())).cloned().collect())
    }

    /// Calls a tool. One that fails gives `Ok`, with [`ToolResult::is_error`] set.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Into<Json>,
    ) -> Result<ToolResult, Error> {
        let (listing, id_and_filter) = (self.listing(Duration::ZERO).await?, self.id_and_filter());
        match listing
            .tools
            .iter()
            .find(|tool| tool.name() == name && id_and_filter.filter.admits(name))
        {
            Some(tool) => self.call(tool, arguments.into()).await,
            None => Err(Error::UnknownTool { id: id_and_filter.name().into(), tool: name.into() }),
        }
    }

    /// The server's resources, as it describes them.
    pub async fn resources(&self) -> Result<Vec<Json>, Error> {
        self.catalog(Catalog::Resources).await
    }

    /// The server's resource templates, as it describes them.
    pub async fn resource_templates(&self) -> Result<Vec<Json>, Error> {
        self.catalog(Catalog::ResourceTemplates).await
    }

    /// The result of `resources/read`, with its `contents`.
    pub async fn read_resource(&self, uri: &str) -> Result<Json, Error> {
        self.request(Request::new(method::RESOURCES_READ).param("uri", Json::of(uri))).await
    }

    /// The server's prompts, as it describes them.
    pub async fn prompts(&self) -> Result<Vec<Json>, Error> {
        self.catalog(Catalog::Prompts).await
    }

    /// The result of `prompts/get`, with its `messages`.
    pub async fn get_prompt(&self, name: &str, arguments: &[(&str, &str)]) -> Result<Json, Error> {
        let arguments: BTreeMap<_, _> = arguments.iter().copied().collect();
        let request = Request::new(method::PROMPTS_GET).param("name", Json::of(name));
        self.request(request.param("arguments", Json::of(&arguments))).await
    }

    /// Sends any other request, such as `completion/complete`.
    pub async fn request(&self, request: Request) -> Result<Json, Error> {
        self.session().await?.request(request).await.map_err(|error| self.failed(error))
    }

    pub(crate) async fn call(&self, tool: &Tool, arguments: Json) -> Result<ToolResult, Error> {
        let request = self.config.handlers.listen_to(Request::call(tool, arguments), tool);
        self.request(request).await.map(ToolResult::from)
    }

    /// The server's tools. A run takes a list up to `max_age` old, and then need not connect.
    pub(crate) async fn listing(&self, mut max_age: Duration) -> Result<Arc<Listing>, Error> {
        let run = self.state.run.as_ref();
        if run.is_none() {
            Box::pin(self.listen_for_changes()).await?;
            max_age = max_age.max(self.config.cache_for);
        }
        let lists = &self.config.lists;
        let key =
            || run.map_or(ListedFor::Application, |it| ListedFor::Runs(it.credentials.digest()));
        let fetch = async {
            let (session, list) = self.session_and_tools(&lists.latest().0).await?;
            Ok(lists.listing_of(list, &session.server()))
        };
        lists.tools.get_or_fetch(key, max_age, &self.state.changes.tools, fetch).await
    }

    async fn catalog(&self, catalog: Catalog) -> Result<Vec<Json>, Error> {
        self.listen_for_changes().await?;
        let (config, changes) = (&self.config, self.state.changes.of(catalog));
        let fetch =
            async { self.session().await?.list(catalog).await.map_err(|it| self.failed(it)) };
        config.lists.catalogs.get_or_fetch(|| catalog, config.cache_for, changes, fetch).await
    }

    /// How often the server has said that its tools changed.
    pub(crate) fn tool_changes(&self) -> u64 {
        self.state.changes.tools.load(Relaxed)
    }

    pub(crate) fn check(&self) -> Result<&Target, ConfigError> {
        self.config.target.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn id_and_filter(&self) -> &IdAndFilter {
        &self.config.id_and_filter
    }

    pub(crate) fn is_gateway(&self) -> bool {
        self.config.is_gateway
    }

    pub(crate) fn transport(&self) -> Option<&Transport> {
        self.config.target.as_ref().ok()?.transport()
    }

    pub(crate) fn http(&self) -> Option<&HttpTransport> {
        match self.transport()? {
            Transport::Http(http) => Some(http),
            Transport::Stdio(_) => None,
        }
    }
}

impl fmt::Debug for McpToolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpToolset")
            .field("id", &self.id_and_filter().name())
            .finish_non_exhaustive()
    }
}
