//! The flags that `add` and `update` share, and the request that they make.
//!
//! Values that may be secret are checked here and not by clap, whose errors repeat them.

use std::{io::Read, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use mcp_core::{BearerToken, Headers};
use mcp_registry_client::{
    AuthConfigInput, AuthType, McpServer, McpServerUpdate, Patch, Sandbox, Secret, Sharing,
    SignInMode, TransportKind,
};

const HTTP: &str = "For a URL";
const OAUTH: &str = "For a URL with OAuth client credentials or Azure AD";
const STDIO: &str = "For a command";
const GATEWAY: &str = "In the gateway";

#[derive(Args)]
pub struct Fields {
    /// What the server is for
    #[arg(short, long, value_name = "TEXT")]
    description: Option<String>,

    /// Send this header. Repeatable
    #[arg(short = 'H', long, value_name = "NAME: VALUE", help_heading = HTTP)]
    header: Vec<String>,
    /// Send a header whose value is in this environment variable. Repeatable
    #[arg(long, value_name = "NAME=VARIABLE", help_heading = HTTP)]
    header_env: Vec<String>,
    /// Send the bearer token that is in this environment variable
    #[arg(long, value_name = "VARIABLE", help_heading = HTTP)]
    token_env: Option<String>,

    /// How to authenticate [default: follows from --client-id and --tenant-id]
    #[arg(long, value_name = "TYPE", help_heading = OAUTH)]
    auth: Option<Auth>,
    /// The OAuth client's id
    #[arg(long, value_name = "ID", help_heading = OAUTH)]
    client_id: Option<String>,
    /// Its secret. Other users of this machine can see a command line
    #[arg(long, value_name = "SECRET", group = "secret", allow_hyphen_values = true, help_heading = OAUTH)]
    client_secret: Option<String>,
    /// Its secret, from this environment variable
    #[arg(long, value_name = "VARIABLE", group = "secret", help_heading = OAUTH)]
    client_secret_env: Option<String>,
    /// Its secret, from this file, or from standard input for `-`
    #[arg(long, value_name = "FILE", group = "secret", help_heading = OAUTH)]
    client_secret_file: Option<PathBuf>,
    /// The scopes to ask for, separated by spaces
    #[arg(long, help_heading = OAUTH)]
    scope: Option<String>,
    /// The token endpoint, if it should not be discovered
    #[arg(long, value_name = "URL", help_heading = OAUTH)]
    token_url: Option<String>,
    /// The Azure AD tenant
    #[arg(long, value_name = "ID", help_heading = OAUTH)]
    tenant_id: Option<String>,

    /// Set a variable. A name alone takes its value from this environment. Repeatable
    #[arg(short, long, value_name = "NAME[=VALUE]", help_heading = STDIO)]
    env: Vec<String>,
    /// The directory to run in
    #[arg(long, value_name = "DIR", help_heading = STDIO)]
    cwd: Option<String>,
    /// Confine it to named paths, and let it read this one. Repeatable
    #[arg(long, value_name = "PATH", help_heading = STDIO)]
    read: Vec<String>,
    /// Confine it to named paths, and let it read and write this one. Repeatable
    #[arg(long, value_name = "PATH", help_heading = STDIO)]
    write: Vec<String>,
    /// Keep it off the network; `--no-network=false` undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true, help_heading = STDIO)]
    no_network: Option<bool>,

    /// Who signs in to a server that wants OAuth: each-user, or shared for an editor on behalf of all
    #[arg(long, value_name = "WHO", help_heading = GATEWAY)]
    sign_in: Option<SignInMode>,
    /// Hold new and changed tools until they are approved; `--pinned=false` undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true, help_heading = GATEWAY)]
    pinned: Option<bool>,
    /// Leave the server out; `--disabled=false` undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true, help_heading = GATEWAY)]
    disabled: Option<bool>,
    /// Serve these tools alone. Repeatable
    #[arg(long, value_name = "TOOL", value_delimiter = ',', help_heading = GATEWAY)]
    allow_tool: Vec<String>,
    /// Never serve these tools. Repeatable
    #[arg(long, value_name = "TOOL", value_delimiter = ',', help_heading = GATEWAY)]
    deny_tool: Vec<String>,
    /// Let callers supply this header, as `X-Upstream-NAME`. Repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = GATEWAY)]
    user_header: Vec<String>,
    /// Who shares a process or session: caller, session or everyone [default: caller]
    #[arg(long, value_name = "WHO", help_heading = GATEWAY)]
    sharing: Option<Sharing>,
    /// The time for connecting or listing [default: the registry's]
    #[arg(long, value_name = "SECONDS", help_heading = GATEWAY)]
    connect_timeout: Option<u32>,
    /// The time for one call [default: the registry's]
    #[arg(long, value_name = "SECONDS", help_heading = GATEWAY)]
    call_timeout: Option<u32>,
    /// The tool calls that all callers together may make, such as `600/min`, or `none`
    #[arg(long, value_parser = crate::grants::rate, help_heading = GATEWAY)]
    rate: Option<Patch<mcp_registry_client::Rate>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Auth {
    Headers,
    Oauth,
    Azure,
}

/// A setting that `update --clear` can remove.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Clear {
    Description,
    Headers,
    Scope,
    TokenUrl,
    SignIn,
    Env,
    Cwd,
    Sandbox,
    AllowedTools,
    DeniedTools,
    UserHeaders,
    ConnectTimeout,
    CallTimeout,
    Rate,
}

/// What `update` starts from and takes away.
#[derive(Default)]
pub struct Edit<'a> {
    pub stored: Option<&'a McpServer>,
    pub clear: &'a [Clear],
    pub remove_headers: &'a [String],
}

