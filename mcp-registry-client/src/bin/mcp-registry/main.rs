//! `mcp-registry`: the command line of the MCP registry.

mod audit;
mod call;
mod context;
mod export;
mod fields;
mod grants;
mod groups;
mod import;
mod keys;
mod log;
mod log_reader;
mod output;
mod paths;
mod people;
mod project_file;
mod projects;
mod review;
mod search;
mod servers;
mod show;
mod sign_in;
mod times;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use mcp_core::{telemetry, trace};
use mcp_registry_client::{Error, ErrorCode};
use tracing::{Instrument, Level, field::Empty, info_span};

use crate::context::Context;

/// Registers MCP servers with a registry, and manages its projects and keys.
#[derive(Parser)]
#[command(
    name = "mcp-registry",
    version,
    after_help = "The key comes from MCP_REGISTRY_API_KEY, or from the login that \
                  mcp-registry-server saved on its first start."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    /// Register a server by its URL, or by the command that starts it
    Add(servers::Add),
    /// List the servers
    #[command(alias = "ls")]
    List(servers::List),
    /// Show a server's settings
    Get(servers::Get),
    /// Change a server's settings
    Update(servers::Update),
    /// Remove a server and its secrets
    #[command(aliases = ["rm", "delete"])]
    Remove(servers::Remove),
    /// Connect to a server and discover its tools
    Connect(servers::Connect),
    /// Sign in to a server that wants OAuth, in your browser
    SignIn(sign_in::SignIn),
    /// Show the tools that were last discovered
    Tools(servers::Tools),
    /// Find tools by what they do, and show what listing them all costs a model
    Search(search::Search),
    /// Call a tool through the gateway
    Call(call::Call),
    /// Show how a server's tools have changed, field by field
    Diff(review::Diff),
    /// Let the gateway serve the changed tools of a pinned server
    Approve(review::Approve),
    /// Take back the approval of tools, so that the gateway holds them again
    Withdraw(review::Withdraw),
    /// Show the latest tool calls
    Log(log::Log),
    /// Let the registry launch a server's command or reach its private address
    Trust(servers::Trust),
    /// Register the servers of an MCP client's config file, or of a server.json
    Import(import::Import),
    /// Print a config for an MCP client that points at the gateway
    Export(export::Export),
    /// Show who changed what
    Audit(audit::Audit),
    /// Print the project's servers and groups as TOML, without secrets
    Dump,
    /// Make the project match such a file, all or nothing
    Apply(project_file::Apply),
    /// Give many keys or people the same servers, role and rate
    Groups(groups::Groups),
    /// List, issue, change, rotate and revoke API keys
    Keys(keys::Keys),
    /// List, disable and enable the people who sign in at the identity provider
    People(people::People),
    /// List, create and remove projects
    Projects(projects::Projects),
    /// Print a completion script
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add(command) => command.run(context).await,
            Self::List(command) => command.run(context).await,
            Self::Get(command) => command.run(context).await,
            Self::Update(command) => command.run(context).await,
            Self::Remove(command) => command.run(context).await,
            Self::Connect(command) => command.run(context).await,
            Self::SignIn(command) => command.run(context).await,
            Self::Tools(command) => command.run(context).await,
            Self::Search(command) => command.run(context).await,
            Self::Call(command) => command.run(context).await,
            Self::Diff(command) => command.run(context).await,
            Self::Approve(command) => command.run(context).await,
            Self::Withdraw(command) => command.run(context).await,
            Self::Log(command) => command.run(context).await,
            Self::Trust(command) => command.run(context).await,
            Self::Import(command) => command.run(context).await,
            Self::Export(command) => command.run(context).await,
            Self::Audit(command) => command.run(context).await,
            Self::Dump => project_file::dump(context).await,
            Self::Apply(command) => command.run(context).await,
            Self::Groups(command) => command.run(context).await,
            Self::Keys(command) => command.run(context).await,
            Self::People(command) => command.run(context).await,
            Self::Projects(command) => command.run(context).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "mcp-registry", &mut script);
                output::print(&String::from_utf8(script)?)
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let Cli { command, context } = Cli::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
    let _telemetry = telemetry::start("mcp-registry", Level::WARN, None);
    let name = format_args!("mcp-registry {}", matches.subcommand_name().unwrap_or_default());
    let span =
        info_span!("command", otel.name = name, otel.status_code = Empty, error.type = Empty);
    let outcome = command.run(&context).instrument(span.clone()).await;
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    trace::fail(&span, "_OTHER");
    output::note(format!("error: {error:#}"));
    if let Some(advice) = error.downcast_ref().and_then(advice) {
        output::note(advice);
    }
    ExitCode::FAILURE
}

fn advice(error: &Error) -> Option<String> {
    let advice = match error {
        Error::Unreachable { .. } => {
            "Start one with `mcp-registry-server`, or set MCP_REGISTRY_URL to a running one."
        }
        Error::NoKey { saved_for: None, .. } => {
            "Or start `mcp-registry-server` on this machine: its first start saves a login."
        }
        Error::Login(_) => "Remove that file, or set MCP_REGISTRY_URL and MCP_REGISTRY_API_KEY.",
        Error::Timeout(_) | Error::ConnectionLost(_) => {
            "The request may have had its effect: check before you repeat it."
        }
        Error::Api { failure, .. } => match failure.code {
            ErrorCode::Unauthorized => "Set MCP_REGISTRY_API_KEY to a key of this registry.",
            ErrorCode::Forbidden => "An operator can issue a key with `mcp-registry keys create`.",
            ErrorCode::NameTaken => "Choose another name, or update the one that has it.",
            ErrorCode::StaleRevision => "Run the command again to see what has changed.",
            ErrorCode::Internal | ErrorCode::Unavailable => {
                let id = failure.request_id.as_ref()?;
                return Some(format!("The registry's log has more under request {id}."));
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(advice.to_owned())
}
