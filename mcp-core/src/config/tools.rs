//! Which of a server's tools a file allows. A restriction is kept, or its entry is held back.

use std::collections::BTreeSet;

use super::{Error, HeldBack, document::Node};
use crate::ToolFilter;

const ALLOWING_KEYS: &[&str] =
    &["allowedTools", "allowed_tools", "includeTools", "enabled_tools", "enabledTools"];
const DENYING_KEYS: &[&str] = &[
    "deniedTools",
    "denied_tools",
    "excludeTools",
    "disabled_tools",
    "disabledTools",
    "disallowedTools",
    "blockedTools",
];
const WILDCARDS: [char; 2] = ['*', '?'];
/// Each rule is tried on each server.
const MAX_RULES: usize = 1000;

/// A setting outside the server list, which names a tool by its server and its own name.
pub(super) struct Rule<'a> {
    pattern: &'a str,
    allows: bool,
}

/// The rules of a file. A later one overrides an earlier one.
#[derive(Default)]
pub(super) struct Rules<'a> {
    /// OpenCode's, about `SERVER_TOOL`.
    opencode: Vec<Rule<'a>>,
    /// Devin's and Claude's `permissions.deny`, about `mcp__SERVER__TOOL`.
    denials: Vec<Rule<'a>>,
    /// Gemini CLI's `tools.exclude`, which names a tool with or without its server.
    exclusions: Vec<&'a str>,
}

impl<'a> Rules<'a> {
    /// `settings` are other files whose denials hold for this one's servers.
    pub fn read(
        root: &'a Node<'a>,
        settings: &'a [Node<'a>],
        is_opencode: bool,
    ) -> Result<Self, Error> {
        let lists =
            settings.iter().chain([root]).filter_map(|it| it.get("permissions")?.get("deny"));
        let denied = lists.flat_map(Node::items).filter_map(Node::scalar);
        let denied = denied.filter(|it| it.starts_with("mcp__"));
        let mut rules = Self::default();
        rules.denials.extend(denied.map(|pattern| Rule { pattern, allows: false }));
        let excluded =
            root.get("tools").and_then(|all| all.get("exclude")).or(root.get("excludeTools"));
        let excluded = excluded.map_or(&[][..], Node::items).iter().filter_map(Node::scalar);
        // One such as `run_shell_command(rm)` is about a built-in tool.
        rules.exclusions.extend(excluded.filter(|name| !name.contains('(')));
        if is_opencode {
            let named = ["tools", "permission"].into_iter().filter_map(|key| root.get(key));
            let named = named.flat_map(Node::members).map(|(name, it)| (Some(name), Some(it)));
            let listed = root.list(&["permissions"]).iter();
            let listed =
                listed.map(|it| (it.get("action").and_then(Node::scalar), it.get("effect")));
            rules.opencode.extend(named.chain(listed).filter_map(|(pattern, effect)| {
                let allows = !matches!(effect?.scalar()?, "false" | "deny");
                Some(Rule { pattern: pattern?, allows })
            }));
        }
        if rules.opencode.len() + rules.denials.len() + rules.exclusions.len() > MAX_RULES {
            return Err(Error::TooManyRules { limit: MAX_RULES });
        }
        Ok(rules)
    }

    /// The tools that the rules leave to a server.
    fn filter(&self, server: &str) -> Result<ToolFilter, HeldBack> {
        let mut filter = ToolFilter::default();
        let server = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        for (rules, prefix) in
            [(&self.opencode, format!("{server}_")), (&self.denials, format!("mcp__{server}__"))]
        {
            rules.iter().try_for_each(|rule| rule.apply(&prefix, &mut filter))?;
        }
        let prefixes = [format!("{server}__"), format!("mcp_{server}_")];
        for name in &self.exclusions {
            let is_bare = !name.contains("__") && !name.starts_with("mcp_");
            let own = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
            filter.denied.extend(own.or(is_bare.then_some(name)).map(str::to_owned));
        }
        Ok(filter)
    }
}

impl Rule<'_> {
    /// `prefix` stands before the server's own name for each of its tools.
    fn apply(&self, prefix: &str, filter: &mut ToolFilter) -> Result<(), HeldBack> {
        let Self { pattern, allows } = *self;
        let (start, wild) = pattern.split_at(pattern.find(WILDCARDS).unwrap_or(pattern.len()));
        let names_server = prefix.strip_suffix("__") == Some(pattern);
        if names_server || wild == "*" && prefix.starts_with(start) {
            *filter = if allows { ToolFilter::default() } else { ToolFilter::only([""; 0]) };
        } else if let Some(tool) = pattern.strip_prefix(prefix).filter(|_| wild.is_empty()) {
            if allows {
                filter.denied.remove(tool);
                filter.allowed.iter_mut().for_each(|names| _ = names.insert(tool.into()));
            } else {
                filter.denied.insert(tool.into());
            }
        } else if !allows
            && !wild.is_empty()
            && (prefix.starts_with(start) || start.starts_with(prefix))
        {
            return Err(blocks_by_pattern(pattern));
        }
        Ok(())
    }
}

fn blocks_by_pattern(pattern: &str) -> HeldBack {
    HeldBack::Unusable(format!(
        "the file blocks tools by the pattern `{pattern:.200}`; list their whole names instead"
    ))
}

/// Every list of the entry applies, whichever client's spelling it has, and so do the file's rules.
pub(super) fn filter(name: &str, entry: &Node, rules: &Rules) -> Result<ToolFilter, HeldBack> {
    let mut filter = rules.filter(name)?;
    let (mut allowing, mut denied) = (Vec::new(), Vec::new());
    for key in ALLOWING_KEYS {
        allowing.extend(entry.strings(&[key])?);
    }
    for key in DENYING_KEYS {
        denied.extend(entry.strings(&[key])?.into_iter().flatten());
    }
    // `tools` is a list of names in GitHub Copilot's files, and holds settings in others.
    allowing.extend(entry.strings(&["tools"]).ok().flatten());
    if let Some(tools) = entry.get("tools") {
        allowing.extend(tools.strings(&["include"]).ok().flatten());
        denied.extend(tools.strings(&["exclude"]).ok().flatten().into_iter().flatten());
        let is_off = |tool: &Node| matches!(tool.get("enabled").unwrap_or(tool), Node::Bool(false));
        denied.extend(tools.members().filter(|(_, tool)| is_off(tool)).map(|(name, _)| name));
    }
    for tool in denied {
        match tool {
            "*" => allowing.push(Vec::new()),
            _ if tool.contains(WILDCARDS) => return Err(blocks_by_pattern(tool)),
            _ => _ = filter.denied.insert(tool.into()),
        }
    }
    for names in allowing.into_iter().filter(|names| !names.contains(&"*")) {
        let names = BTreeSet::from_iter(names.into_iter().map(str::to_owned));
        filter.allowed = Some(filter.allowed.map_or(names.clone(), |earlier| &earlier & &names));
    }
    if let Some(allowed) = &mut filter.allowed {
        *allowed = &*allowed - &std::mem::take(&mut filter.denied);
    }
    Ok(filter)
}
