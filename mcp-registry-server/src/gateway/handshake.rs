//! `initialize` and `server/discover`.

use axum::response::{IntoResponse, Response};
use mcp_core::{Json, JsonObject};
use serde_json::json;
use tracing::Instrument;

use super::{
    GatewayRequest,
    error_reply::ErrorReply,
    message::{LEGACY, MODERN, Message},
    reply::{Needs, Reply},
    session_id,
};
use crate::{
    CallError,
    calls::{Description, Scope},
};

impl GatewayRequest {
    pub(super) async fn shake_hands(self, id: Json, mut message: Message) -> Response {
        let observed = self.observe(&mut message);
        let (role, is_modern) = (self.context.who().role(), message.is_modern);
        let result = match self.description(&message).instrument(observed.span.clone()).await {
            Ok(result) => Json::of(&result),
            Err(error) => {
                return observed
                    .refused(ErrorReply::of(error, role, is_modern))
                    .answering(Some(id))
                    .into_response();
            }
        };
        observed.answered();
        let needs = Needs::of(&message.method, is_modern);
        let mut response = Reply::result(&id, result, needs).into_short_response();
        if !is_modern {
            let session = self.registry.calls.sessions.begin(self.context.who());
            response.headers_mut().insert(session_id::HEADER, session_id::sign(&self, &session.id));
        }
        response
    }

    async fn description(&self, message: &Message) -> Result<JsonObject, CallError> {
        let mut result = JsonObject::new();
        let (name, mut identity) = match &self.context.scope {
            Scope::Merged => {
                result
                    .insert("capabilities".into(), json!({"tools": {"listChanged": true}}).into());
                ("mcp-registry", JsonObject::new())
            }
            Scope::Server(server) => {
                let Description { identity, instructions, capabilities } =
                    self.registry.calls.describe(&self.context, server, message.is_modern).await?;
                result.insert("capabilities".into(), Json::of(&capabilities));
                result.extend(instructions.map(|it| ("instructions".into(), Json::of(&it))));
                (server.settings.name.as_str(), identity)
            }
        };
        identity.entry("name".into()).or_insert_with(|| Json::of(name));
        identity.entry("version".into()).or_insert_with(|| Json::of(env!("CARGO_PKG_VERSION")));
        if message.is_modern {
            let meta = [("io.modelcontextprotocol/serverInfo".to_owned(), Json::of(&identity))];
            result.insert("supportedVersions".into(), Json::of(&[MODERN]));
            result.insert("_meta".into(), Json::of(&JsonObject::from(meta)));
        } else {
            let version = message.param("protocolVersion").filter(|it| LEGACY.contains(it));
            result.insert("protocolVersion".into(), Json::of(version.unwrap_or(LEGACY[0])));
            result.insert("serverInfo".into(), Json::of(&identity));
        }
        Ok(result)
    }
}
