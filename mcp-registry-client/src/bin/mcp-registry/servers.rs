//! The commands that act on servers.

use std::collections::HashSet;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use futures_util::TryStreamExt;
use mcp_core::HttpUrl;
use mcp_registry_client::{
    AuthType, ListQuery, McpServer, McpServerConnection, McpServerTool, McpServerUpdate,
    McpServers, Patch, TransportKind,
};

use crate::{
    context::{Context, find_server},
    fields::{Clear, Edit, Fields},
    output::{self, Confirm, count, quoted},
    paths, show,
};

#[derive(Args)]
#[command(override_usage = "mcp-registry add [OPTIONS] <NAME> <URL>\n       \
                      mcp-registry add [OPTIONS] <NAME> -- <COMMAND> [ARGS]...")]
pub struct Add {
    /// A name of your choice, unique in the project
    name: String,
    /// The server's MCP endpoint
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    url: Option<String>,
    /// The program that the registry launches, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    fields: Fields,
}

impl Add {
    pub async fn run(self, context: &Context) -> Result<()> {
        if let Some(Err(why)) = self.url.as_deref().map(str::parse::<HttpUrl>) {
            bail!("{why}; to add a command, put `--` before it");
        }
        let mut fields =
            self.fields.to_update(self.url.as_deref(), &self.command, &Edit::default())?;
        let client = context.client().await?;
        paths::anchor_typed(&mut fields, None, client.is_local())?;
        let created = client.mcp_servers().create(fields.name(&self.name).into()).await?;
        context.show(&created, || {
            format!("Added {} with the id {}.", quoted(&self.name), created.id)
        })?;
        context.hint(connect_hint(&self.name));
        Ok(())
    }
}

fn connect_hint(name: &str) -> String {
    format!("Discover its tools with `mcp-registry connect {}`.", quoted(name))
}

#[derive(Args)]
pub struct List {
    /// Only servers whose name or description holds this text
    #[arg(short, long, value_name = "TEXT")]
    search: Option<String>,
}

impl List {
    pub async fn run(self, context: &Context) -> Result<()> {
        let query = self.search.iter().fold(ListQuery::new(), ListQuery::search);
        let servers: Vec<_> =
            context.client().await?.mcp_servers().matching(query).try_collect().await?;
        context.show(&servers, || match (servers.is_empty(), &self.search) {
            (false, _) => show::servers(&servers),
            (true, Some(_)) => "No server matches.".into(),
            (true, None) => {
                "No servers yet. Use `mcp-registry add` or `mcp-registry import`.".into()
            }
        })
    }
}

#[derive(Args)]
pub struct Get {
    /// The server's name or id
    server: String,
    /// Show its headers, URL and arguments whole, as --json does
    #[arg(long)]
    show_secrets: bool,
}

