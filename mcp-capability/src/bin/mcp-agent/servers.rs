//! The capabilities that the command line names.

use std::collections::HashSet;

use anyhow::{Result, bail};
use mcp_capability::Mcp;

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
        let found = Mcp::from_config_file_noting(path, |note| report::warning(&note))?;
        if found.is_empty() {
            report::warning(&format!("{} has no enabled server", path.display()));
        }
        servers.extend(found);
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
    crate::sign_in::equip(configured.collect(), arguments)
}

fn from_url(text: &str) -> Mcp {
    match text.split_once('=').filter(|(name, _)| !name.contains([':', '/', '?', '.'])) {
        Some((name, url)) => Mcp::url(url).id(name).tool_prefix_from_id(),
        None => Mcp::url(text),
    }
}
