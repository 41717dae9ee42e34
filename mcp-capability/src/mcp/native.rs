//! The side on which the provider is the MCP client.

use mcp_core::{BearerToken, Headers, HttpUrl, Scrubber, Secret, ToolFilter, names};

use super::{
    Decision, Mcp, McpCall,
    credentials::{Credentials, RunCredentials},
    hook::Hook,
    settings::{Local, Native},
};
use crate::{Abilities, Approval, ConfigError, Error, NativeCall, Reply, ToolCall, durable::Steps};

/// A server for the provider to connect to, with its own URL and credentials.
///
/// ```
/// use mcp_capability::{Mcp, McpServerTool};
///
/// let relay = McpServerTool::new("public-mcp", "https://relay.example.com/mcp")
///     .authorization_token("relay-token");
/// let capability: Mcp = Mcp::native(relay);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct McpServerTool {
    pub(super) id: String,
    pub(super) filter: ToolFilter,
    pub(super) description: Option<String>,
    address: Result<Address, ConfigError>,
}

#[derive(Debug, Clone)]
pub(super) struct Address {
    url: HttpUrl,
    pub credentials: Credentials,
}

impl McpServerTool {
    /// The server at `url`, which the provider knows as `id`.
    pub fn new(id: impl Into<String>, url: impl AsRef<str>) -> Self {
        let url = url.as_ref().parse().map_err(ConfigError::invalid("the native server's URL"));
        let address = url.map(|url| Address { url, credentials: Credentials::default() });
        Self { id: id.into(), filter: ToolFilter::default(), description: None, address }
    }

    /// A bearer token, as `abc` or `Bearer abc`.
    pub fn authorization_token(mut self, token: impl Into<Secret>) -> Self {
        self.address = self.address.and_then(|mut address| {
            let token = BearerToken::parse(token.into().expose());
            address.credentials.token =
                Some(token.map_err(ConfigError::invalid("`authorization_token`"))?);
            Ok(address)
        });
        self
    }

    /// Adds headers for the provider to send. Anthropic cannot.
    pub fn headers(
        mut self,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<Secret>)>,
    ) -> Self {
        self.address = self.address.and_then(|mut address| {
            let headers =
                Headers::from_pairs(headers).map_err(ConfigError::invalid("`headers`"))?;
            address.credentials.headers.extend(&headers);
            Ok(address)
        });
        self
    }

    /// Offers only these tools. The list binds a local fallback too.
    pub fn allowed_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.filter = ToolFilter::only(names);
        self
    }

    /// Says what the server is for.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    pub(super) fn checked(&self) -> Result<&Address, ConfigError> {
        self.address.as_ref().map_err(Clone::clone)
    }
}

/// A server as a provider is told of it in one run. The provider can honour every field.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NativeServer {
    /// The id, as a letter followed by letters, digits, `_` and `-`.
    pub label: String,
    /// Where the server is.
    pub url: HttpUrl,
    /// The token for it.
    pub authorization_token: Option<BearerToken>,
    /// Other headers for it.
    pub headers: Headers,
    /// If set, the only tools to offer. Never empty, which some providers read as all.
    pub allowed_tools: Option<Vec<String>>,
    /// What it is for.
    pub description: Option<String>,
    /// Whether the provider must ask before each call.
    pub needs_approval: bool,
    /// The id of its capability, if a run may go on without it.
    pub(crate) optional_id: Option<String>,
}

impl NativeServer {
    /// Adds credentials, and moves a bearer token among the headers to where providers want it.
    fn authorize(&mut self, credentials: &Credentials) {
        self.headers.extend(&credentials.headers);
        let in_header = self.headers.get("authorization").map(|value| value.expose().trim());
        let is_bearer =
            |value: &&str| value.get(..7).is_some_and(|s| s.eq_ignore_ascii_case("bearer "));
        let in_header =
            in_header.filter(is_bearer).and_then(|value| BearerToken::parse(value).ok());
        let earlier = self.authorization_token.take();
        self.authorization_token = credentials.token.clone().or(in_header).or(earlier);
        if self.authorization_token.is_some() {
            let others =
                self.headers.iter().filter(|(n, _)| !n.eq_ignore_ascii_case("authorization"));
            self.headers = Headers::from_pairs(others.map(|(name, value)| (name, value.clone())))
                .expect("they were checked when they were first set");
        }
    }

    pub(crate) fn add_secrets_to(&self, scrubber: &mut Scrubber) {
        scrubber.add_url(&self.url);
        scrubber.add_headers(&self.headers);
        if let Some(token) = &self.authorization_token {
            scrubber.add(token.expose());
        }
    }
}

fn label_from(id: &str) -> String {
    let label = names::prefix_from(id);
    names::portable(&if label.starts_with('_') { format!("mcp{label}") } else { label })
}

