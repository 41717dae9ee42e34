//! `initialize` and `server/discover`.

use axum::response::{IntoResponse, Response};
use mcp_core::{Json, JsonObject};
use serde_json::json;
use tracing::Instrument;

use super::{
    Visit,
    message::{LEGACY, MODERN, Message},
    reply::{Needs, Refusal, Reply},
    session_id,
};
use crate::service::{Fault, Scope};

impl Visit {
    pub(super) async fn introduce(self, id: Json, mut message: Message) -> Response {
        let observed = self.observe(&mut message);
        let (role, is_modern) = (self.caller.who.role(), message.is_modern);
        let result = match self.introduction(&message).instrument(observed.span.clone()).await {
            Ok(result) => Json::of(&result),
            Err(fault) => {
                return observed
                    .refused(Refusal::of(fault, role, is_modern))
                    .answering(Some(id))
                    .into_response();
            }
        };
        observed.answered();
        let needs = Needs::of(&message.method, is_modern);
        let mut response = Reply::result(&id, result, needs).into_json(None);
        if !is_modern {
            let (session, signed) = session_id::issue(&self);
            // Spares the session's first request a query. It cannot fail, as it makes none itself.
            let _ = self.registry.client_session(&session, true).await;
            response.headers_mut().insert(session_id::HEADER, signed);
        }
        response
    }

    async fn introduction(&self, message: &Message) -> Result<JsonObject, Fault> {
        let mut result = JsonObject::new();
        let (name, mut identity) = match &self.scope {
            Scope::Merged => {
                result
                    .insert("capabilities".into(), json!({"tools": {"listChanged": true}}).into());
                ("mcp-registry", JsonObject::new())
            }
            Scope::Server(server) => {
                let described =
                    self.registry.describe(self.caller.clone(), server.clone(), message.is_modern);
                let (info, capabilities) = described.await?;
                result.insert("capabilities".into(), Json::of(&capabilities));
                result.extend(
                    info.instructions.as_ref().map(|it| ("instructions".into(), Json::of(it))),
                );
                (server.settings.name.as_str(), info.identity.clone())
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
