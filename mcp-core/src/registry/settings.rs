//! A server's settings: read from input, merged with an update, and turned back into records.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{
    AuthConfigInput, AuthType, InputLimits, InvalidInput, MaskedAuthConfig, McpServer,
    McpServerSummary, McpServerUpdate, NewMcpServer, Patch, Rate, Sandbox, Sharing, SignInMode,
    TransportKind,
    checks::{WHEN_STDIO, check_denied_tools, check_input, check_settings, in_field, required},
};
use crate::{
    AzureTenant, ClientCredentials, HttpTransport, HttpUrl, Secret, StdioTransport, TokenEndpoint,
    ToolFilter, Transport, secrets::masking::MASK,
};

const PREVIEW_CHARS: usize = 6;

/// The valid configuration of a registered server.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerSettings {
    /// Unique within the project.
    pub name: String,
    /// What the server is for.
    pub description: Option<String>,
    /// How to reach it, secrets included.
    pub transport: Transport,
    /// Whose account is used, for a server that wants a person's OAuth sign-in.
    pub sign_in: Option<SignInMode>,
    /// Whether the gateway holds new and changed tools until they are approved.
    pub pinned: bool,
    /// Whether the gateway leaves the server out.
    pub disabled: bool,
    /// The tools that the gateway serves.
    pub tools: ToolFilter,
    /// Headers that a gateway caller may supply.
    pub user_headers: Vec<String>,
    /// The tool calls that all of its callers together may make.
    pub rate: Option<Rate>,
    /// Who shares a process or a session that can hold state.
    pub sharing: Sharing,
    /// Its own limit on connecting and listing.
    pub connect_timeout_seconds: Option<u32>,
    /// Its own limit on a call.
    pub call_timeout_seconds: Option<u32>,
    /// With `transport`'s credentials come keys that only the other OAuth type uses. They are kept.
    auth_config: Option<AuthConfigInput>,
}

impl ServerSettings {
    /// Clears what does not apply to the transport and auth type, and checks the rest.
    pub fn new(input: NewMcpServer, limits: &InputLimits) -> Result<Self, InvalidInput> {
        check_denied_tools(input.fields())?;
        Self::checked(input, limits)
    }

    fn checked(input: NewMcpServer, limits: &InputLimits) -> Result<Self, InvalidInput> {
        check_input(input.fields(), limits)?;
        let settings = Self::from_stored(input)?;
        check_settings(&settings).map(|()| settings)
    }

    /// Reads back what [`Self::to_input`] gave, in this release or an earlier one.
    ///
    /// It applies none of the rules for new input, which may have become stricter since. It fails
    /// only for what cannot be held at all, such as a URL that is none.
    pub fn from_stored(input: NewMcpServer) -> Result<Self, InvalidInput> {
        let mut input = input.into_fields();
        let name = required("name", input.name.value(), "")?.clone();
        let auth_type = input.auth_type.value().copied().unwrap_or_default();
        let (mut auth_config, mut user_headers) = (None, Vec::new());
        let transport = match required("transport", input.transport.value(), "")? {
            TransportKind::Stdio => stdio(&input)?.into(),
            TransportKind::Http => {
                let url = required("url", input.url.value(), " when `transport` is `HTTP`")?;
                let mut http = HttpTransport::new(in_field("url", url.expose().parse())?);
                if auth_type == AuthType::Headers {
                    for (name, value) in input.headers.into_value().unwrap_or_default() {
                        in_field("headers", http.headers.insert_any(name, value))?;
                    }
                } else {
                    let config = without_blanks(std::mem::take(input.auth_config.get_or_default()));
                    http.client_credentials = Some(credentials(auth_type, &config)?);
                    auth_config = Some(config);
                }
                user_headers = input.user_headers.into_value().unwrap_or_default();
                http.into()
            }
        };
        Ok(Self {
            name,
            description: input.description.into_value(),
            transport,
            sign_in: input.sign_in.into_value(),
            pinned: input.pinned == Patch::Value(true),
            disabled: input.disabled == Patch::Value(true),
            tools: ToolFilter {
                allowed: input.allowed_tools.into_value().map(BTreeSet::from_iter),
                denied: input.denied_tools.into_value().into_iter().flatten().collect(),
            },
            user_headers,
            rate: input.rate.into_value(),
            sharing: input.sharing.into_value().unwrap_or_default(),
            connect_timeout_seconds: input.connect_timeout_seconds.into_value(),
            call_timeout_seconds: input.call_timeout_seconds.into_value(),
            auth_config,
        })
    }

