use crate::{Json, JsonObject, json::member, protocol::meta};

/// What a server said about itself in the handshake.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The protocol revision in use, such as `2026-07-28`.
    pub protocol_version: String,
    /// Its name for itself.
    pub name: Option<String>,
    /// Its own version.
    pub version: Option<String>,
    /// All that it says of its identity, such as a title and icons, as it came.
    pub identity: JsonObject,
    /// Its advice to a model.
    pub instructions: Option<String>,
    /// Its capabilities as they came: always an object.
    pub capabilities: Json,
    is_modern: bool,
}

impl ServerInfo {
    /// Reads the result of `server/discover` or `initialize`. Every field may be missing.
    pub(super) fn read(result: &Json, requested: &str, is_modern: bool) -> Self {
        let result = result.to_object().unwrap_or_default();
        let identity = member::<JsonObject>(&result, "_meta")
            .and_then(|meta| member::<JsonObject>(&meta, meta::SERVER_INFO))
            .or_else(|| member(&result, "serverInfo"))
            .unwrap_or_default();
        let answered = member::<String>(&result, "protocolVersion")
            .filter(|version| !is_modern && !version.is_empty());
        let capabilities = result.get("capabilities").filter(|it| it.is_object());
        Self {
            protocol_version: answered.unwrap_or_else(|| requested.to_owned()),
            name: member(&identity, "name"),
            version: member(&identity, "version"),
            instructions: member(&result, "instructions").filter(|it: &String| !it.is_empty()),
            capabilities: capabilities.cloned().unwrap_or_else(Json::empty_object),
            identity,
            is_modern,
        }
    }

    /// Whether the revision is 2026-07-28 or later, which has no `initialize` and no sessions.
    pub fn is_modern(&self) -> bool {
        self.is_modern
    }

    /// The extensions that it declares, each with its settings.
    pub fn extensions(&self) -> JsonObject {
        self.capabilities.to_object().and_then(|it| member(&it, "extensions")).unwrap_or_default()
    }

    /// Whether it declares a capability, such as `tools`, `resources`, `prompts` or `logging`.
    pub fn offers(&self, capability: &str) -> bool {
        let declared = self.capabilities.to_object().unwrap_or_default();
        declared.get(capability).is_some_and(|it| !matches!(it.as_str(), "null" | "false"))
    }
}
