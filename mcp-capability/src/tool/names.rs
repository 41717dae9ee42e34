//! No two tools of a run may share a name.

use std::collections::HashMap;

use crate::ConfigError;

/// The built-in tool with which the model loads a deferred capability.
pub(crate) const LOAD_TOOL: &str = "load_capability";
/// The built-in tool with which the model finds tools. It gets a `_` more while its name is taken.
pub(crate) const SEARCH_TOOL: &str = "search_tools";

/// Whose tool it is, in words: the capability with this id, or else the agent.
pub(crate) fn describe_owner(id: Option<&str>) -> String {
    id.map_or("the agent".into(), |id| format!("capability `{id}`"))
}

/// Refuses two tools of one name. Each comes with its capability's id, or none if it is the agent's.
pub(crate) fn check_names<'a>(
    tools: impl Iterator<Item = (&'a str, Option<&'a str>)>,
) -> Result<(), ConfigError> {
    let mut owners = HashMap::new();
    for (tool, owner) in tools {
        if let Some(first) = owners.insert(tool, owner) {
            let (first, second) = (describe_owner(first), describe_owner(owner));
            return Err(ConfigError::ToolClash { tool: tool.into(), first, second });
        }
    }
    Ok(())
}