    /// The settings after an update, which must be valid as a whole.
    pub fn merge(
        &self,
        update: McpServerUpdate,
        limits: &InputLimits,
    ) -> Result<Self, InvalidInput> {
        check_denied_tools(&update)?;
        let mut stored = self.to_input().into_fields();
        if update.transport == Patch::Value(TransportKind::Stdio) {
            stored.sign_in = Patch::Absent;
        }
        let keeps_secret = update.auth_type.value().is_none_or(|sent| *sent == self.auth_type());
        let auth_config = match update.auth_config {
            Patch::Null => Patch::Null,
            sent => {
                let sent = sent.into_value().unwrap_or_default();
                let stored = stored.auth_config.into_value().unwrap_or_default();
                let kept_secret = stored.client_secret.into_value().filter(|_| keeps_secret);
                Patch::Value(AuthConfigInput {
                    client_secret: sent.new_secret().cloned().or(kept_secret).into(),
                    tenant_id: sent.tenant_id.or(stored.tenant_id),
                    client_id: sent.client_id.or(stored.client_id),
                    scope: sent.scope.or(stored.scope),
                    token_url: sent.token_url.or(stored.token_url),
                })
            }
        };
        let merged = McpServerUpdate {
            name: update.name.or(stored.name),
            transport: update.transport.or(stored.transport),
            description: update.description.or(stored.description),
            url: update.url.or(stored.url),
            headers: update.headers.or(stored.headers),
            auth_type: update.auth_type.or(stored.auth_type),
            auth_config,
            command: update.command.or(stored.command),
            args: update.args.or(stored.args),
            env: update.env.or(stored.env),
            cwd: update.cwd.or(stored.cwd),
            sandbox: update.sandbox.or(stored.sandbox),
            sign_in: update.sign_in.or(stored.sign_in),
            pinned: update.pinned.or(stored.pinned),
            disabled: update.disabled.or(stored.disabled),
            allowed_tools: update.allowed_tools.or(stored.allowed_tools),
            denied_tools: update.denied_tools.or(stored.denied_tools),
            user_headers: update.user_headers.or(stored.user_headers),
            rate: update.rate.or(stored.rate),
            sharing: update.sharing.or(stored.sharing),
            connect_timeout_seconds: update
                .connect_timeout_seconds
                .or(stored.connect_timeout_seconds),
            call_timeout_seconds: update.call_timeout_seconds.or(stored.call_timeout_seconds),
        };
        Self::checked(merged.into(), limits)
    }

    /// The input that gives exactly these settings, write-only secrets included.
    pub fn to_input(&self) -> NewMcpServer {
        let mut fields = McpServerUpdate::from_transport(&self.transport)
            .name(&self.name)
            .auth_type(self.auth_type())
            .pinned(self.pinned)
            .disabled(self.disabled)
            .tool_filter(&self.tools)
            .user_headers(&self.user_headers);
        fields.sharing = Patch::Value(self.sharing);
        fields.connect_timeout_seconds = self.connect_timeout_seconds.into();
        fields.call_timeout_seconds = self.call_timeout_seconds.into();
        fields.description = self.description.clone().into();
        fields.rate = Patch::if_some(self.rate);
        fields.sign_in = self.sign_in.into();
        fields.auth_config = self.auth_config.clone().into();
        fields.into()
    }

