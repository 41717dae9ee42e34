//! Which of a server's tools a file allows. A restriction is kept, or its entry is held back.

use std::collections::BTreeSet;

use super::{
    HeldBack,
    document::{Node, wrong_type},
    rules::{Rules, WILDCARDS, blocks_by_pattern},
};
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

/// Every list of the entry applies, whichever client's spelling it has, and so do the file's rules.
pub(super) fn filter(name: &str, entry: &Node, rules: &Rules) -> Result<ToolFilter, HeldBack> {
    let (mut filter, by_rules) = (ToolFilter::default(), rules.filters(name)?);
    let (mut allowing, mut denied) = (Vec::<Vec<_>>::new(), Vec::new());
    for ruled in &by_rules {
        allowing.extend(ruled.allowed.iter().map(|it| it.iter().map(String::as_str).collect()));
        denied.extend(ruled.denied.iter().map(String::as_str));
    }
    for key in ALLOWING_KEYS {
        allowing.extend(entry.strings(&[key])?);
    }
    for key in DENYING_KEYS {
        denied.extend(entry.strings(&[key])?.into_iter().flatten());
    }
    // `tools` is a list of names in GitHub Copilot's files, and holds settings in others.
    match entry.get("tools") {
        Some(tools @ Node::Map(_)) => {
            allowing.extend(tools.strings(&["include"])?);
            denied.extend(tools.strings(&["exclude"])?.into_iter().flatten());
            for (name, tool) in tools.members() {
                match tool.get("enabled").unwrap_or(tool) {
                    Node::Bool(false) => denied.push(name),
                    Node::List(_) if !matches!(name, "include" | "exclude") => {
                        return Err(wrong_type("tools", "a list, or have `include` or `exclude`"));
                    }
                    _ => {}
                }
            }
        }
        Some(all) if matches!(all.scalar(), Some("*" | "true")) => {}
        _ => allowing.extend(entry.strings(&["tools"])?),
    }
    for tool in each_name(denied) {
        match tool {
            "*" => allowing.push(Vec::new()),
            _ if tool.contains(WILDCARDS) => return Err(blocks_by_pattern(tool)),
            _ => _ = filter.denied.insert(tool.into()),
        }
    }
    for names in allowing.into_iter().map(each_name).filter(|names| !names.contains(&"*")) {
        let names = BTreeSet::from_iter(names.into_iter().map(str::to_owned));
        filter.allowed = Some(filter.allowed.map_or(names.clone(), |earlier| &earlier & &names));
    }
    if let Some(allowed) = &mut filter.allowed {
        *allowed = &*allowed - &std::mem::take(&mut filter.denied);
    }
    Ok(filter)
}

/// People also write `["a, b"]`. Taken as one name, that would block neither tool.
fn each_name(items: Vec<&str>) -> Vec<&str> {
    let names = items.into_iter().flat_map(|item| item.split([',', ';', '\n'])).map(str::trim);
    names.filter(|name| !name.is_empty()).collect()
}
