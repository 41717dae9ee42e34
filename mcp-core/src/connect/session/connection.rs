//! One handshake, in one revision.

use rmcp::model::ProtocolVersion;
use serde_json::json;
use std::sync::Arc;
use tracing::Instrument;

use super::{Request, ServerInfo, sender::Sender, settings::client_info, spans};
use crate::{
    Json, JsonObject,
    connect::Error,
    json::member,
    protocol::{RpcError, method, revision},
};

/// A link on which the handshake has succeeded.
pub(super) struct Connection {
    pub sender: Sender,
    pub server: Arc<ServerInfo>,
}

impl Connection {
    /// Runs `server/discover` or `initialize`, whichever `version` has.
    pub async fn start(sender: Sender, version: &ProtocolVersion) -> Result<Self, Error> {
        let method = if sender.is_modern { method::DISCOVER } else { method::INITIALIZE };
        let span = spans::request(&sender.settings.dialer, method, &JsonObject::new());
        let outcome = match sender.is_modern {
            true => discover(&sender).instrument(span.clone()).await,
            false => initialize(&sender, version).instrument(span.clone()).await,
        };
        let server = outcome.inspect_err(|error| spans::fail(&span, error))?;
        span.record("mcp.protocol.version", &*server.protocol_version);
        Ok(Self { sender, server: Arc::new(server) })
    }
}

async fn discover(sender: &Sender) -> Result<ServerInfo, Error> {
    let version = revision::MODERN.as_str();
    let lists_ours = |object: &Json, key| {
        let listed = object.to_object().and_then(|it| member::<Vec<String>>(&it, key));
        listed.is_some_and(|listed| listed.iter().any(|it| it == version))
    };
    // A refusal names the revisions to try instead. Ours among them is worth one more request.
    let invites_retry = |error: &RpcError| {
        error.code == RpcError::UNSUPPORTED_VERSION
            && error.data.as_ref().is_some_and(|data| lists_ours(data, "supported"))
    };
    let request = Request::new(method::DISCOVER);
    let result = match sender.send(&request).await {
        Err(error) if error.rpc().is_some_and(invites_retry) => sender.send(&request).await?,
        outcome => outcome?,
    };
    if !lists_ours(&result, "supportedVersions") {
        return Err(Error::protocol(format!("the server does not offer revision {version}")));
    }
    Ok(ServerInfo::read(&result, version, true))
}

async fn initialize(sender: &Sender, version: &ProtocolVersion) -> Result<ServerInfo, Error> {
    let request = Request::new(method::INITIALIZE)
        .param("protocolVersion", Json::of(version))
        .param("capabilities", Json::of(&sender.settings.capabilities))
        .param("clientInfo", client_info());
    let server = ServerInfo::read(&sender.send(&request).await?, version.as_str(), false);
    sender.link.set_protocol_version(Some(&server.protocol_version));
    sender.link.post(&json!({"jsonrpc": "2.0", "method": method::INITIALIZED})).await;
    Ok(server)
}
