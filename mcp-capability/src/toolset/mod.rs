//! One MCP server, used directly.

mod cache;
mod handlers;
mod session;
mod source;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

pub use handlers::{LogMessage, Progress};
use mcp_core::{
    HttpTransport, Json, Tool, ToolFilter, ToolResult, Transport,
    connect::{Catalog, Connector, Request, ServerInfo, Target, ToolList},
};

use self::{handlers::Handlers, session::State};
use crate::{ConfigError, Error, mcp::id_from_host};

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
    id: Option<String>,
    connector: Option<Connector>,
    connect_timeout: Option<Duration>,
    call_timeout: Option<Duration>,
    filter: ToolFilter,
    cache_for: Duration,
    handlers: Handlers,
    /// The last that any run was sent. Another gets it only if the server sends it the same text.
    last_list: Arc<parking_lot::Mutex<Arc<ToolList>>>,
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
            target,
            id: None,
            connector: None,
            connect_timeout: None,
            call_timeout: None,
            filter: ToolFilter::default(),
            cache_for: Duration::from_secs(300),
            handlers: Handlers::default(),
            last_list: Arc::default(),
        };
        Self { config: Arc::new(config), state: Arc::default() }
    }

    fn edit(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.config));
        Self { config: self.config, state: Arc::default() }
    }

    /// What errors and spans call the server, in place of its host or command.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.edit(|config| config.id = Some(id.into()))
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
        let list = self.tool_list().await?;
        Ok(list.tools.iter().filter(|tool| self.filter().admits(tool.name())).cloned().collect())
    }

    /// Calls a tool. One that fails gives `Ok`, with [`ToolResult::is_error`] set.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Into<Json>,
    ) -> Result<ToolResult, Error> {
        let list = self.tool_list().await?;
        match list.tools.iter().find(|tool| tool.name() == name && self.filter().admits(name)) {
            Some(tool) => self.call(tool, arguments.into()).await,
            None => Err(Error::UnknownTool { id: self.name(), tool: name.into() }),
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
        self.request(Request::new("resources/read").param("uri", Json::of(uri))).await
    }

    /// The server's prompts, as it describes them.
    pub async fn prompts(&self) -> Result<Vec<Json>, Error> {
        self.catalog(Catalog::Prompts).await
    }

    /// The result of `prompts/get`, with its `messages`.
    pub async fn get_prompt(&self, name: &str, arguments: &[(&str, &str)]) -> Result<Json, Error> {
        let arguments: BTreeMap<_, _> = arguments.iter().copied().collect();
        let request = Request::new("prompts/get").param("name", Json::of(name));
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

    pub(crate) async fn tool_list(&self) -> Result<Arc<ToolList>, Error> {
        let session = self.listening_session().await?;
        let fetch = async {
            let earlier = self.config.last_list.lock().clone();
            let list = Arc::new(session.list_tools_again(&earlier).await?);
            *self.config.last_list.lock() = list.clone();
            Ok(list)
        };
        let list = self.state.lists.tools.get(self.max_age(), fetch).await;
        list.map_err(|error| self.failed(error))
    }

    async fn catalog(&self, catalog: Catalog) -> Result<Vec<Json>, Error> {
        let session = self.listening_session().await?;
        let list =
            self.state.lists.catalog(catalog).get(self.max_age(), session.list(catalog)).await;
        list.map_err(|error| self.failed(error))
    }

    /// How often the server has said that its tools changed.
    pub(crate) fn tool_changes(&self) -> u64 {
        self.state.lists.tools.changes()
    }

    pub(crate) fn check(&self) -> Result<&Target, ConfigError> {
        self.config.target.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn filter(&self) -> &ToolFilter {
        &self.config.filter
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

    pub(crate) fn resolved_id(&self) -> Option<String> {
        self.config.id.clone().or_else(|| self.http().map(|http| id_from_host(&http.url)))
    }

    pub(crate) fn name(&self) -> String {
        let label = || self.transport().map_or("in-process", Transport::label).to_owned();
        self.resolved_id().unwrap_or_else(label)
    }
}

impl fmt::Debug for McpToolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpToolset").field("id", &self.name()).finish_non_exhaustive()
    }
}
