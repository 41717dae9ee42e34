//! Where in a document the servers are.

use std::path::Path;

use super::{Client, Error, document::Node, server};
use crate::ToolFilter;

pub(super) enum Listing<'a> {
    Servers(ServerList<'a>),
    /// `server.json` documents.
    Manifests(&'a [Node<'a>]),
}

#[derive(Default)]
pub(super) struct ServerList<'a> {
    pub servers: Vec<(&'a str, &'a Node<'a>)>,
    /// Set if only one client keeps its list under this key.
    pub client: Option<Client>,
    /// VS Code's declarations of what to prompt for.
    pub inputs: &'a [Node<'a>],
    /// The server names that the rest of the file switches on or off.
    pub switches: ToolFilter,
    pub project: Option<&'a str>,
}

impl ServerList<'_> {
    /// Gemini CLI's file is a plain `settings.json`, but no other client has these keys.
    pub fn looks_like_gemini(&self, root: &Node) -> bool {
        root.at(&["security", "auth"]).or(root.get("selectedAuthType")).is_some()
            || self.servers.iter().any(|(_, entry)| entry.any(&["httpUrl", "trust"]).is_some())
    }
}

/// The path to an object, the key of its server list, and the client that this layout gives away.
const LISTS: &[(&[&str], &str, Option<Client>)] = &[
    (&[], "mcpServers", None),
    (&[], "mcp_servers", Some(Client::Codex)),
    (&[], "context_servers", Some(Client::Zed)),
    (&[], "servers", Some(Client::VsCode)),
    (&[], "mcp.servers", Some(Client::VsCode)),
    (&["mcp"], "servers", Some(Client::VsCode)),
    (&["settings"], "mcp.servers", Some(Client::VsCode)),
    (&["settings", "mcp"], "servers", Some(Client::VsCode)),
    (&["customizations", "vscode", "mcp"], "servers", Some(Client::VsCode)),
];

/// The document's lists, the one that takes precedence first.
pub(super) fn find<'a>(
    root: &'a Node<'a>,
    project: Option<&Path>,
    default_name: Option<&'a str>,
) -> Result<Vec<Listing<'a>>, Error> {
    if let Some(manifests) = manifests(root) {
        return Ok(vec![Listing::Manifests(manifests)]);
    }
    if let Some(servers) = opencode_servers(root)? {
        let client = Some(Client::OpenCode);
        return Ok(vec![Listing::Servers(ServerList { servers, client, ..Default::default() })]);
    }
    let mut lists = Vec::new();
    for &(path, key, client) in LISTS {
        let Some(parent) = root.at(path) else { continue };
        if let Some(servers) = servers_under(parent, key)? {
            let inputs = parent.list(&["inputs", "mcp.inputs"]);
            let switches = gemini_switches(root);
            lists.push(ServerList { servers, client, inputs, switches, project: None });
        }
    }
    let mut found = !lists.is_empty();
    for (directory, settings) in root.get("projects").into_iter().flat_map(Node::members) {
        let Ok(Some(servers)) = servers_under(settings, "mcpServers") else { continue };
        found = true;
        let denied = names(settings.get("disabledMcpServers")).unwrap_or_default();
        let list = ServerList {
            servers,
            client: Some(Client::ClaudeCode),
            inputs: &[],
            switches: ToolFilter { allowed: None, denied },
            project: Some(directory),
        };
        match project {
            None => lists.push(list),
            Some(wanted) if wanted == Path::new(directory) => {
                lists.iter_mut().for_each(|user| user.switches = list.switches.clone());
                lists.insert(0, list);
            }
            Some(_) => {}
        }
    }
    if !found {
        lists.push(bare_map(root, default_name)?);
    }
    Ok(lists.into_iter().map(Listing::Servers).collect())
}

