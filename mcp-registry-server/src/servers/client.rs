//! The program through which a caller asks, as far as a server can tell it from another.

use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_core::{
    Json, JsonObject,
    protocol::{Question, TASKS_EXTENSION},
};
use tokio_util::sync::CancellationToken;

/// The default is a request through the API or the console.
#[derive(Clone, Default)]
pub(crate) struct Client {
    /// Those of its capabilities that the gateway can carry, and their hash. `None` if it is no
    /// MCP client, or has not said.
    capabilities: Option<(Json, u64)>,
    /// A hash of its session's id, and the end of that session.
    pub session: Option<(u64, CancellationToken)>,
    /// Whether a server should be spoken to in an older revision, in which it can ask in mid-call.
    pub prefers_legacy: bool,
}

impl Client {
    pub fn declaring(capabilities: &str) -> Self {
        let mut carried: JsonObject = serde_json::from_str(capabilities).unwrap_or_default();
        // The gateway waits for an older server's tasks itself.
        carried.retain(|name, value| name != "tasks" && value.is_object());
        // It passes on no notice that roots have changed.
        carried.entry("roots".into()).and_modify(|roots| *roots = Json::empty_object());
        if let Some(mut extensions) =
            carried.shift_remove("extensions").and_then(|it| it.to_object())
        {
            extensions.shift_remove(TASKS_EXTENSION);
            carried.extend(
                (!extensions.is_empty()).then(|| ("extensions".into(), Json::of(&extensions))),
            );
        }
        carried.sort_keys();
        let carried = Json::of(&carried);
        Self { capabilities: Some((carried.clone(), hash(carried))), ..Self::default() }
    }

    /// An MCP client with no capabilities.
    pub fn plain() -> Self {
        static PLAIN: std::sync::LazyLock<Client> =
            std::sync::LazyLock::new(|| Client::declaring("{}"));
        PLAIN.clone()
    }

    /// What the gateway declares for itself, so that a server shows all that it has for anyone.
    ///
    /// A server may keep the roots that it was told, so one that `is_shared` is told none. That one
    /// also serves older clients, whose questions it can ask only in their revision.
    pub fn answering_everything(is_shared: bool) -> Self {
        let roots = if is_shared { "" } else { r#""roots":{},"# };
        let apps = r#""io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}"#;
        let client = Self::declaring(&format!(
            r#"{{{roots}"elicitation":{{"form":{{}},"url":{{}}}},"sampling":{{}},"extensions":{{{apps}}}}}"#
        ));
        Self { prefers_legacy: is_shared, ..client }
    }

    pub fn in_session(self, id: &str, ended: &CancellationToken) -> Self {
        Self {
            session: Some((hash(id), ended.clone())),
            prefers_legacy: self.may_answer_questions(),
            ..self
        }
    }

    pub fn capabilities(&self) -> Option<&Json> {
        self.capabilities.as_ref().map(|(capabilities, _)| capabilities)
    }

    pub fn capabilities_hash(&self) -> Option<u64> {
        self.capabilities.as_ref().map(|(_, hash)| *hash)
    }

    pub fn answers(&self, question: Question) -> bool {
        let declared = self.capabilities().and_then(Json::to_object);
        declared.is_some_and(|declared| declared.contains_key(question.capability()))
    }

    /// Quick, and may say yes wrongly.
    pub fn may_answer_questions(&self) -> bool {
        let declared = self.capabilities().map_or("", Json::as_str);
        Question::ALL.iter().any(|question| declared.contains(question.capability()))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
