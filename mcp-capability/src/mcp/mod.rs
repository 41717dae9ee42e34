//! The capability: one MCP server, on the provider's side, the application's, or either.

mod credentials;
#[cfg(feature = "local")]
mod entry;
mod hook;
#[cfg(feature = "local")]
mod local;
mod native;
mod resolve;
mod settings;
mod side;
#[cfg(feature = "sign-in")]
mod sign_in;

use std::{fmt, sync::Arc, time::Duration};

use mcp_core::{HttpTransport, ToolFilter};
pub use native::McpServerTool;
pub(crate) use native::NativeSide;
#[cfg(feature = "local")]
pub use resolve::LocalTools;
pub use resolve::{NativeTools, Resolved};
use settings::{Local, Native, Prefix, Settings};
pub(crate) use side::{RunServer, Side};

use crate::{
    ConfigError, McpCall, RunContext, approval::Guard, context::Callback,
    id_and_filter::IdAndFilter,
};

type NativeFunction<D> = Arc<dyn Fn(&RunContext<D>) -> Option<McpServerTool> + Send + Sync>;

/// Gives an agent the tools of one MCP server.
///
/// On the *local* side the application is the MCP client and the model gets function tools. On the
/// *native* side the model provider connects to the server. The side is chosen at the start of each
/// run, before anything connects.
///
/// ```
/// use mcp_capability::{Mcp, McpServerTool};
///
/// let url = "https://mcp.example.com/api";
/// let capabilities: [Mcp; 3] = [
///     Mcp::url(url).tool_prefix("docs"),              // local
///     Mcp::url(url).prefer_native(),                  // native where the provider can, else local
///     Mcp::native(McpServerTool::new("docs", url)),   // native only
/// ];
/// ```
///
/// `D` is the type of the run's dependencies, and is inferred from the agent. A wrong setting is
/// reported when the agent is built.
#[must_use]
pub struct Mcp<D = ()> {
    settings: Arc<Settings>,
    token_function: Option<Callback<D, (), Option<String>>>,
    headers_function: Option<Callback<D, (), mcp_core::Headers>>,
    #[cfg(feature = "sign-in")]
    sign_in: Option<Arc<sign_in::SignInSource<D>>>,
    native_function: Option<NativeFunction<D>>,
    pub(crate) guard: Guard<D>,
    result_hook: Option<Callback<D, (McpCall, mcp_core::ToolResult), mcp_core::ToolResult>>,
}