impl Edit<'_> {
    fn patch<T>(&self, field: Clear, value: Option<T>) -> Patch<T> {
        if self.clear.contains(&field) { value.into() } else { given(value) }
    }

    fn list(&self, field: Clear, names: &[String]) -> Patch<Vec<String>> {
        // clap splits `"a, b"` at the comma and keeps the space.
        let trimmed = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        self.patch(field, (!names.is_empty()).then(|| trimmed.map(str::to_owned).collect()))
    }
}

fn given<T>(value: Option<T>) -> Patch<T> {
    value.map_or(Patch::Absent, Patch::Value)
}

impl Fields {
    /// Only what was asked for, since an operator who sends a whole target thereby trusts it.
    pub fn to_update(
        &self,
        url: Option<&str>,
        command: &[String],
        edit: &Edit,
    ) -> Result<McpServerUpdate> {
        let mut update = match (url, command) {
            (Some(url), _) => McpServerUpdate::new().http(url),
            (None, [program, args @ ..]) => McpServerUpdate::new().stdio(program).args(args),
            (None, []) => McpServerUpdate::new(),
        };
        update.description = edit.patch(Clear::Description, self.description.clone());
        update.cwd = edit.patch(Clear::Cwd, self.cwd.clone());
        update.sandbox = edit.patch(Clear::Sandbox, self.sandbox(edit));
        update.sign_in = edit.patch(Clear::SignIn, self.sign_in);
        update.pinned = given(self.pinned);
        update.disabled = given(self.disabled);
        update.allowed_tools = edit.list(Clear::AllowedTools, &self.allow_tool);
        update.denied_tools = edit.list(Clear::DeniedTools, &self.deny_tool);
        update.user_headers = edit.list(Clear::UserHeaders, &self.user_header);
        update.sharing = given(self.sharing);
        update.connect_timeout_seconds = edit.patch(Clear::ConnectTimeout, self.connect_timeout);
        update.call_timeout_seconds = edit.patch(Clear::CallTimeout, self.call_timeout);
        update.rate = self.rate.clone().unwrap_or_else(|| edit.patch(Clear::Rate, None));
        let update =
            self.with_auth(self.with_env(self.with_headers(update, edit)?, edit)?, edit)?;
        check_all_apply(&update, edit.stored)?;
        Ok(update)
    }