impl Get {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let text = show::server(&server, self.show_secrets);
        let is_masked = text != show::server(&server, true);
        context.show(&server, || text)?;
        if is_masked {
            context.hint("What could be a secret is masked; --show-secrets shows it.");
        }
        // A registry that has no status has no such report either.
        if !context.json && server.status.is_some() && server.available_tools.is_some() {
            hint_at_odd_tools(context, &servers.last_discovery(&server.id).await?);
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Update {
    /// The server's name or id
    server: String,
    /// A new program and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// A new name
    #[arg(long)]
    name: Option<String>,
    /// A new MCP endpoint
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// Remove a setting. Repeatable
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    clear: Vec<Clear>,
    /// Remove one header. Repeatable
    #[arg(long, value_name = "NAME")]
    remove_header: Vec<String>,
    /// Let the stored headers follow the server to another origin, without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    fields: Fields,
}

impl Update {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let servers = client.mcp_servers();
        let stored = find_server(&servers, &self.server).await?;
        let edit =
            Edit { stored: Some(&stored), clear: &self.clear, remove_headers: &self.remove_header };
        let update = self.fields.to_update(self.url.as_deref(), &self.command, &edit)?;
        let new_origin = self.url.as_deref().and_then(|url| stored.other_origin(url));
        if let Some(origin) = &new_origin {
            self.confirm_move(&stored, &update, origin)?;
        }
        let mut update = self.name.iter().fold(update, McpServerUpdate::name);
        ensure!(
            update != McpServerUpdate::new(),
            "nothing to change; see `mcp-registry update --help`"
        );
        paths::anchor_typed(&mut update, stored.cwd.as_deref(), client.is_local())?;
        let keeps_env = update.env.is_absent();
        let keeps_secret = update.auth_config.value().is_none_or(|it| it.new_secret().is_none());
        let lists = [&update.allowed_tools, &update.denied_tools];
        let named: Vec<_> = lists.into_iter().filter_map(Patch::value).flatten().cloned().collect();
        let server = servers.update(&stored.id, update).await?;
        note_unknown_tools(&server.name, server.available_tools.as_deref(), &named);
        context.show(&server, || show::server(&server, false))?;
        let moved = (&server.command, &server.args, &server.cwd)
            != (&stored.command, &stored.args, &stored.cwd);
        if moved && keeps_env && !server.env_names.is_empty() {
            output::note(
                "Its variables were entered for the old command: give them again with --env.",
            );
        }
        if new_origin.is_some() && keeps_secret && server.auth_config.is_some() {
            output::note(
                "Its client secret was entered for the old origin: give it again with --client-secret-env.",
            );
        }
        context.hint(connect_hint(&server.name));
        Ok(())
    }

    /// A typo in a host name must not hand a token to a stranger.
    fn confirm_move(
        &self,
        stored: &McpServer,
        update: &McpServerUpdate,
        origin: &str,
    ) -> Result<()> {
        let uses_headers = update.auth_type.value().is_none_or(|it| *it == AuthType::Headers);
        let headers = update.headers.clone().apply(stored.headers.clone()).filter(|_| uses_headers);
        let given_again = self.fields.headers()?;
        let mut following: Vec<_> = headers.unwrap_or_default().into_keys().collect();
        following.retain(|name| given_again.get(name).is_none());
        if self.yes || following.is_empty() {
            return Ok(());
        }
        let following = following.join(", ");
        ensure!(
            output::has_terminal(),
            "the stored headers ({following}) would be sent to {origin}, which is another origin; \
             give them again, drop them with `--clear headers`, or agree with --yes"
        );
        output::ask(&format!("Send the stored headers ({following}) to {origin} from now on?"))
    }
}

#[derive(Args)]
pub struct Remove {
    /// The server's name or id
    server: String,
    #[command(flatten)]
    confirm: Confirm,
}

impl Remove {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        self.confirm.ask(&format!("Remove {} and its secrets for good?", quoted(&server.name)))?;
        let removed = servers.delete(&server.id).await?;
        context.show(&removed, || format!("Removed {}.", quoted(&server.name)))
    }
}

#[derive(Args)]
pub struct Connect {
    /// The server's name or id
    server: String,
    #[command(flatten)]
    user_headers: crate::call::UserHeaders,
}

impl Connect {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let name = quoted(&server.name);
        let user_headers = self.user_headers.read()?;
        let connecting = connect_showing_progress(context, &servers, &server.id, &user_headers);
        let outcome = output::spin(&format!("Connecting to {name}"), connecting).await?;
        let tools = &outcome.available_tools;
        context.show(&outcome, || match outcome.connected {
            true => format!(
                "Connected to {name}: {}.\n\n{}",
                count(tools.len(), "tool"),
                show::tools(tools)
            ),
            false => String::new(),
        })?;
        hint_at_odd_tools(context, &outcome);
        ensure!(outcome.connected, "{}", outcome.error.as_deref().unwrap_or("cannot connect"));
        let listed = server.allowed_tools.iter().flatten().chain(&server.denied_tools);
        note_unknown_tools(&server.name, Some(tools), listed);
        hint_at_held_tools(context, &servers, &server).await
    }
}

fn hint_at_odd_tools(context: &Context, discovery: &McpServerConnection) {
    for reason in &discovery.skipped_tools {
        context.hint(format!("Skipped: {reason}"));
    }
    for change in &discovery.mended_tools {
        context.hint(format!("Mended at the gateway: {change}"));
    }
}

