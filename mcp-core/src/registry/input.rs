use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    AuthConfigInput, AuthType, Patch, Rate, Sandbox, Sharing, SignInMode, TransportKind,
    exposed::exposed,
};
use crate::{ClientCredentials, Secret, ServerEntry, ToolFilter, Transport};

/// Changes to a server. A field that is left out stays, and `null` clears it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpServerUpdate {
    /// Unique within the project.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub name: Patch<String>,
    /// `HTTP` needs `url`, and `STDIO` needs `command`.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = TransportKind))]
    pub transport: Patch<TransportKind>,
    /// What the server is for.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub description: Patch<String>,
    /// The MCP endpoint. `HTTP` only.
    #[serde(default, skip_serializing_if = "Patch::is_absent", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub url: Patch<Secret>,
    /// Sent with every request, under `HEADERS` only. Replaces the whole map.
    #[serde(default, skip_serializing_if = "Patch::is_absent", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<IndexMap<String, String>>))]
    pub headers: Patch<IndexMap<String, Secret>>,
    /// `HEADERS` unless set. A change discards the stored client secret.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = AuthType))]
    pub auth_type: Patch<AuthType>,
    /// Merged key by key into the stored credentials.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<AuthConfigInput>))]
    pub auth_config: Patch<AuthConfigInput>,
    /// The program to launch. `STDIO` only.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub command: Patch<String>,
    /// Its arguments. Replaces the whole list.
    #[serde(default, skip_serializing_if = "Patch::is_absent", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub args: Patch<Vec<Secret>>,
    /// Its environment. Replaces the whole map; the values are write-only.
    #[serde(default, skip_serializing_if = "Patch::is_absent", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<IndexMap<String, String>>))]
    pub env: Patch<IndexMap<String, Secret>>,
    /// Its working directory.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub cwd: Patch<String>,
    /// Narrows it to named paths, or takes its network away. Replaces the whole sandbox.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Sandbox>))]
    pub sandbox: Patch<Sandbox>,
    /// Whose account is used, for a server that wants a person's OAuth sign-in.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<SignInMode>))]
    pub sign_in: Patch<SignInMode>,
    /// Whether the gateway holds new and changed tools until they are approved.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<bool>))]
    pub pinned: Patch<bool>,
    /// Whether the gateway leaves the server out.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<bool>))]
    pub disabled: Patch<bool>,
    /// If set, the gateway serves these tools alone.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub allowed_tools: Patch<Vec<String>>,
    /// Tools that the gateway never serves.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub denied_tools: Patch<Vec<String>>,
    /// Headers that a gateway caller may supply as `X-Upstream-<Header>`. `HTTP` only.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub user_headers: Patch<Vec<String>>,
    /// The tool calls that all of its callers together may make.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Rate>))]
    pub rate: Patch<Rate>,
    /// Who shares a process or a session that can hold state. Default: `caller`.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Sharing>))]
    pub sharing: Patch<Sharing>,
    /// How long connecting or listing may take, in place of the registry's limit.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1, maximum = 86_400))]
    pub connect_timeout_seconds: Patch<u32>,
    /// How long a call may take, in place of the registry's limit.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1, maximum = 86_400))]
    pub call_timeout_seconds: Patch<u32>,
}

pub(super) const MAX_TIMEOUT_SECONDS: u32 = 86_400;

/// A server to register: the fields of [`McpServerUpdate`], with `name` and `transport` required.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NewMcpServer(McpServerUpdate);

impl NewMcpServer {
    /// A server at a URL.
    pub fn http(name: impl Into<String>, url: impl Into<Secret>) -> Self {
        Self(McpServerUpdate::new().name(name).http(url))
    }

    /// A server that the registry launches.
    pub fn stdio(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self(McpServerUpdate::new().name(name).stdio(command))
    }

    /// The fields as they are sent.
    pub fn fields(&self) -> &McpServerUpdate {
        &self.0
    }

    pub(super) fn into_fields(self) -> McpServerUpdate {
        self.0
    }

