//! What revision 2026-07-28 adds: discovery, checks on each request, and subscriptions.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Call, Received, Reply, engine,
    state::{Config, Outbox},
    wire::Out,
};

const VERSION: &str = "2026-07-28";

/// Whether the body or the headers say that this is a modern request.
pub(super) fn claims_to_be(message: &Received) -> bool {
    let header = message.header("mcp-protocol-version");
    message.is_modern()
        || message.method() == "server/discover"
        || header.is_some_and(|version| !engine::is_legacy_version(version))
}

pub(super) fn validate(call: &Call, config: &Config) -> Result<(), Reply> {
    let unsupported = |requested: &Value| {
        let data = json!({"supported": [VERSION], "requested": requested});
        Err(Reply::error_with(-32022, "Unsupported protocol version", data).status(400))
    };
    if call.method() == "initialize" && !call.is_modern() {
        return unsupported(&call.params()["protocolVersion"]);
    }
    let version = call.meta("protocolVersion");
    if !version.is_string() || !call.meta("clientCapabilities").is_object() {
        let message = "`_meta` lacks the protocol version or the client's capabilities";
        return Err(Reply::error(-32602, message).status(400));
    }
    expect_header(call, "mcp-protocol-version", version)?;
    if version != VERSION {
        return unsupported(version);
    }
    expect_header(call, "mcp-method", &call.json()["method"])?;
    match call.method() {
        "tools/call" | "prompts/get" => expect_header(call, "mcp-name", &call.params()["name"])?,
        "tasks/get" | "tasks/update" | "tasks/cancel" => {
            expect_header(call, "mcp-name", &call.params()["taskId"])?
        }
        "resources/read" => expect_header(call, "mcp-name", &call.params()["uri"])?,
        _ => {}
    }
    match config.tools.iter().find(|tool| call.method() == "tools/call" && tool.name == call.name())
    {
        Some(tool) => expect_mirrored(call, &tool.definition["inputSchema"], call.arguments()),
        None => Ok(()),
    }
}

/// Checks the headers that a schema's `x-mcp-header` annotations ask for.
fn expect_mirrored(call: &Call, schema: &Value, value: &Value) -> Result<(), Reply> {
    if let Some(name) = schema["x-mcp-header"].as_str() {
        expect_header(call, &format!("mcp-param-{name}"), value)?;
    }
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    properties.try_for_each(|(key, schema)| expect_mirrored(call, schema, &value[key]))
}

fn expect_header(call: &Call, name: &str, value: &Value) -> Result<(), Reply> {
    let expected = match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    let sent = call.header(name).and_then(|sent| {
        match sent.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
            Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
            None => Some(sent.to_owned()),
        }
    });
    if call.http().is_none() || sent == expected {
        return Ok(());
    }
    Err(Reply::error(-32020, format!("the {name} header does not match the body")).status(400))
}

/// Adds the fields that a modern result must have.
pub(super) fn complete(call: &Call, config: &Config, result: &mut Value) {
    let Some(result) = result.as_object_mut().filter(|_| call.is_modern()) else { return };
    let is_complete = result.entry("resultType").or_insert("complete".into()) == "complete";
    if is_complete && matches!(call.method(), "resources/read" | "server/discover") {
        result.entry("ttlMs").or_insert(0.into());
        result.entry("cacheScope").or_insert("private".into());
    }
    if call.method() == "server/discover" {
        let meta = json!({"io.modelcontextprotocol/serverInfo": config.server_info()});
        result.entry("_meta").or_insert(meta);
    }
}

pub(super) fn discover(config: &Config) -> Reply {
    let mut result = engine::introduction(config);
    result["supportedVersions"] = json!([VERSION]);
    Reply::result(result)
}

pub(super) struct Subscription {
    id: Value,
    filter: Value,
    outbox: Outbox,
}

impl Subscription {
    pub fn offer(&self, method: &str, params: &Value) {
        let wanted = match method {
            "notifications/tools/list_changed" => self.filter["toolsListChanged"] == true,
            "notifications/prompts/list_changed" => self.filter["promptsListChanged"] == true,
            "notifications/resources/list_changed" => self.filter["resourcesListChanged"] == true,
            "notifications/resources/updated" => self.filter["resourceSubscriptions"]
                .as_array()
                .is_some_and(|uris| uris.contains(&params["uri"])),
            _ => false,
        };
        if wanted {
            self.send(method, params.clone());
        }
    }

    fn send(&self, method: &str, mut params: Value) {
        params["_meta"]["io.modelcontextprotocol/subscriptionId"] = self.id.clone();
        let _ = self.outbox.send(Out::notification(method, params));
    }
}

/// Serves `subscriptions/listen` until the request is cancelled.
pub(super) async fn listen(call: &Call) -> Reply {
    struct Unsubscribe<'a>(&'a Call, String);
    impl Drop for Unsubscribe<'_> {
        fn drop(&mut self) {
            self.0.state.subscriptions.lock().remove(&self.1);
            self.0.state.changed.notify_waiters();
        }
    }

    let guard = Unsubscribe(call, call.state.next_id("subscription"));
    let filter = call.params()["notifications"].clone();
    let acknowledgement = json!({"notifications": filter});
    let subscription = Subscription { id: call.id().clone(), filter, outbox: call.outbox.clone() };
    {
        // Under one lock, so that no notice falls between the acknowledgement and the listening.
        let mut subscriptions = call.state.subscriptions.lock();
        subscription.send("notifications/subscriptions/acknowledged", acknowledgement);
        subscriptions.insert(guard.1.clone(), subscription);
    }
    call.state.changed.notify_waiters();
    std::future::pending().await
}