impl<D> Mcp<D> {
    /// The server for the provider, or the reason why it cannot have this one.
    pub(super) fn native_side(
        &self,
        returned: Option<&McpServerTool>,
        credentials: &Credentials,
        abilities: Abilities,
    ) -> Result<NativeServer, ConfigError> {
        let settings = &self.settings;
        let tool = if let Native::Tool(tool) = &settings.native { Some(tool) } else { returned };
        let (label, address) = match (tool, &settings.shared_url) {
            (Some(tool), _) => (label_from(&tool.id), tool.checked()?.clone()),
            (None, Some(http)) => {
                let credentials = Credentials { token: None, headers: http.headers.clone() };
                (label_from(&settings.name()), Address { url: http.url.clone(), credentials })
            }
            (None, None) => return Err(ConfigError::NoNativeUrl { id: settings.name() }),
        };
        let filter = settings.combined_filter(tool);
        let description = tool.and_then(|tool| tool.description.as_ref());
        let mut server = NativeServer {
            label,
            url: address.url,
            authorization_token: None,
            headers: Headers::new(),
            allowed_tools: filter.allowed.map(Vec::from_iter),
            description: description.or(settings.description.as_ref()).cloned(),
            needs_approval: self.call_hook.is_some(),
            optional_id: settings.is_optional.then(|| settings.name()),
        };
        server.authorize(&address.credentials);
        if self.shares_credentials_with_provider() {
            server.authorize(credentials);
        }
        let reason = if !abilities.native_mcp {
            "the provider has no native MCP"
        } else if !server.headers.is_empty() && !abilities.native_headers {
            "the provider cannot send it headers"
        } else if server.needs_approval && !abilities.native_approvals {
            "the provider cannot ask `on_tool_call` before a call"
        } else if self.signs_in()
            && self.shares_credentials_with_provider()
            && server.authorization_token.is_none()
        {
            "no provider can sign a user in"
        } else if self.result_hook.is_some() {
            "no provider can pass results through `on_tool_result`"
        } else if settings.result_limits.is_some() {
            "no provider can limit the size of a result"
        } else if server.allowed_tools.is_none() && !filter.denied.is_empty() {
            "providers take a list of allowed tools, not of denied ones"
        } else {
            return Ok(server);
        };
        Err(ConfigError::NativeUnsupported { id: settings.name(), reason })
    }

    pub(super) fn shares_credentials_with_provider(&self) -> bool {
        matches!(self.settings.native, Native::SharedUrl)
            || matches!(self.settings.local, Local::Off)
    }
}

/// The native side of a capability, for one run.
pub struct NativeTools {
    pub(super) server: NativeServer,
    /// The capability's credentials, if this side uses them.
    pub(super) credentials: Option<RunCredentials>,
    pub(super) hook: Option<Hook<McpCall, Decision>>,
}

impl NativeTools {
    /// What to tell the provider, as with [`Api::native_entry`](crate::Api::native_entry).
    pub fn server(&self) -> &NativeServer {
        &self.server
    }

    /// Puts one of this server's approval requests to the capability's hook.
    pub async fn answer(&self, request: &NativeCall) -> Result<Approval, Error> {
        self.answer_in(request, Steps::default()).await
    }

    pub(crate) async fn answer_in(
        &self,
        request: &NativeCall,
        steps: Steps<'_>,
    ) -> Result<Approval, Error> {
        let answer = |refusal| Ok(Approval { request_id: request.id.clone(), refusal });
        if self.server.allowed_tools.as_ref().is_some_and(|names| !names.contains(&request.name)) {
            return answer(Some("This tool is not allowed.".into()));
        }
        let Some(hook) = &self.hook else { return answer(None) };
        let arguments = match ToolCall::new("", "", &request.arguments).parsed_arguments() {
            Ok(arguments) => arguments,
            Err(fault) => return answer(Some(fault)),
        };
        let call = McpCall { name: request.name.clone(), arguments, annotations: None };
        let value = |json: &mcp_core::Json| json.parse::<serde_json::Value>().ok();
        answer(match hook.decide(&call, steps).await? {
            Decision::Refuse(reason) => Some(reason),
            Decision::Rewrite(wanted) if value(&wanted) != value(&call.arguments) => {
                Some(format!("Call the tool again with exactly these arguments: {wanted}"))
            }
            Decision::Approve | Decision::Rewrite(_) => None,
        })
    }

    /// Renews the credentials, once, if the server refused the provider with 401 during `reply`.
    pub(crate) async fn renew_after(&mut self, reply: &Reply) -> Result<bool, Error> {
        let is_ours = |id: &str| {
            reply.native_calls.iter().any(|call| call.id == id && call.server == self.server.label)
        };
        let was_refused =
            reply.native_results.iter().any(|r| r.status == Some(401) && is_ours(&r.call_id));
        let Some(credentials) = self.credentials.as_ref().filter(|c| was_refused && c.can_renew())
        else {
            return Ok(false);
        };
        credentials.renew().await?;
        self.server.authorize(credentials.current());
        Ok(true)
    }
}

impl std::fmt::Debug for NativeTools {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("NativeTools").field(&self.server).finish()
    }
}