    /// Named paths replace the stored paths and leave the network as it is, and the other way round.
    fn sandbox(&self, edit: &Edit) -> Option<Sandbox> {
        let stored = edit.stored.filter(|_| !edit.clear.contains(&Clear::Sandbox));
        let mut sandbox = stored.and_then(|server| server.sandbox.clone()).unwrap_or_default();
        let names_paths = !self.read.is_empty() || !self.write.is_empty();
        if names_paths {
            (sandbox.read, sandbox.write) = (self.read.clone(), self.write.clone());
        }
        sandbox.network = self.no_network.map_or(sandbox.network, |no_network| !no_network);
        (names_paths || self.no_network.is_some()).then_some(sandbox)
    }

    /// The headers that the flags set.
    pub fn headers(&self) -> Result<Headers> {
        let mut new = read_headers(&self.header, &self.header_env)?;
        if let Some(source) = &self.token_env {
            let token = BearerToken::parse(&variable("--token-env", source)?)?;
            new.insert("Authorization", format!("Bearer {}", token.expose()))?;
        }
        Ok(new)
    }

    /// The registry replaces all headers at once, so the stored ones are sent along.
    fn with_headers(&self, mut update: McpServerUpdate, edit: &Edit) -> Result<McpServerUpdate> {
        let new = self.headers()?;
        let stored = edit.stored.filter(|_| !edit.clear.contains(&Clear::Headers));
        let mut kept = stored.and_then(|server| server.headers.clone()).unwrap_or_default();
        for unwanted in edit.remove_headers {
            let before = kept.len();
            kept.retain(|name, _| !name.eq_ignore_ascii_case(unwanted));
            ensure!(kept.len() < before, "--remove-header names a header that the server lacks");
        }
        if !new.is_empty()
            || !edit.remove_headers.is_empty()
            || edit.clear.contains(&Clear::Headers)
        {
            kept.retain(|name, _| new.get(name).is_none());
            kept.extend(new.iter().map(|(name, value)| (name.to_owned(), value.clone())));
            update.headers = (!kept.is_empty()).then_some(kept).into();
        }
        Ok(update)
    }

    fn with_env(&self, mut update: McpServerUpdate, edit: &Edit) -> Result<McpServerUpdate> {
        update.env = edit.patch(Clear::Env, None);
        for setting in &self.env {
            update = match setting.split_once('=') {
                Some((name, value)) => update.env(name, value),
                None => update.env(setting, variable("--env", setting)?),
            };
        }
        if let (Some(stored), Some(sent)) = (edit.stored, update.env.value()) {
            let mut lost = stored.env_names.clone();
            lost.retain(|name| !sent.contains_key(name));
            ensure!(
                lost.is_empty() || edit.clear.contains(&Clear::Env),
                "--env replaces all variables, since their values cannot be read back, and would \
                 drop {}; give each again, or add `--clear env`",
                lost.join(", "),
            );
        }
        Ok(update)
    }

    fn with_auth(&self, mut update: McpServerUpdate, edit: &Edit) -> Result<McpServerUpdate> {
        let mut config = AuthConfigInput::new();
        config.tenant_id = given(self.tenant_id.clone());
        config.client_id = given(self.client_id.clone());
        config.client_secret = given(self.client_secret()?);
        config.scope = edit.patch(Clear::Scope, self.scope.clone());
        config.token_url = edit.patch(Clear::TokenUrl, self.token_url.as_ref().map(Secret::from));
        let had_credentials =
            edit.stored.is_some_and(|server| server.auth_type != AuthType::Headers);
        update.auth_type = given(match self.auth {
            Some(Auth::Headers) => Some(AuthType::Headers),
            Some(Auth::Oauth) => Some(AuthType::OauthClientCredentials),
            Some(Auth::Azure) => Some(AuthType::AzureAd),
            None if self.tenant_id.is_some() => Some(AuthType::AzureAd),
            None if self.client_id.is_some() && !had_credentials => {
                Some(AuthType::OauthClientCredentials)
            }
            None => None,
        });
        update.auth_config = given((config != AuthConfigInput::new()).then_some(config));
        Ok(update)
    }