    /// The wire names of the fields in which `other` differs. The order of headers does not count.
    pub fn changed_fields(&self, other: &Self) -> Vec<String> {
        fn differ<T: PartialEq + Default>(a: Patch<T>, b: Patch<T>) -> bool {
            a.into_value().unwrap_or_default() != b.into_value().unwrap_or_default()
        }
        let (a, b) = (self.to_input().into_fields(), other.to_input().into_fields());
        let fields = [
            ("name", a.name != b.name),
            ("transport", a.transport != b.transport),
            ("description", a.description != b.description),
            ("url", a.url != b.url),
            ("headers", a.headers != b.headers),
            ("authType", a.auth_type != b.auth_type),
            ("authConfig", a.auth_config != b.auth_config),
            ("command", a.command != b.command),
            ("args", differ(a.args, b.args)),
            ("env", a.env != b.env),
            ("cwd", a.cwd != b.cwd),
            ("sandbox", a.sandbox != b.sandbox),
            ("signIn", a.sign_in != b.sign_in),
            ("pinned", a.pinned != b.pinned),
            ("disabled", a.disabled != b.disabled),
            ("allowedTools", a.allowed_tools != b.allowed_tools),
            ("deniedTools", a.denied_tools != b.denied_tools),
            ("userHeaders", a.user_headers != b.user_headers),
            ("rate", a.rate != b.rate),
            ("sharing", a.sharing != b.sharing),
            ("connectTimeoutSeconds", a.connect_timeout_seconds != b.connect_timeout_seconds),
            ("callTimeoutSeconds", a.call_timeout_seconds != b.call_timeout_seconds),
        ];
        fields.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into()).collect()
    }

    /// The server as an editor may read it, before the registry adds what it has found out.
    pub fn to_record(&self, id: impl Into<String>) -> McpServer {
        let fields = McpServerUpdate::from_transport(&self.transport);
        McpServer {
            id: id.into(),
            name: self.name.clone(),
            description: self.description.clone(),
            transport: self.transport_kind(),
            connected: false,
            url: fields.url.into_value(),
            headers: fields.headers.into_value(),
            auth_type: self.auth_type(),
            auth_config: self.auth_config.clone().map(masked),
            command: fields.command.into_value(),
            args: fields.args.into_value().unwrap_or_default(),
            available_tools: None,
            env_names: fields.env.into_value().unwrap_or_default().into_keys().collect(),
            env_to_review: IndexMap::new(),
            cwd: fields.cwd.into_value(),
            sandbox: fields.sandbox.into_value(),
            confinement: None,
            sign_in: self.sign_in,
            pinned: self.pinned,
            disabled: self.disabled,
            allowed_tools: self.tools.allowed.clone().map(Vec::from_iter),
            denied_tools: self.tools.denied.iter().cloned().collect(),
            user_headers: self.user_headers.clone(),
            rate: self.rate,
            sharing: self.sharing,
            connect_timeout_seconds: self.connect_timeout_seconds,
            call_timeout_seconds: self.call_timeout_seconds,
            status: None,
            trusted: None,
            revision: None,
        }
    }

    /// The server as a list shows it, before the registry adds what it has found out.
    pub fn to_summary(&self, id: impl Into<String>) -> McpServerSummary {
        McpServerSummary {
            id: id.into(),
            name: self.name.clone(),
            description: self.description.clone(),
            transport: self.transport_kind(),
            url: self.http().map(|http| http.url.expose().into()),
            connected: false,
            tool_count: None,
            status: None,
            pinned: self.pinned,
            disabled: self.disabled,
            trusted: None,
        }
    }

    /// The variables that an operator must see before trusting the command.
    ///
    /// That is all of them but those known to be mere credentials, since almost any variable
    /// means something to some program: `NODE_OPTIONS`, `LD_PRELOAD`, `npm_config_registry`.
    pub fn env_to_review(&self) -> IndexMap<String, Secret> {
        match &self.transport {
            Transport::Stdio(stdio) => crate::secrets::variables_to_review(stdio).collect(),
            Transport::Http(_) => IndexMap::new(),
        }
    }

    /// The transport, if it is HTTP.
    pub fn http(&self) -> Option<&HttpTransport> {
        match &self.transport {
            Transport::Http(http) => Some(http),
            Transport::Stdio(_) => None,
        }
    }

    fn transport_kind(&self) -> TransportKind {
        self.http().map_or(TransportKind::Stdio, |_| TransportKind::Http)
    }

    fn auth_type(&self) -> AuthType {
        AuthType::of(self.http().and_then(|http| http.client_credentials.as_ref()))
    }
}