/// A first `npx` or `uvx` can take minutes, which is longer than the registry holds one request.
async fn connect_showing_progress(
    context: &Context,
    servers: &McpServers,
    id: &str,
    user_headers: &mcp_core::Headers,
) -> Result<McpServerConnection> {
    let connecting = async {
        loop {
            let outcome = servers.connect_with(id, user_headers).await?;
            if outcome.stage != Some(mcp_registry_client::ConnectStage::Starting) {
                return Ok(outcome);
            }
        }
    };
    let showing = async {
        let mut shown = None;
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            let status = servers.get(id).await.ok().and_then(|server| server.status);
            let Some(status) =
                status.filter(|it| it.state == mcp_registry_client::ServerState::Starting)
            else {
                continue;
            };
            let line = status
                .progress
                .map_or("Still starting".into(), |text| format!("Still starting ({text})"));
            if shown.replace(line.clone()).as_ref() != Some(&line) {
                context.hint(line);
            }
        }
    };
    tokio::select! {
        outcome = connecting => outcome,
        never = showing => never,
    }
}

/// A pinned server's tools are shown whole, though the gateway may be holding some back.
async fn hint_at_held_tools(
    context: &Context,
    servers: &McpServers,
    server: &McpServer,
) -> Result<()> {
    if server.pinned && !servers.review_tools(&server.id).await?.pending.is_empty() {
        context.hint(format!(
            "\nIt is pinned, and new or changed tools are held until `mcp-registry approve {}`.",
            quoted(&server.name)
        ));
    }
    Ok(())
}

/// A mistyped name would leave a tool served that was to be denied. It is no error, since the
/// server may get such a tool later.
pub fn note_unknown_tools<'a>(
    server: &str,
    tools: Option<&[McpServerTool]>,
    names: impl IntoIterator<Item = &'a String>,
) {
    let Some(tools) = tools else { return };
    let offered: HashSet<_> = tools.iter().map(|tool| &tool.name).collect();
    let server = quoted(server);
    for name in names.into_iter().filter(|name| !offered.contains(name)) {
        output::note(format!(
            "warning: {server} has no tool named {name:?}; `mcp-registry tools {server}` shows them"
        ));
    }
}

#[derive(Args)]
pub struct Tools {
    /// The server's name or id
    server: String,
    /// Show this tool in full, with its arguments
    tool: Option<String>,
}

impl Tools {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let McpServer { name, connected, available_tools, .. } = &server;
        let connect = format!("`mcp-registry connect {}`", quoted(name));
        let tools = available_tools
            .as_ref()
            .with_context(|| format!("{} has never been connected; run {connect}", quoted(name)))?;
        if !connected {
            context.hint(format!("These may be out of date; {connect} refreshes them."));
        }
        let Some(wanted) = &self.tool else {
            context.show(tools, || match tools.is_empty() {
                true => "The server has no tools.".into(),
                false => show::tools(tools),
            })?;
            return hint_at_held_tools(context, &servers, &server).await;
        };
        let tool = tools.iter().find(|tool| tool.name == *wanted).with_context(|| {
            format!("no tool is named {wanted:?}; `mcp-registry tools {}` shows them", quoted(name))
        })?;
        context.show(tool, || show::tool(tool))
    }
}

#[derive(Args)]
pub struct Trust {
    /// The server's name or id
    server: String,
    #[command(flatten)]
    confirm: Confirm,
}

impl Trust {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let name = quoted(&server.name);
        // On standard error, so that the question never comes without it.
        let rows = [show::target(&server, true), show::confinement(&server)].concat();
        output::note(format!("{}\n{}", output::details(rows), grant(&server)));
        self.confirm.ask(&format!("Trust {name}?"))?;
        let trusted = servers.trust(&server.id, server.revision).await?;
        context.show(&trusted, || format!("Trusted {name}."))?;
        context.hint(connect_hint(&server.name));
        Ok(())
    }
}

fn grant(server: &McpServer) -> String {
    let mut text = String::from(match server.transport {
        TransportKind::Stdio => "Trust lets the registry run this command as its own OS user.",
        TransportKind::Http => {
            "Trust lets the registry reach these addresses, even on its own host or private network."
        }
    });
    if server.trusted == Some(false) && server.env_names.len() > server.env_to_review.len() {
        text += "\nA variable that is shown without its value holds a credential and nothing else.";
    }
    if !server.user_headers.is_empty() {
        text += "\nCallers' own values for the user headers will be sent to this URL.";
    }
    text
}
