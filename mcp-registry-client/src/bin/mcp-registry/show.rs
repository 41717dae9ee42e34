//! Servers and tools as text.

use mcp_core::secrets::masking::{MASK, Masker};
use mcp_registry_client::{
    McpServer, McpServerSummary, McpServerTool, Secret, ServerStatus, Sharing,
};

use crate::output::{self, details, quoted, summary, table};

pub fn servers(servers: &[McpServerSummary]) -> String {
    let row = |server: &McpServerSummary| {
        [
            server.name.clone(),
            server.transport.to_string(),
            status(server.status.as_ref(), server.connected, server.pinned),
            server.tool_count.map_or("-".into(), |count| count.to_string()),
            server.url.as_ref().map_or("-".into(), |url| Masker::default().url(url.expose())),
            summary(server.description.as_deref()),
        ]
    };
    table(&["NAME", "TRANSPORT", "STATUS", "TOOLS", "URL", "DESCRIPTION"], servers.iter().map(row))
}

/// The hosted service has no status, only the outcome of the last connection attempt.
fn status(status: Option<&ServerStatus>, connected: bool, pinned: bool) -> String {
    let of_last_attempt = || if connected { "connected" } else { "not connected" }.to_owned();
    let state = status.map_or_else(of_last_attempt, |status| status.state.to_string());
    if pinned { state + ", pinned" } else { state }
}

pub fn server(server: &McpServer, show_secrets: bool) -> String {
    let mut rows = vec![("Name", server.name.clone()), ("Id", server.id.clone())];
    rows.extend(server.description.clone().map(|text| ("Description", text)));
    rows.push(("Transport", server.transport.to_string()));
    rows.extend(target(server, show_secrets));
    for (name, value) in server.headers.iter().flatten() {
        let value = if show_secrets { value.expose() } else { MASK };
        rows.push(("Header", format!("{name}: {value}")));
    }
    if let Some(auth) = &server.auth_config {
        rows.push(("Auth", server.auth_type.to_string()));
        let keys = [
            ("Tenant id", &auth.tenant_id),
            ("Client id", &auth.client_id),
            ("Client secret", &auth.client_secret_preview),
            ("Scope", &auth.scope),
        ];
        rows.extend(keys.into_iter().filter_map(|(label, value)| Some((label, value.clone()?))));
    }
    rows.extend(server.allowed_tools.as_deref().map(|names| {
        ("Allowed tools", if names.is_empty() { "none".into() } else { names.join(", ") })
    }));
    rows.extend(server.sign_in.map(|mode| ("Sign-in", mode.to_string())));
    rows.extend(list("Denied tools", &server.denied_tools));
    rows.extend(server.rate.map(|rate| ("Rate", rate.to_string())));
    rows.extend(confinement(server));
    rows.extend(server.trusted.map(|yes| ("Trusted", if yes { "yes" } else { "no" }.into())));
    rows.extend(
        (server.sharing != Sharing::Caller).then(|| ("Sharing", server.sharing.to_string())),
    );
    rows.extend(server.connect_timeout_seconds.map(|it| ("Connect timeout", format!("{it} s"))));
    rows.extend(server.call_timeout_seconds.map(|it| ("Call timeout", format!("{it} s"))));
    rows.push(("Status", status(server.status.as_ref(), server.connected, server.pinned)));
    if let Some(ServerStatus { since, error, progress, .. }) = server.status.clone() {
        let facts = [("Since", since), ("Last error", error), ("Progress", progress)];
        rows.extend(facts.into_iter().filter_map(|(label, value)| Some((label, value?))));
    }
    rows.extend(server.available_tools.as_ref().map(|tools| ("Tools", tools.len().to_string())));
    details(rows)
}

/// All that trust covers.
pub fn target(server: &McpServer, show_secrets: bool) -> Vec<(&'static str, String)> {
    let address = |url: &Secret| match show_secrets {
        true => url.expose().to_owned(),
        false => Masker::default().url(url.expose()),
    };
    let mut rows = Vec::from_iter(server.url.as_ref().map(|url| ("URL", address(url))));
    let token_url = server.auth_config.as_ref().and_then(|auth| auth.token_url.as_ref());
    rows.extend(token_url.map(|url| ("Token URL", address(url))));
    if let Some(command) = server.command.as_deref() {
        let args = match show_secrets {
            true => server.args.iter().map(|arg| arg.expose().to_owned()).collect(),
            false => Masker::default().arguments(command, &server.args),
        };
        let words = [command].into_iter().chain(args.iter().map(String::as_str));
        rows.push(("Command", words.map(quoted).collect::<Vec<_>>().join(" ")));
    }
    rows.extend(server.cwd.clone().map(|directory| ("Directory", directory)));
    let mut unseen = server.env_names.clone();
    for (name, value) in server.env_to_review.iter().filter(|_| show_secrets) {
        unseen.retain(|other| other != name);
        rows.push(("Environment", format!("{}={}", quoted(name), quoted(value.expose()))));
    }
    rows.extend(list("Environment", &unseen));
    if let Some(sandbox) = &server.sandbox {
        rows.extend(sandbox.read.iter().map(|path| ("May read", path.clone())));
        rows.extend(sandbox.write.iter().map(|path| ("May write", path.clone())));
        rows.extend((!sandbox.network).then(|| ("Network", "none".into())));
    }
    rows.extend(list("User headers", &server.user_headers));
    rows
}

/// What the registry enforces on a command, and what it cannot.
pub fn confinement(server: &McpServer) -> Vec<(&'static str, String)> {
    let Some(report) = &server.confinement else { return Vec::new() };
    let mut rows = vec![("Confinement", report.means.to_string())];
    rows.extend(report.enforced.iter().map(|it| ("Enforced", it.describe().into())));
    rows.extend(report.not_enforced.iter().map(|it| ("Not enforced", it.describe().into())));
    rows.extend(
        list("No new files", &report.fixed_folders)
            .map(|(label, folders)| (label, format!("directly in {folders}"))),
    );
    rows.extend(report.operators_only.then(|| ("Usable by", "operator keys alone".into())));
    rows
}

fn list(label: &'static str, names: &[String]) -> Option<(&'static str, String)> {
    (!names.is_empty()).then(|| (label, names.join(", ")))
}

pub fn tools(tools: &[McpServerTool]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    let row = |tool: &McpServerTool| [tool.name.clone(), summary(tool.description.as_deref())];
    table(&["TOOL", "DESCRIPTION"], tools.iter().map(row))
}

pub fn tool(tool: &McpServerTool) -> String {
    // The indented form is for reading; `--json` gives the schema exactly.
    let schema = tool.input_schema.parse::<serde_json::Value>().ok();
    let schema = schema.and_then(|schema| output::json(&schema).ok());
    let hints = tool.annotations.as_ref().map(|hints| format!("\nHints: {hints}\n"));
    format!(
        "{}\n\n{}\n{}\nArguments: {}",
        quoted(&tool.name),
        tool.description.as_deref().unwrap_or("No description.").trim(),
        hints.unwrap_or_default(),
        schema.unwrap_or_else(|| tool.input_schema.to_string()),
    )
}
