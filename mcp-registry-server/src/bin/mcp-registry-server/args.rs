use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use clap::{
    CommandFactory, FromArgMatches, Parser, Subcommand,
    builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser},
};
use ipnet::IpNet;
use mcp_core::{
    HttpUrl, Secret,
    registry::{DEFAULT_ADDRESS, Means},
};
use mcp_registry_server::{Config, EncryptionKey};

/// Keys are never flags, which other users of the machine can read.
const KEY_VARIABLES: &str = "\
Keys are read from the environment alone:
  MCP_REGISTRY_OPERATOR_KEY    Any 32 or more characters. Default: made on the first start, shown once
  MCP_REGISTRY_ENCRYPTION_KEY  32 bytes in base64. Default: made on the first start, in the data directory";

/// A self-hosted registry of MCP servers. With no command, it serves.
#[derive(Parser)]
#[command(name = "mcp-registry-server", version, after_help = KEY_VARIABLES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// The address to serve on
    #[arg(long, env = "MCP_REGISTRY_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    pub listen: String,

    /// Where the database and its encryption key are kept [default: the platform's data directory]
    #[arg(long, env = "MCP_REGISTRY_DATA_DIR", value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,

    /// A postgres:// URL, which replicas can share [default: SQLite in the data directory]
    #[arg(long, env = "MCP_REGISTRY_DATABASE_URL", value_name = "URL", global = true)]
    #[arg(hide_env_values = true)]
    database_url: Option<String>,

    /// How the log on standard error is written: text or json [default: text]
    #[arg(long, env = "MCP_LOG_FORMAT", value_name = "FORMAT", global = true)]
    pub log_format: Option<mcp_core::telemetry::LogFormat>,

    #[command(flatten)]
    reach: Reach,

    #[command(flatten)]
    limits: Limits,

    #[command(flatten)]
    gateway: crate::gateway_args::GatewayArgs,

    #[command(flatten)]
    sign_in: crate::sign_in_args::SignInArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Copy the SQLite database to a new file, even while it is being served
    Backup {
        /// The file to create
        file: PathBuf,
    },
    /// Revoke the operator key that the server made, and make another
    ReplaceOperatorKey,
    /// Encrypt everything with a new key: MCP_REGISTRY_NEW_ENCRYPTION_KEY, or a random one
    RotateEncryptionKey,
    /// Print the OpenAPI description
    #[command(hide = true)]
    Openapi,
    /// Print a shell's completion script
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching servers")]
struct Reach {
    /// A private network that servers may be in without an operator's trust; repeatable
    #[arg(long, env = "MCP_REGISTRY_ALLOW_NETWORK", value_name = "CIDR")]
    #[arg(value_delimiter = ',', value_parser = network)]
    allow_network: Vec<IpNet>,

    /// A variable of this process's environment that launched commands get too; repeatable
    #[arg(long, env = "MCP_REGISTRY_PASS_ENV", value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,

    /// The best means to try for confining launched commands
    #[arg(long, env = "MCP_REGISTRY_CONFINEMENT", value_name = "MEANS", value_parser = means())]
    #[arg(default_value = "namespaces")]
    confinement: Means,

    /// Let every key use commands where nothing confines them, though a command can then read the operator's key
    #[arg(long, env = "MCP_REGISTRY_ALLOW_UNCONFINED_COMMANDS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    allow_unconfined_commands: bool,

    /// Use the proxy in HTTPS_PROXY and HTTP_PROXY, which must then keep private addresses out itself
    #[arg(long, env = "MCP_REGISTRY_PROXY_FROM_ENV")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    proxy_from_env: bool,

    /// Where Azure AD tokens come from [default: https://login.microsoftonline.com]
    #[arg(long, env = "MCP_REGISTRY_AZURE_AUTHORITY", value_name = "URL")]
    #[allow(rustdoc::bare_urls, reason = "this is help text")]
    azure_authority: Option<HttpUrl>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// The size of a REST body
    #[arg(long, env = "MCP_REGISTRY_MAX_BODY_BYTES", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_body_bytes)]
    max_body_bytes: usize,

    /// The length of a name, at most 300
    #[arg(long, env = "MCP_REGISTRY_MAX_NAME_CHARS", value_name = "N")]
    // A longer one might not fit an entry of a PostgreSQL index.
    #[arg(value_parser = positive().range(1..=300))]
    #[arg(default_value_t = defaults().input_limits.max_name_chars)]
    max_name_chars: usize,

    /// The length of a description
    #[arg(long, env = "MCP_REGISTRY_MAX_DESCRIPTION_CHARS", value_name = "N")]
    #[arg(default_value_t = defaults().input_limits.max_description_chars)]
    max_description_chars: usize,

