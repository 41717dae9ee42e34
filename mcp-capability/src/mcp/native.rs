//! The side on which the provider is the MCP client.

use std::sync::Arc;

use mcp_core::{BearerToken, Headers, HttpUrl, Secret, ToolFilter, names, secrets::Scrubber};

use super::{
    Mcp,
    settings::{Local, Native},
};
use crate::{
    Abilities, ConfigError, Error, McpCall, NativeCall, NativeServer, Reply,
    approval::native_arguments,
    credentials::{Credentials, RunCredentials},
    id_and_filter::IdAndFilter,
};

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
    pub(super) id_and_filter: IdAndFilter,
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
        let mut id_and_filter = IdAndFilter::default();
        id_and_filter.set_id(id.into());
        Self { id_and_filter, description: None, address }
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
        self.id_and_filter.narrow(&ToolFilter::only(names));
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

    pub(super) fn add_secrets_to(&self, scrubber: &mut Scrubber) {
        if let Ok(address) = &self.address {
            scrubber.add_url(&address.url);
            address.credentials.add_secrets_to(scrubber);
        }
    }
}

fn label_from(id: &str) -> String {
    let label = names::prefix_from(id);
    names::portable(&if label.starts_with('_') { format!("mcp{label}") } else { label })
}

impl<D> Mcp<D> {
    /// The server for the provider, as yet without the capability's own credentials.
    pub(super) fn native_server(
        &self,
        tool: Option<&McpServerTool>,
        filter: &ToolFilter,
    ) -> Result<NativeServer, ConfigError> {
        let settings = &self.settings;
        let (id_and_filter, mut address) = match (tool, &settings.shared_url) {
            (Some(tool), _) => (&tool.id_and_filter, tool.checked()?.clone()),
            (None, Some(http)) => {
                let credentials = Credentials { token: None, headers: http.headers.clone() };
                (&settings.id_and_filter, Address { url: http.url.clone(), credentials })
            }
            (None, None) => return Err(ConfigError::NoNativeUrl { id: settings.name() }),
        };
        if let Some(header) = self.replaced_header().filter(|_| self.shares_credentials()) {
            address.credentials.headers.retain(|name| !name.eq_ignore_ascii_case(header));
        }
        let description = tool.and_then(|tool| tool.description.as_ref());
        let mut server = NativeServer {
            label: label_from(id_and_filter.name()),
            url: address.url,
            authorization_token: None,
            headers: Headers::new(),
            allowed_tools: filter.allowed.clone().map(Vec::from_iter),
            description: description.or(settings.description.as_ref()).cloned(),
            needs_approval: !self.guard.is_empty(),
        };
        server.authorize(&address.credentials);
        Ok(server)
    }

    /// Whether the capability's own credentials go to the provider.
    pub(super) fn shares_credentials(&self) -> bool {
        matches!(self.settings.native, Native::SharedUrl)
            || matches!(self.settings.local, Local::Off)
    }

    /// Gives the reason why the provider cannot have `server`, if there is one.
    pub(super) fn check_native(
        &self,
        server: &NativeServer,
        abilities: Abilities,
    ) -> Result<(), ConfigError> {
        let settings = &self.settings;
        let reason = if !abilities.native_mcp {
            "the provider has no native MCP"
        } else if !server.headers.is_empty() && !abilities.native_headers {
            "the provider cannot send it headers"
        } else if self.guard.has_rules() && !abilities.native_approvals {
            "the provider cannot wait for `require_approval`"
        } else if server.needs_approval && !abilities.native_approvals {
            "the provider cannot ask `on_tool_call` before a call"
        } else if self.signs_in()
            && self.shares_credentials()
            && server.authorization_token.is_none()
        {
            "no provider can sign a user in"
        } else if self.result_hook.is_some() {
            "no provider can pass results through `on_tool_result`"
        } else if settings.result_limits.is_some() {
            "no provider can limit the size of a result"
        } else if server.allowed_tools.is_none() && !settings.id_and_filter.filter.denied.is_empty()
        {
            "providers take a list of allowed tools, not of denied ones"
        } else {
            return Ok(());
        };
        Err(ConfigError::NativeUnsupported { id: settings.name(), reason })
    }
}

/// The native side of a capability, in one run.
pub(crate) struct NativeSide {
    pub(super) server: NativeServer,
    /// The capability's own credentials, if this side uses them.
    pub(super) credentials: Option<Arc<RunCredentials>>,
}

impl NativeSide {
    pub fn label(&self) -> &str {
        &self.server.label
    }

    /// What to tell the provider, with the credentials that hold now.
    pub fn server(&self) -> NativeServer {
        let mut server = self.server.clone();
        self.credentials.iter().for_each(|credentials| server.authorize(credentials.current()));
        server
    }

    /// An approval request as the hook and the rules see it, or the reason to refuse it at once.
    pub fn call_to_review(&self, id: String, request: &NativeCall) -> Result<McpCall, String> {
        if self.server.allowed_tools.as_ref().is_some_and(|names| !names.contains(&request.name)) {
            return Err("This tool is not allowed.".into());
        }
        let arguments = native_arguments(request)?;
        Ok(McpCall { id, name: request.name.clone(), arguments, annotations: None })
    }

    /// Renews the credentials, once, if the server refused the provider with 401 during `reply`.
    pub async fn renew_after(&self, reply: &Reply) -> Result<(), Error> {
        let is_ours = |id: &str| {
            reply.native_calls.iter().any(|call| call.id == id && call.server == self.server.label)
        };
        let was_refused =
            reply.native_results.iter().any(|r| r.status == Some(401) && is_ours(&r.call_id));
        match &self.credentials {
            Some(credentials) if was_refused => credentials.renew().await,
            _ => Ok(()),
        }
    }
}
