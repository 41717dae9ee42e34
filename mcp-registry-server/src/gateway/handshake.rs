//! `initialize` and `server/discover`.

use axum::response::Response;
use mcp_core::{
    Json, JsonObject,
    protocol::{header::SESSION_ID, meta, revision},
};
use tracing::Instrument;

use super::{
    GatewayRequest,
    error_reply::ErrorReply,
    message::Message,
    reply::{Reply, RequiredFields},
    session_id,
};
use crate::{
    CallError,
    calls::{Description, Scope},
};

impl GatewayRequest {
    pub(super) async fn handshake(
        mut self,
        id: Json,
        mut message: Message,
    ) -> Result<Response, ErrorReply> {
        let observed = self.observe(&mut message);
        let (role, is_modern) = (self.context.who().role(), message.is_modern);
        let session = (!is_modern).then(|| self.registry.calls.sessions.begin(self.context.who()));
        if let Some(session) = &session {
            let client = session_id::client_declaring(message.params.get("capabilities"));
            self.context.caller.client = client.in_session(&session.id, &session.ended);
        }
        let described = self.description(&message).instrument(observed.span.clone()).await;
        let described = observed.end(described.map_err(|it| ErrorReply::of(it, role, is_modern)));
        let result = Json::of(&described.map_err(|error| error.answering(Some(id.clone())))?);
        let needs = RequiredFields::of(&message.method, is_modern);
        let mut response = Reply::result(&id, result, needs).into_short_response();
        if let Some(session) = session {
            let signed = session_id::sign(&self, &session.id, agreed_revision(&message));
            response.headers_mut().insert(SESSION_ID, signed);
        }
        Ok(response)
    }

    async fn description(&self, message: &Message) -> Result<JsonObject, CallError> {
        let Description { mut identity, instructions, capabilities } = self
            .registry
            .calls
            .describe(&self.context, message.is_modern)
            .await
            .or_else(super::sign_in::as_description)?;
        let mut result = JsonObject::from([("capabilities".into(), Json::of(&capabilities))]);
        result.extend(instructions.map(|it| ("instructions".into(), Json::of(&it))));
        let name = match &self.context.scope {
            Scope::Merged => "mcp-registry",
            Scope::Server(server) => &server.settings.name,
        };
        identity.entry("name".into()).or_insert_with(|| Json::of(name));
        identity.entry("version".into()).or_insert_with(|| Json::of(env!("CARGO_PKG_VERSION")));
        if message.is_modern {
            let fields = JsonObject::from([(meta::SERVER_INFO.to_owned(), Json::of(&identity))]);
            result.insert("supportedVersions".into(), Json::of(&[revision::MODERN.as_str()]));
            result.insert("_meta".into(), Json::of(&fields));
        } else {
            result.insert("protocolVersion".into(), Json::of(agreed_revision(message)));
            result.insert("serverInfo".into(), Json::of(&identity));
        }
        Ok(result)
    }
}

/// The legacy revision that the client asks for, or else our newest.
fn agreed_revision(initialize: &Message) -> &str {
    let asked = initialize.param("protocolVersion").filter(|it: &&str| revision::is_legacy(it));
    asked.unwrap_or(revision::LEGACY[0].as_str())
}