    /// The headers of one server, at most 1000
    #[arg(long, env = "MCP_REGISTRY_MAX_HEADERS", value_name = "N")]
    #[arg(value_parser = positive().range(1..=1000))]
    #[arg(default_value_t = defaults().input_limits.max_headers)]
    max_headers: usize,

    /// The size of one MCP message
    #[arg(long, env = "MCP_REGISTRY_MAX_MESSAGE_BYTES", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().limits.max_message_bytes)]
    max_message_bytes: usize,

    /// The tools of one server
    #[arg(long, env = "MCP_REGISTRY_MAX_TOOLS", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().limits.max_tools)]
    max_tools: usize,

    /// The pages of one server's listing
    #[arg(long, env = "MCP_REGISTRY_MAX_PAGES", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().limits.max_pages)]
    max_pages: usize,

    /// Connection attempts under way at once
    #[arg(long, env = "MCP_REGISTRY_MAX_CONNECTS", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_connects)]
    max_connects: usize,

    /// The time for a connection attempt, with its token and its listing
    #[arg(long, env = "MCP_REGISTRY_CONNECT_TIMEOUT", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = defaults().limits.connect_timeout.as_secs())]
    connect_timeout: u64,

    /// The time for one tool call
    #[arg(long, env = "MCP_REGISTRY_CALL_TIMEOUT", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = defaults().limits.call_timeout.as_secs())]
    call_timeout: u64,

    /// The time that requests get to finish when the server is told to stop
    #[arg(long, env = "MCP_REGISTRY_DRAIN_TIMEOUT", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = defaults().drain_timeout.as_secs())]
    drain_timeout: u64,
}

impl Args {
    /// Container files pass an unset variable on as an empty one. One that says where the data is
    /// stays an error, since the default would put the data somewhere else.
    pub fn read() -> Self {
        let command = Self::command().mut_args(|arg| {
            let is_empty = arg.get_env().and_then(std::env::var_os).is_some_and(|it| it.is_empty());
            let places_data = matches!(arg.get_id().as_str(), "data_dir" | "database_url");
            if is_empty && !places_data { arg.env(None) } else { arg }
        });
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        let platform = || Some(directories::BaseDirs::new()?.data_local_dir().join("mcp-registry"));
        let data_dir = self.data_dir.clone().or_else(platform);
        let mut config =
            Config::new(data_dir.context("there is no home directory; pass --data-dir")?);
        config.database_url = self.database_url.as_ref().map(Secret::from);
        config.encryption_key = encryption_key("MCP_REGISTRY_ENCRYPTION_KEY")?;
        config.operator_key = secret("MCP_REGISTRY_OPERATOR_KEY")?;

        let (reach, limits) = (&self.reach, &self.limits);
        config.allow_networks.clone_from(&reach.allow_network);
        config.pass_env.clone_from(&reach.pass_env);
        config.confinement = reach.confinement;
        config.allow_unconfined_commands = reach.allow_unconfined_commands;
        config.proxy_from_env = reach.proxy_from_env;
        config.azure_authority.clone_from(&reach.azure_authority);

        config.max_body_bytes = limits.max_body_bytes;
        config.max_connects = limits.max_connects;
        config.drain_timeout = Duration::from_secs(limits.drain_timeout);
        config.input_limits.max_name_chars = limits.max_name_chars;
        config.input_limits.max_description_chars = limits.max_description_chars;
        config.input_limits.max_headers = limits.max_headers;
        config.limits.max_message_bytes = limits.max_message_bytes;
        config.limits.max_tools = limits.max_tools;
        config.limits.max_pages = limits.max_pages;
        config.limits.connect_timeout = Duration::from_secs(limits.connect_timeout);
        config.limits.call_timeout = Duration::from_secs(limits.call_timeout);
        config.gateway = self.gateway.config()?;
        config.sign_in = self.sign_in.config()?;
        Ok(config)
    }
}

pub fn encryption_key(variable: &str) -> anyhow::Result<Option<EncryptionKey>> {
    let key = secret(variable)?.map(|text| text.expose().parse());
    key.transpose().with_context(|| format!("cannot use {variable}"))
}

/// An empty variable counts as unset, which is how container files pass one on.
pub fn secret(variable: &str) -> anyhow::Result<Option<Secret>> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    let text = value.map(|value| value.to_str().map(Secret::from));
    text.map(|text| text.with_context(|| format!("{variable} is not UTF-8"))).transpose()
}

/// A bare address is a network of one.
fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let parsed = text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
    parsed.map_err(|_| "expected a network such as 10.0.0.0/8, or one address")
}

fn means() -> impl TypedValueParser<Value = Means> {
    let names = PossibleValuesParser::new(["namespaces", "landlock", "none"]);
    names.try_map(|name| serde_json::from_value(name.into()))
}

fn defaults() -> Config {
    Config::new("")
}

pub fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

pub fn seconds() -> RangedU64ValueParser {
    RangedU64ValueParser::new().range(1..=86_400)
}
