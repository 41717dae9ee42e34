//! A server whose tools are not known until the caller has signed in is listed as one tool.
//! Calling it fails for want of a sign-in, and the gateway answers that with the caller's link.

use std::collections::HashSet;

use serde_json::json;

use super::Scope;
use crate::{
    CallError,
    catalog::{SIGN_IN_TOOL, ServedTools, sign_in_tool_name},
};

/// Adds a tool for each server that awaits a sign-in.
pub(super) fn with_sign_in_tools(
    scope: &Scope,
    listed: Result<ServedTools, CallError>,
) -> Result<ServedTools, CallError> {
    let mut served = match listed {
        Err(CallError::SignInRequired { server_name, message }) => {
            let error = CallError::SignInRequired { server_name: server_name.clone(), message };
            ServedTools { tools: Vec::new(), unavailable: vec![(server_name, error)] }
        }
        listed => listed?,
    };
    let mut names = HashSet::new();
    for (_, error) in &served.unavailable {
        let CallError::SignInRequired { server_name, .. } = error else { continue };
        let name = match scope {
            Scope::Server(_) => SIGN_IN_TOOL.to_owned(),
            Scope::Merged => sign_in_tool_name(server_name),
        };
        let description = format!(
            "The tools of `{server_name}` appear after a sign-in. Call this to get the link for the user."
        );
        let tool = json!({
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": true},
        });
        served.tools.extend(names.insert(name).then(|| tool.into()));
    }
    Ok(served)
}
