use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use crate::{Headers, HttpUrl, InvalidValue, Secret, registry::Sandbox};

/// How to reach an MCP server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Transport {
    /// A child process that speaks on its standard input and output.
    Stdio(StdioTransport),
    /// A URL that speaks Streamable HTTP or the older HTTP+SSE.
    Http(HttpTransport),
}

impl Transport {
    /// The host or the command: what logs and errors may call this server.
    pub fn label(&self) -> &str {
        match self {
            Self::Stdio(stdio) => &stdio.command,
            Self::Http(http) => http.url.host(),
        }
    }
}

/// A command to launch. No shell reads it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StdioTransport {
    /// The program: a path, or a name to look up in `PATH`.
    pub command: String,
    /// Its arguments, which often hold keys.
    pub args: Vec<Secret>,
    /// Variables added to the child's otherwise almost empty environment.
    pub env: BTreeMap<String, Secret>,
    /// The child's working directory, if not ours.
    pub cwd: Option<PathBuf>,
    /// What a registry narrows it to. Where nothing can enforce this, the launch fails.
    pub sandbox: Option<Sandbox>,
    /// If it is confined and needs a home of its own, it shares that with the commands of this name.
    pub home_name: Option<String>,
}

impl StdioTransport {
    /// Launches `command` with no arguments.
    pub fn new(command: impl Into<String>) -> Self {
        let command = command.into();
        Self {
            command,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            sandbox: None,
            home_name: None,
        }
    }

    /// Appends arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<Secret>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the working directory.
    pub fn cwd(mut self, directory: impl Into<PathBuf>) -> Self {
        self.cwd = Some(directory.into());
        self
    }
}

/// A server's URL and what authenticates us to it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpTransport {
    /// The MCP endpoint.
    pub url: HttpUrl,
    /// Sent with every request to that origin, and to no other.
    pub headers: Headers,
    /// Exchanged for a bearer token, which replaces an `Authorization` in `headers`.
    pub client_credentials: Option<ClientCredentials>,
}

impl HttpTransport {
    /// Reaches `url` with no credentials.
    pub fn new(url: HttpUrl) -> Self {
        Self { url, headers: Headers::new(), client_credentials: None }
    }

    /// Reaches the URL in `text` with no credentials.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        text.parse().map(Self::new)
    }

    /// Sets a header.
    pub fn header(
        mut self,
        name: impl Into<String>,
        value: impl Into<Secret>,
    ) -> Result<Self, InvalidValue> {
        self.headers.insert(name, value)?;
        Ok(self)
    }

    /// Authenticates with the OAuth client credentials grant.
    pub fn client_credentials(mut self, credentials: ClientCredentials) -> Self {
        self.client_credentials = Some(credentials);
        self
    }
}

impl From<StdioTransport> for Transport {
    fn from(stdio: StdioTransport) -> Self {
        Self::Stdio(stdio)
    }
}

impl From<HttpTransport> for Transport {
    fn from(http: HttpTransport) -> Self {
        Self::Http(http)
    }
}

impl From<HttpUrl> for Transport {
    fn from(url: HttpUrl) -> Self {
        HttpTransport::new(url).into()
    }
}

/// An OAuth client that acts on its own behalf.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientCredentials {
    /// The client's id.
    pub client_id: String,
    /// The client's secret.
    pub client_secret: Secret,
    /// Space-separated scopes to ask for.
    pub scope: Option<String>,
    /// Where tokens come from.
    pub endpoint: TokenEndpoint,
}

impl ClientCredentials {
    /// A client whose token endpoint is discovered from the MCP server.
    pub fn new(client_id: impl Into<String>, client_secret: impl Into<Secret>) -> Self {
        Self {
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            scope: None,
            endpoint: TokenEndpoint::Discover { issuer: None },
        }
    }

    /// Asks for these space-separated scopes.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into());
        self
    }

    /// Says where tokens come from.
    pub fn endpoint(mut self, endpoint: TokenEndpoint) -> Self {
        self.endpoint = endpoint;
        self
    }
}

/// Where a [`ClientCredentials`] client gets its tokens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TokenEndpoint {
    /// From the authorization server that the MCP server's metadata names.
    Discover {
        /// If set, the secret goes to this issuer alone, whatever the metadata says later.
        issuer: Option<String>,
    },
    /// From this URL.
    Url(HttpUrl),
    /// From the v2 endpoint of this Azure AD (Microsoft Entra) tenant.
    AzureAd(AzureTenant),
}

/// A GUID or domain name, and so safe as one segment of a URL's path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AzureTenant(String);

impl AzureTenant {
    /// The tenant as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for AzureTenant {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        };
        if text.len() <= 253 && text.split('.').all(is_label) {
            Ok(Self(text.to_owned()))
        } else {
            Err(InvalidValue::AzureTenant)
        }
    }
}