fn stdio(input: &McpServerUpdate) -> Result<StdioTransport, InvalidInput> {
    let mut stdio = StdioTransport::new(required("command", input.command.value(), WHEN_STDIO)?);
    stdio.args = input.args.value().cloned().unwrap_or_default();
    stdio.env.extend(input.env.value().cloned().unwrap_or_default());
    stdio.cwd = input.cwd.value().filter(|cwd| !cwd.is_empty()).map(Into::into);
    stdio.sandbox = input.sandbox.value().filter(|it| **it != Sandbox::new()).cloned();
    Ok(stdio)
}

/// An empty string is how a client that cannot send `null` removes a key.
fn without_blanks(config: AuthConfigInput) -> AuthConfigInput {
    let text = |key: Patch<String>| key.into_value().filter(|text| !text.trim().is_empty()).into();
    let secret =
        |key: Option<&Secret>| key.filter(|text| !text.expose().trim().is_empty()).cloned();
    AuthConfigInput {
        client_secret: secret(config.new_secret()).into(),
        token_url: secret(config.token_url.value()).into(),
        tenant_id: text(config.tenant_id),
        client_id: text(config.client_id),
        scope: text(config.scope),
    }
}

fn credentials(
    auth_type: AuthType,
    config: &AuthConfigInput,
) -> Result<ClientCredentials, InvalidInput> {
    let when = format!(" when `authType` is `{auth_type}`");
    let client_id = required("authConfig.clientId", config.client_id.value(), &when)?;
    let again = format!("{when}, and must be sent again when `authType` changes");
    let secret = required("authConfig.clientSecret", config.client_secret.value(), &again)?;
    let token_url = config.token_url.value().map(|url| url.expose().parse::<HttpUrl>());
    let token_url = in_field("authConfig.tokenUrl", token_url.transpose())?;

    let mut credentials = ClientCredentials::new(client_id, secret.clone());
    credentials.scope = config.scope.value().cloned();
    if auth_type == AuthType::AzureAd {
        let tenant = required("authConfig.tenantId", config.tenant_id.value(), &when)?;
        let tenant: AzureTenant = in_field("authConfig.tenantId", tenant.parse())?;
        required("authConfig.scope", config.scope.value(), &when)?;
        credentials.endpoint = TokenEndpoint::AzureAd(tenant);
    } else if let Some(url) = token_url {
        credentials.endpoint = TokenEndpoint::Url(url);
    }
    Ok(credentials)
}

fn masked(config: AuthConfigInput) -> MaskedAuthConfig {
    let preview = |secret: Secret| {
        let length = secret.expose().chars().count();
        let hidden = if length >= 2 * PREVIEW_CHARS { length - PREVIEW_CHARS } else { length };
        MASK.chars().chain(secret.expose().chars().skip(hidden)).collect()
    };
    MaskedAuthConfig {
        tenant_id: config.tenant_id.into_value(),
        client_id: config.client_id.into_value(),
        scope: config.scope.into_value(),
        client_secret_preview: config.client_secret.into_value().map(preview),
        token_url: config.token_url.into_value(),
    }
}