    /// The update that makes a stored server connect exactly as this one would.
    ///
    /// What only a registry knows (a description, `pinned`, tool lists, a sandbox) stays unless it
    /// is set here.
    pub fn into_replacement(self) -> McpServerUpdate {
        let mut update = self.0;
        update.auth_type = update.auth_type.or(Patch::Value(AuthType::Headers));
        update.headers = update.headers.or(Patch::Null);
        update.args = update.args.or(Patch::Value(Vec::new()));
        update.env = update.env.or(Patch::Null);
        update.cwd = update.cwd.or(Patch::Null);
        if let Patch::Value(config) = &mut update.auth_config {
            config.tenant_id = config.tenant_id.clone().or(Patch::Null);
            config.scope = config.scope.clone().or(Patch::Null);
            config.token_url = config.token_url.clone().or(Patch::Null);
        }
        update
    }

    fn fields_mut(&mut self) -> &mut McpServerUpdate {
        &mut self.0
    }
}

/// For input that is gathered field by field. The registry checks that nothing required is missing.
impl From<McpServerUpdate> for NewMcpServer {
    fn from(fields: McpServerUpdate) -> Self {
        Self(fields)
    }
}

impl From<&ServerEntry> for NewMcpServer {
    fn from(entry: &ServerEntry) -> Self {
        let seconds = |limit: std::time::Duration| {
            limit.as_secs_f64().ceil().clamp(1.0, f64::from(MAX_TIMEOUT_SECONDS)) as u32
        };
        let mut fields = McpServerUpdate::from_transport(&entry.transport).name(&entry.name);
        fields.description = Patch::if_some(entry.description.clone());
        fields.connect_timeout_seconds = Patch::if_some(entry.connect_timeout.map(seconds));
        fields.call_timeout_seconds = Patch::if_some(entry.call_timeout.map(seconds));
        Self(fields.tool_filter(&entry.tools))
    }
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for NewMcpServer {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{RefOr, Schema};
        let mut schema = McpServerUpdate::schema();
        if let RefOr::T(Schema::Object(object)) = &mut schema {
            object.description = Some("A server to register.".into());
            object.required = vec!["name".into(), "transport".into()];
        }
        schema
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for NewMcpServer {}

impl McpServerUpdate {
    /// An update that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The fields that describe `transport`.
    pub(super) fn from_transport(transport: &Transport) -> Self {
        match transport {
            Transport::Stdio(stdio) => {
                let mut fields = Self::new().stdio(&stdio.command).args(stdio.args.clone());
                fields.cwd = Patch::if_some(stdio.cwd.as_ref().map(|it| it.display().to_string()));
                fields.sandbox = Patch::if_some(stdio.sandbox.clone());
                let env = stdio.env.iter();
                env.fold(fields, |fields, (name, value)| fields.env(name, value.clone()))
            }
            Transport::Http(http) => {
                let mut fields = Self::new().http(http.url.expose());
                if let Some(credentials) = &http.client_credentials {
                    fields = fields.client_credentials(credentials);
                }
                let headers = http.headers.iter();
                headers.fold(fields, |fields, (name, value)| fields.header(name, value.clone()))
            }
        }
    }

    /// Renames the server.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Patch::Value(name.into());
        self
    }

    /// Reaches the server at this URL.
    pub fn http(mut self, url: impl Into<Secret>) -> Self {
        self.transport = Patch::Value(TransportKind::Http);
        self.url = Patch::Value(url.into());
        self
    }

    /// Launches the server with this command.
    pub fn stdio(mut self, command: impl Into<String>) -> Self {
        self.transport = Patch::Value(TransportKind::Stdio);
        self.command = Patch::Value(command.into());
        self
    }

    /// Removes the description.
    pub fn clear_description(mut self) -> Self {
        self.description = Patch::Null;
        self
    }

    /// Removes every stored header.
    pub fn clear_headers(mut self) -> Self {
        self.headers = Patch::Null;
        self
    }

    /// Removes every stored environment variable.
    pub fn clear_env(mut self) -> Self {
        self.env = Patch::Null;
        self
    }

    /// Removes the sandbox.
    pub fn clear_sandbox(mut self) -> Self {
        self.sandbox = Patch::Null;
        self
    }

    fn fields_mut(&mut self) -> &mut Self {
        self
    }
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Patch<Vec<String>> {
    Patch::Value(items.into_iter().map(Into::into).collect())
}

/// The setters that a new server and an update share.
macro_rules! setters {
    ($input:ty) => {
        impl $input {
            /// Says what the server is for.
            pub fn description(mut self, description: impl Into<String>) -> Self {
                self.fields_mut().description = Patch::Value(description.into());
                self
            }

            /// Adds a header. The headers of one request replace all stored ones.
            pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
                self.fields_mut().headers.get_or_default().insert(name.into(), value.into());
                self
            }

            /// Says how the registry authenticates to the server.
            pub fn auth_type(mut self, auth_type: AuthType) -> Self {
                self.fields_mut().auth_type = Patch::Value(auth_type);
                self
            }

            /// Sets some keys of the OAuth credentials.
            pub fn auth_config(mut self, config: AuthConfigInput) -> Self {
                self.fields_mut().auth_config = Patch::Value(config);
                self
            }

            /// Sets the auth type and the credentials in one step.
            pub fn client_credentials(self, credentials: &ClientCredentials) -> Self {
                self.auth_type(AuthType::of(Some(credentials))).auth_config(credentials.into())
            }

            /// Sets the command's arguments.
            pub fn args(mut self, args: impl IntoIterator<Item = impl Into<Secret>>) -> Self {
                self.fields_mut().args = Patch::Value(args.into_iter().map(Into::into).collect());
                self
            }

            /// Adds an environment variable. Those of one request replace all stored ones.
            pub fn env(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
                self.fields_mut().env.get_or_default().insert(name.into(), value.into());
                self
            }

            /// Sets the command's working directory.
            pub fn cwd(mut self, directory: impl Into<String>) -> Self {
                self.fields_mut().cwd = Patch::Value(directory.into());
                self
            }

            /// Narrows the command to named paths, or takes its network away.
            pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
                self.fields_mut().sandbox = Patch::Value(sandbox);
                self
            }

            /// Sets whose account is used, for a server that wants a person's OAuth sign-in.
            pub fn sign_in(mut self, mode: SignInMode) -> Self {
                self.fields_mut().sign_in = Patch::Value(mode);
                self
            }

            /// Sets whether the gateway holds new and changed tools until they are approved.
            pub fn pinned(mut self, pinned: bool) -> Self {
                self.fields_mut().pinned = Patch::Value(pinned);
                self
            }

            /// Says who shares a process or a session that can hold state.
            pub fn sharing(mut self, sharing: Sharing) -> Self {
                self.fields_mut().sharing = Patch::Value(sharing);
                self
            }

            /// Gives the server its own limit on connecting and listing.
            pub fn connect_timeout_seconds(mut self, seconds: u32) -> Self {
                self.fields_mut().connect_timeout_seconds = Patch::Value(seconds);
                self
            }

            /// Gives the server its own limit on a call.
            pub fn call_timeout_seconds(mut self, seconds: u32) -> Self {
                self.fields_mut().call_timeout_seconds = Patch::Value(seconds);
                self
            }

            /// Sets whether the gateway leaves the server out.
            pub fn disabled(mut self, disabled: bool) -> Self {
                self.fields_mut().disabled = Patch::Value(disabled);
                self
            }

            /// Has the gateway serve these tools alone.
            pub fn allowed_tools(
                mut self,
                names: impl IntoIterator<Item = impl Into<String>>,
            ) -> Self {
                self.fields_mut().allowed_tools = strings(names);
                self
            }

            /// Has the gateway never serve these tools.
            pub fn denied_tools(
                mut self,
                names: impl IntoIterator<Item = impl Into<String>>,
            ) -> Self {
                self.fields_mut().denied_tools = strings(names);
                self
            }

            /// Sets whichever of the two tool lists `filter` has.
            pub fn tool_filter(mut self, filter: &ToolFilter) -> Self {
                if let Some(allowed) = &filter.allowed {
                    self = self.allowed_tools(allowed);
                }
                if filter.denied.is_empty() { self } else { self.denied_tools(&filter.denied) }
            }

            /// Limits the tool calls of all of its callers together.
            pub fn rate(mut self, rate: Rate) -> Self {
                self.fields_mut().rate = Patch::Value(rate);
                self
            }

            /// Lets gateway callers supply these headers.
            pub fn user_headers(
                mut self,
                names: impl IntoIterator<Item = impl Into<String>>,
            ) -> Self {
                self.fields_mut().user_headers = strings(names);
                self
            }
        }
    };
}

setters!(NewMcpServer);
setters!(McpServerUpdate);
