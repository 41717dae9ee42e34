//! The capabilities that the command line names.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, bail};
use mcp_capability::Mcp;
use mcp_core::config::{self, Entry, Reader};

use crate::{arguments::Arguments, report};

const TOKEN_VARIABLE: &str = "MCP_AUTHORIZATION_TOKEN";

pub fn capabilities(arguments: &Arguments) -> Result<Vec<Mcp>> {
    let mut servers: Vec<Mcp> = arguments.mcp.iter().map(|text| from_url(text)).collect();
    let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
    match (token, &mut servers[..]) {
        (None, _) => {}
        (Some(token), [only]) => *only = only.clone().authorization_token(token),
        (Some(_), []) => report::warning(&format!("{TOKEN_VARIABLE} is unused without --mcp")),
        (Some(_), _) => bail!(
            "{TOKEN_VARIABLE} is for a single --mcp, so that no server gets another's token; give several servers their headers in --mcp-config"
        ),
    }
    for path in &arguments.mcp_config {
        servers
            .extend(from_config(path).with_context(|| format!("cannot use {}", path.display()))?);
    }
    let mut ids = HashSet::new();
    if let Some(id) = servers.iter().filter_map(Mcp::resolved_id).find(|id| !ids.insert(id.clone()))
    {
        bail!("two servers share the id `{id}`; give each a name of its own, as in --mcp NAME=URL");
    }
    let configured = servers.into_iter().map(|mut server| {
        if !arguments.allow_tool.is_empty() {
            server = server.allowed_tools(&arguments.allow_tool);
        }
        if arguments.native { server.prefer_native() } else { server }
    });
    let servers = configured.collect();
    let servers = if arguments.yes { servers } else { crate::confirm::on_terminal(servers) };
    crate::sign_in::equip(servers, arguments)
}

/// As in the clients, a server that cannot be had is left out unless the file requires it.
fn from_config(path: &Path) -> Result<Vec<Mcp>, config::Error> {
    let config = Reader::for_this_process().read_file(path)?;
    config.warnings().for_each(|warning| report::warning(&warning));
    if config.entries.iter().all(|entry| entry.disabled) {
        report::warning(&format!("{} has no enabled server", path.display()));
    }
    let mut servers = Vec::new();
    for Entry { name, server, required, .. } in config.entries.into_iter().filter(|it| !it.disabled)
    {
        match server.map(|entry| Mcp::from(entry).tool_prefix_from_id()) {
            Ok(server) => servers.push(if required { server } else { server.optional() }),
            Err(reason) if !reason.is_fault() => {}
            Err(reason) if required => return Err(config::Error::Entry { name, reason }),
            Err(reason) => report::warning(&format!("going on without {name:?}: {reason}")),
        }
    }
    Ok(servers)
}

fn from_url(text: &str) -> Mcp {
    match text.split_once('=').filter(|(name, _)| !name.contains([':', '/', '?', '.'])) {
        Some((name, url)) => Mcp::url(url).id(name).tool_prefix_from_id(),
        None => Mcp::url(text),
    }
}