    fn client_secret(&self) -> Result<Option<Secret>> {
        let secret = match (&self.client_secret_env, &self.client_secret_file) {
            (Some(source), _) => variable("--client-secret-env", source)?,
            (_, Some(path)) => {
                let source: Box<dyn Read> = match path.to_str() {
                    Some("-") => Box::new(std::io::stdin()),
                    _ => Box::new(
                        std::fs::File::open(path).context("cannot open --client-secret-file")?,
                    ),
                };
                let mut bytes = Vec::new();
                source.take(64 << 10).read_to_end(&mut bytes)?;
                let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
                ensure!(
                    !damaged && bytes.len() < 64 << 10,
                    "--client-secret-file must be text under 64 KiB"
                );
                text.trim().to_owned()
            }
            (None, None) => return Ok(self.client_secret.as_ref().map(Secret::from)),
        };
        Ok(Some(secret.into()))
    }
}

/// The values of `--header` and `--header-env`.
pub fn read_headers(given: &[String], from_env: &[String]) -> Result<Headers> {
    let mut new = Headers::new();
    for header in given {
        let (name, value) = header.split_once(':').context("--header takes `NAME: VALUE`")?;
        new.insert(name.trim(), value.trim())?;
    }
    for header in from_env {
        let (name, source) = header.split_once('=').context("--header-env takes NAME=VARIABLE")?;
        new.insert(name, variable("--header-env", source)?.trim())?;
    }
    Ok(new)
}

fn variable(flag: &str, name: &str) -> Result<String> {
    match std::env::var(name) {
        Ok(value) if !value.is_empty() => Ok(value),
        // What does not look like a name may be the secret itself, given by mistake.
        _ if name.chars().all(|c| c.is_ascii_uppercase() || c == '_') => {
            bail!("{flag}: the environment variable {name} is not set, or is empty")
        }
        _ => bail!("{flag} takes the name of an environment variable that is set and exported"),
    }
}

/// The registry would silently drop a setting that the transport or auth type has no use for.
fn check_all_apply(update: &McpServerUpdate, stored: Option<&McpServer>) -> Result<()> {
    let transport = update.transport.value().or(stored.map(|server| &server.transport));
    let auth_type = update.auth_type.value().or(stored.map(|server| &server.auth_type));
    let auth_type = auth_type.copied().unwrap_or_default();
    let (headers, oauth) = (update.headers.value().is_some(), update.auth_config.value());
    if transport == Some(&TransportKind::Stdio) {
        ensure!(
            !headers
                && oauth.is_none()
                && update.auth_type.is_absent()
                && update.user_headers.value().is_none(),
            "headers and OAuth settings are for a server at a URL; give a command its secrets with --env"
        );
        return Ok(());
    }
    ensure!(
        update.env.value().is_none() && update.cwd.value().is_none(),
        "--env and --cwd are for a command; give a server at a URL its secrets with --header"
    );
    ensure!(
        update.sandbox.value().is_none(),
        "--read, --write and --no-network are for a command, and this server is at a URL"
    );
    match (auth_type, oauth) {
        (AuthType::Headers, Some(_)) => {
            bail!("OAuth settings need --client-id, and not `--auth headers`")
        }
        (AuthType::Headers, None) => {}
        _ if headers => bail!("a server has either headers or OAuth credentials; --auth chooses"),
        (AuthType::AzureAd, Some(config)) if config.token_url.value().is_some() => {
            bail!("--token-url is not for Azure AD, whose endpoint follows from --tenant-id")
        }
        _ => {}
    }
    Ok(())
}