/// OpenCode keeps its servers under `mcp`, and from version 2 under `mcp.servers`. VS Code and Gemini
/// CLI use those keys too, so it is the entries that tell.
fn opencode_servers<'a>(root: &'a Node<'a>) -> Result<Option<Vec<(&'a str, &'a Node<'a>)>>, Error> {
    let Some(mcp) = root.get("mcp").filter(|_| root.get("mcpServers").is_none()) else {
        return Ok(None);
    };
    let is_server = |node: &Node| server::has_target(node) || node.get("enabled").is_some();
    let mut servers = Vec::from_iter(mcp.members().filter(|(_, node)| is_server(node)));
    let is_version_1 = servers.iter().any(|(_, node)| server::has_target(node));
    if !mcp.get("servers").is_some_and(server::has_target) {
        servers.extend(servers_under(mcp, "servers")?.into_iter().flatten());
    }
    let has_its_type = |(_, node): &(&str, &Node)| {
        matches!(node.get("type").and_then(Node::scalar), Some("local" | "remote"))
    };
    let schema = root.get("$schema").and_then(Node::scalar).unwrap_or_default();
    let is_opencode =
        is_version_1 || servers.iter().any(has_its_type) || schema.contains("opencode.ai");
    Ok(is_opencode.then_some(servers))
}

/// One `server.json`, or several as a catalogue's API lists them.
fn manifests<'a>(root: &'a Node<'a>) -> Option<&'a [Node<'a>]> {
    let is_manifest = |node: &Node| {
        let node = node.get("server").unwrap_or(node);
        node.get("name").is_some()
            && ["remotes", "packages"]
                .iter()
                .any(|key| matches!(node.get(key), Some(Node::List(_))))
    };
    if is_manifest(root) {
        return Some(std::slice::from_ref(root));
    }
    Some(root.get("servers").unwrap_or(root).items()).filter(|list| list.iter().any(is_manifest))
}

/// A key that was pasted twice gives the servers of both.
fn servers_under<'a>(
    parent: &'a Node<'a>,
    key: &str,
) -> Result<Option<Vec<(&'a str, &'a Node<'a>)>>, Error> {
    let mut found = None;
    for (_, list) in parent.members().filter(|(name, _)| *name == key) {
        let servers: &mut Vec<_> = found.get_or_insert_default();
        match list {
            Node::Null => {}
            Node::Map(_) => servers.extend(list.members().filter(|member| !is_remark(member))),
            Node::List(items) => servers.extend(
                items
                    .iter()
                    .map(|item| (item.get("name").and_then(Node::scalar).unwrap_or(""), item)),
            ),
            _ => return Err(Error::NoServers(format!("`{key}` must map names to servers"))),
        }
    }
    Ok(found)
}

/// Plain JSON has no comments, so people write `"//": "…"` or `"_comment": "…"`.
fn is_remark((name, value): &(&str, &Node)) -> bool {
    name.starts_with(['/', '_', '#', '$']) && !value.is_map()
}

fn bare_map<'a>(
    root: &'a Node<'a>,
    default_name: Option<&'a str>,
) -> Result<ServerList<'a>, Error> {
    let servers: Vec<_> = root.members().filter(|(_, value)| value.is_map()).collect();
    // One server's `env` or `transport` can hold a `url` too.
    let has_setting = root.members().any(|member| !member.1.is_map() && !is_remark(&member));
    let has_target = server::has_target(root);
    if !(has_target && has_setting) && servers.iter().any(|(_, value)| server::has_target(value)) {
        return Ok(ServerList { servers, ..Default::default() });
    }
    if let Some(name) = default_name.filter(|_| has_target) {
        return Ok(ServerList { servers: vec![(name, root)], ..Default::default() });
    }
    Err(Error::NoServers(
        if has_target {
            r#"the file is one server without a name; wrap it as {"mcpServers": {"NAME": …}}"#
        } else if root.members().next().is_none() && root.items().is_empty() {
            "the file is empty"
        } else {
            "expected `mcpServers`, `servers`, `context_servers`, `mcp_servers` or `mcp` at the top level, \
             or a server.json with `remotes` or `packages`"
        }
        .to_owned(),
    ))
}

fn gemini_switches(root: &Node) -> ToolFilter {
    let list = |key, older| names(root.at(&["mcp", key]).or(root.get(older)));
    ToolFilter {
        allowed: list("allowed", "allowMCPServers").filter(|names| !names.is_empty()),
        denied: list("excluded", "excludeMCPServers").unwrap_or_default(),
    }
}

fn names(list: Option<&Node>) -> Option<std::collections::BTreeSet<String>> {
    Some(list?.items().iter().filter_map(Node::scalar).map(str::to_owned).collect())
}