impl<D> Mcp<D> {
    fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            token_function: None,
            headers_function: None,
            #[cfg(feature = "sign-in")]
            sign_in: None,
            native_function: None,
            guard: Guard::default(),
            result_hook: None,
        }
    }

    fn edit(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        let settings = Arc::make_mut(&mut self.settings);
        settings.secrets.take();
        change(settings);
        self
    }

    /// The server at `url`, run locally. Its id is the URL's host name.
    pub fn url(url: impl AsRef<str>) -> Self {
        Self::new(Settings::default()).edit(|settings| {
            let url = settings.accept(url.as_ref().parse(), "the server's URL");
            settings.id_and_filter = url.as_ref().map(IdAndFilter::of_url).unwrap_or_default();
            settings.shared_url = url.map(HttpTransport::new);
            settings.local = Local::at(settings.shared_url.clone());
        })
    }

    /// A server that only the provider connects to, unless you add a
    /// [`local_fallback`](Self::local_fallback). It needs no MCP client.
    pub fn native(tool: McpServerTool) -> Self {
        let id_and_filter = tool.id_and_filter.clone();
        Self::new(Settings { id_and_filter, native: Native::Tool(tool), ..Settings::default() })
    }

    /// Like [`native`](Self::native), with the server chosen at the start of each run. On `None`
    /// the run uses the local fallback, or goes without these tools if there is none.
    pub fn native_with(
        function: impl Fn(&RunContext<D>) -> Option<McpServerTool> + Send + Sync + 'static,
    ) -> Self {
        let settings = Settings { native: Native::Function, ..Settings::default() };
        Self { native_function: Some(Arc::new(function)), ..Self::new(settings) }
    }

    /// Lets the provider connect to the URL if it can honour every setting, and else runs locally.
    ///
    /// The provider then gets the URL, token and headers, and must be able to reach the server.
    pub fn prefer_native(self) -> Self {
        self.edit(|settings| {
            let must_stay_local = settings.is_from_entry && settings.shared_url.is_none();
            if matches!(settings.native, Native::Off) && !must_stay_local {
                settings.native = Native::SharedUrl;
            }
        })
    }

    /// Like [`prefer_native`](Self::prefer_native), but fails rather than run locally.
    pub fn native_only(self) -> Self {
        self.edit(|settings| {
            settings.local = Local::Off;
            if matches!(settings.native, Native::Off) {
                settings.native = Native::SharedUrl;
            }
        })
    }

    /// Names the capability in errors, spans and durable steps, and labels a native server.
    /// It must be unique within an agent.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.edit(|settings| settings.id_and_filter.set_id(id.into()))
    }

    /// Says what the server is for: to the provider, and in the list of deferred capabilities.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.edit(|settings| settings.description = Some(description.into()))
    }

    /// Shows the model each local tool as `PREFIX_NAME`. Providers name native tools themselves.
    pub fn tool_prefix(self, prefix: impl Into<String>) -> Self {
        self.edit(|settings| settings.prefix = Some(Prefix::Text(prefix.into())))
    }

    /// Takes the [`tool_prefix`](Self::tool_prefix) from the [`id`](Self::id), which must be set.
    pub fn tool_prefix_from_id(self) -> Self {
        self.edit(|settings| settings.prefix = Some(Prefix::FromId))
    }

    /// Offers only these tools, by the server's own names, on either side. An empty list offers none.
    /// A second list narrows the first.
    pub fn allowed_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit(|settings| settings.id_and_filter.narrow(&ToolFilter::only(names)))
    }

    /// Hides the tools, and connects to nothing, until the model calls `load_capability` with this
    /// capability's id. The model chooses by the [`description`](Self::description).
    pub fn defer_loading(self) -> Self {
        self.edit(|settings| settings.is_deferred = true)
    }

    /// Lets a run go on, with a warning, if the server or its credentials cannot be had.
    pub fn optional(self) -> Self {
        self.edit(|settings| settings.is_optional = true)
    }

    /// Keeps the server's own instructions out of the system prompt.
    pub fn without_instructions(self) -> Self {
        self.edit(|settings| settings.omits_instructions = true)
    }

    /// The most text that one result puts before the model. The cut is marked. Default: 100,000.
    ///
    /// No provider can do this for a native server, so setting it keeps the capability local.
    pub fn max_result_bytes(self, bytes: usize) -> Self {
        self.edit(|settings| settings.result_limits.get_or_insert_default().text_bytes = bytes)
    }

    /// Like [`max_result_bytes`](Self::max_result_bytes), for the base64 of one result's images and
    /// documents. One that does not fit is described instead. Default: 5 MiB.
    pub fn max_media_bytes(self, bytes: usize) -> Self {
        self.edit(|settings| settings.result_limits.get_or_insert_default().media_bytes = bytes)
    }

    /// Reuses a local tool list for this long in later runs with the same credentials. Such a run
    /// connects at its first tool call, or not at all.
    pub fn cache_tools_for(self, duration: Duration) -> Self {
        self.edit(|settings| settings.cache_tools_for = duration)
    }

    /// The id: the one that was set, else the native tool's, else the host name. A server with no
    /// URL has none.
    pub fn resolved_id(&self) -> Option<String> {
        self.settings.id_and_filter.id().map(str::to_owned)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    fn signs_in(&self) -> bool {
        std::cfg_select! {
            feature = "sign-in" => self.sign_in.is_some(),
            _ => false,
        }
    }

    /// Whether it has a token or headers, beyond those of its transport.
    pub(crate) fn has_credentials(&self) -> bool {
        self.token_function.is_some()
            || self.headers_function.is_some()
            || !self.settings.credentials.is_empty()
    }

    /// Everything that can be known to be wrong before a run.
    pub(crate) fn check(&self, abilities: crate::Abilities) -> Result<(), ConfigError> {
        let settings = &self.settings;
        let has_token = self.token_function.is_some() || settings.credentials.token.is_some();
        settings.check(self.has_credentials(), has_token)?;
        #[cfg(feature = "sign-in")]
        self.sign_in.iter().try_for_each(|source| source.check(settings))?;
        let is_always_native =
            matches!(settings.local, Local::Off) && !matches!(settings.native, Native::Function);
        if is_always_native {
            let mut server =
                self.native_server(settings.native_tool(), &settings.id_and_filter.filter)?;
            server.authorize(&settings.credentials);
            self.check_native(&server, abilities)?;
        }
        Ok(())
    }
}

impl<D> Clone for Mcp<D> {
    fn clone(&self) -> Self {
        Self {
            settings: self.settings.clone(),
            token_function: self.token_function.clone(),
            headers_function: self.headers_function.clone(),
            #[cfg(feature = "sign-in")]
            sign_in: self.sign_in.clone(),
            native_function: self.native_function.clone(),
            guard: self.guard.clone(),
            result_hook: self.result_hook.clone(),
        }
    }
}

impl<D> fmt::Debug for Mcp<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mcp").field("id", &self.settings.name()).finish_non_exhaustive()
    }
}
