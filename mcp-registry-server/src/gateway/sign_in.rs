//! Tells a caller inside their client that a server needs their sign-in.
//!
//! Every client shows a tool's result, so the link is one.

use mcp_core::{Json, JsonObject};
use serde_json::json;

use crate::{CallError, Principal, Registry, calls::Description, public_url::RequestAddress};

/// The answer to a request that needs a sign-in, with the caller's link as its message.
pub(super) async fn ask(
    registry: &Registry,
    who: &Principal,
    address: &RequestAddress,
    error: CallError,
    is_tool_call: bool,
) -> Result<Json, CallError> {
    let CallError::SignInRequired { server_name, mut message } = error else { return Err(error) };
    let server = registry.servers.granted(who, &server_name).await;
    if let (Ok(server), Ok(url)) = (server, address.public_url(registry.config())) {
        message = match server.has_each_user_sign_in() {
            true => format!(
                "The user must sign in to MCP server `{server_name}` first. Ask them to open {} and then try again.",
                url.sign_in_link(who, &server)
            ),
            false => format!(
                "MCP server `{server_name}` is not signed in. An editor of the registry must sign in at {}",
                url.sign_in_page(&server)
            ),
        };
    }
    match is_tool_call {
        true => Ok(json!({"content": [{"type": "text", "text": message}], "isError": true}).into()),
        false => Err(CallError::SignInRequired { server_name, message }),
    }
}

/// Lets a client connect to a server that cannot describe itself to this caller yet.
pub(super) fn as_description(error: CallError) -> Result<Description, CallError> {
    let CallError::SignInRequired { .. } = error else { return Err(error) };
    let capabilities = [("tools".to_owned(), json!({"listChanged": true}).into())].into();
    Ok(Description { identity: JsonObject::new(), instructions: None, capabilities })
}
