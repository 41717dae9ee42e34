//! The settings outside a server list that allow or block its tools.

use std::borrow::Cow;

use super::{Client, Error, HeldBack, document::Node};
use crate::ToolFilter;

pub(super) const WILDCARDS: [char; 2] = ['*', '?'];
/// Each rule is tried on each server.
const MAX_RULES: usize = 1000;

/// Names tools by their server and their own name.
struct Rule<'a> {
    pattern: Cow<'a, str>,
    allows: bool,
}

/// Rules of one notation. A later one overrides an earlier one.
struct RuleList<'a> {
    /// What stands before and after the server's name. `None` if the rules name tools alone.
    around_server: Option<(&'static str, &'static str)>,
    rules: Vec<Rule<'a>>,
}

/// The rules of a file. A tool must pass each list.
pub(super) struct Rules<'a>(Vec<RuleList<'a>>);

impl<'a> Rules<'a> {
    /// `settings` are other files whose denials hold for this one's servers.
    pub fn read(
        root: &'a Node<'a>,
        settings: &'a [Node<'a>],
        client: Option<Client>,
    ) -> Result<Self, Error> {
        let mut lists = vec![claude_denials(settings.iter().chain([root]))];
        lists.extend(gemini_exclusions(root));
        match client {
            Some(Client::OpenCode) => lists.extend(opencode_rules(root)),
            Some(Client::Zed) => lists.extend([zed_permissions(root), zed_profile(root)]),
            _ => {}
        }
        lists.retain(|list| !list.rules.is_empty());
        if lists.iter().map(|list| list.rules.len()).sum::<usize>() > MAX_RULES {
            return Err(Error::TooManyRules { limit: MAX_RULES });
        }
        Ok(Self(lists))
    }

    /// What each list leaves to a server.
    pub fn filters(&self, server: &str) -> Result<Vec<ToolFilter>, HeldBack> {
        self.0.iter().map(|list| list.filter(server)).collect()
    }
}

/// `permissions.deny`, which Devin has too.
fn claude_denials<'a>(files: impl Iterator<Item = &'a Node<'a>>) -> RuleList<'a> {
    let denied = files.flat_map(|file| file.texts_at(&["permissions", "deny"]));
    RuleList::denying(Some(("mcp__", "__")), denied.filter(|it| it.starts_with("mcp__")))
}

/// `tools.exclude` names a tool alone, or with its server in an older or a newer way.
fn gemini_exclusions<'a>(root: &'a Node<'a>) -> [RuleList<'a>; 3] {
    let excluded = root.texts_at(&["tools", "exclude"]).chain(root.texts_at(&["excludeTools"]));
    // One such as `run_shell_command(rm)` is about a built-in tool.
    let (newer, rest): (Vec<_>, Vec<_>) =
        excluded.filter(|name| !name.contains('(')).partition(|name| name.starts_with("mcp_"));
    let (older, alone): (Vec<_>, Vec<_>) = rest.into_iter().partition(|name| name.contains("__"));
    [
        RuleList::denying(None, alone),
        RuleList::denying(Some(("", "__")), older),
        RuleList::denying(Some(("mcp_", "_")), newer),
    ]
}

/// A list for each notation, so that a broad rule in one lifts no denial in another. Each has the rules
/// for every agent, and then those for the agent that OpenCode starts with.
fn opencode_rules<'a>(root: &'a Node<'a>) -> [RuleList<'a>; 3] {
    let name = root.text_at(&["default_agent"]).unwrap_or("build");
    ["tools", "permission", "permissions"].map(|key| {
        let own = ["agents", "agent", "mode"].map(|agents| root.at(&[agents, name, key]));
        let mut rules = Vec::new();
        for setting in [root.get(key)].into_iter().chain(own).flatten() {
            rules.extend(Rule::new("*", setting.scalar()));
            // An object has an effect for each resource, and an MCP tool's is `*`.
            rules.extend(setting.members().filter_map(|(pattern, effect)| {
                Rule::new(pattern, effect.get("*").unwrap_or(effect).scalar())
            }));
            rules.extend(setting.items().iter().filter_map(|listed| {
                let rule = Rule::new(listed.text_at(&["action"])?, listed.text_at(&["effect"]))?;
                let is_partial = listed.text_at(&["resource"]).is_some_and(|it| it != "*");
                (!(is_partial && rule.allows)).then_some(rule)
            }));
        }
        RuleList { around_server: Some(("", "_")), rules }
    })
}

fn zed_permissions<'a>(root: &'a Node<'a>) -> RuleList<'a> {
    let all = Rule::new("*", root.text_at(&["agent", "tool_permissions", "default"]));
    let tools = root.at(&["agent", "tool_permissions", "tools"]).into_iter();
    let tools = tools.flat_map(Node::members);
    let each = tools.filter_map(|(name, tool)| Rule::new(name, tool.text_at(&["default"])));
    RuleList { around_server: Some(("mcp:", ":")), rules: all.into_iter().chain(each).collect() }
}

/// The profile that Zed starts with, if the file defines it.
fn zed_profile<'a>(root: &'a Node<'a>) -> RuleList<'a> {
    let name = root.text_at(&["agent", "default_profile"]).unwrap_or("write");
    let mut rules = Vec::new();
    if let Some(profile) = root.at(&["agent", "profiles", name]) {
        let built_in = if name == "write" { "true" } else { "false" };
        let all = profile.text_at(&["enable_all_context_servers"]).or(Some(built_in));
        rules.extend(Rule::new("*", all));
        for (server, preset) in profile.get("context_servers").into_iter().flat_map(Node::members) {
            let tools = preset.get("tools").into_iter().flat_map(Node::members);
            rules.extend(
                tools.filter_map(|(tool, is_on)| {
                    Rule::new(format!("{server}:{tool}"), is_on.scalar())
                }),
            );
        }
    }
    RuleList { around_server: Some(("", ":")), rules }
}

impl<'a> RuleList<'a> {
    fn denying(
        around_server: Option<(&'static str, &'static str)>,
        patterns: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let rules = patterns.into_iter().map(|it| Rule { pattern: it.into(), allows: false });
        Self { around_server, rules: rules.collect() }
    }

    fn filter(&self, server: &str) -> Result<ToolFilter, HeldBack> {
        // The clients differ in which characters of a server's name they keep.
        let keeping = |kept: &str| {
            server.replace(|c: char| !c.is_ascii_alphanumeric() && !kept.contains(c), "_")
        };
        let mut prefixes =
            Vec::from([server.to_owned(), keeping("-.:"), keeping("-")].map(|name| {
                self.around_server
                    .map_or(String::new(), |(before, after)| [before, &name, after].concat())
            }));
        prefixes.dedup();
        let mut filter = ToolFilter::default();
        for rule in &self.rules {
            prefixes.iter().try_for_each(|prefix| rule.apply(prefix, &mut filter))?;
        }
        Ok(filter)
    }
}

impl<'a> Rule<'a> {
    /// To ask first counts as allowing.
    fn new(pattern: impl Into<Cow<'a, str>>, effect: Option<&str>) -> Option<Self> {
        Some(Self { pattern: pattern.into(), allows: !matches!(effect?, "false" | "deny") })
    }

    /// `prefix` stands before the server's own name for each of its tools.
    fn apply(&self, prefix: &str, filter: &mut ToolFilter) -> Result<(), HeldBack> {
        let (pattern, allows) = (&*self.pattern, self.allows);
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

pub(super) fn blocks_by_pattern(pattern: &str) -> HeldBack {
    HeldBack::Unusable(format!(
        "the file blocks tools by the pattern `{pattern:.200}`; list their whole names instead"
    ))
}
