//! The server that the official MCP conformance suite expects.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Call, FakeServer, FakeTool, Reply};

/// One red pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
/// A header and no samples.
const WAV: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";
const PAUSE: Duration = Duration::from_millis(50);

type Question = (&'static str, &'static str, Value);

/// A server with every tool, resource and prompt that the suite's scenarios name.
pub fn server() -> FakeServer {
    let server = FakeServer::new().name("conformance-fixture");
    let server = server.tools(content_tools()).tools(talking_tools()).tools(asking_tools());
    with_prompts(with_resources(server.tools(schema_tools()).tools(task_tools())))
}

fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

fn image() -> Value {
    json!({"type": "image", "data": PNG, "mimeType": "image/png"})
}

fn embedded(uri: impl Into<Value>, media_type: &str, text: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri.into(), "mimeType": media_type, "text": text}})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn content_tools() -> [FakeTool; 6] {
    let tool = |name, blocks: &[Value]| FakeTool::new(name, Reply::content(blocks.to_vec()));
    let data = embedded("test://mixed-content-resource", "application/json", r#"{"value":123}"#);
    [
        FakeTool::text("test_simple_text", "This is a simple text response for testing."),
        tool("test_image_content", &[image()]),
        tool(
            "test_audio_content",
            &[json!({"type": "audio", "data": WAV, "mimeType": "audio/wav"})],
        ),
        tool(
            "test_embedded_resource",
            &[embedded("test://embedded-resource", "text/plain", "Embedded.")],
        ),
        tool("test_multiple_content_types", &[text("Three kinds:"), image(), data]),
        FakeTool::failing("test_error_handling", "This tool always fails."),
    ]
}

/// Tools that send notifications.
fn talking_tools() -> [FakeTool; 5] {
    let log = async |call: Call| {
        for step in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
            call.log("info", step);
            tokio::time::sleep(PAUSE).await;
        }
        Ok(Reply::text("Logged."))
    };
    let progress = async |call: Call| {
        for done in [0, 50, 100] {
            call.progress(done, 100);
            tokio::time::sleep(PAUSE).await;
        }
        Ok(Reply::text("Done."))
    };
    let trigger = |name, method: &'static str| {
        FakeTool::from_fn(name, move |call| {
            call.broadcast(method, json!({}));
            Reply::text("Announced.")
        })
    };
    [
        FakeTool::from_async("test_tool_with_logging", log),
        FakeTool::from_async("test_logging_tool", log),
        FakeTool::from_async("test_tool_with_progress", progress),
        trigger("test_trigger_tool_change", "notifications/tools/list_changed"),
        trigger("test_trigger_prompt_change", "notifications/prompts/list_changed"),
    ]
}

fn form(key: &'static str, message: impl Into<Value>, properties: Value) -> Question {
    let params = json!({"message": message.into(), "requestedSchema": object(properties)});
    (key, "elicitation/create", params)
}

fn one_field(key: &'static str, field: &str, kind: &str) -> Question {
    form(key, format!("Please give: {field}"), json!({field: {"type": kind}}))
}

fn sample(key: &'static str, prompt: &str) -> Question {
    let messages = json!([{"role": "user", "content": text(prompt)}]);
    (key, "sampling/createMessage", json!({"messages": messages, "maxTokens": 100}))
}

/// Asks round after round, and returns all the answers after `lead`.
fn asking(
    name: &str,
    lead: &'static str,
    rounds: impl Fn(&Call) -> Vec<Vec<Question>> + Send + Sync + 'static,
) -> FakeTool {
    FakeTool::from_async(name, move |call| {
        let rounds = rounds(&call);
        async move {
            let mut answers = Vec::new();
            for questions in rounds {
                answers.extend(call.ask_all(&questions).await?);
            }
            Ok(Reply::text(format!("{lead}: {}", Value::from(answers))))
        }
    })
}

/// Tools that ask the client questions.
fn asking_tools() -> Vec<FakeTool> {
    let fixed =
        |name: &str, lead, rounds: Vec<Vec<Question>>| asking(name, lead, move |_| rounds.clone());
    let once = |name: &str, lead, question| fixed(name, lead, vec![vec![question]]);
    let named = |suffix| format!("test_input_required_result_{suffix}");
    let name = |key| one_field(key, "name", "string");
    let confirm = || one_field("confirm", "ok", "boolean");
    let roots = || ("client_roots", "roots/list", json!({}));
    let all_kinds = vec![name("user_name"), sample("greeting", "Greet me"), roots()];
    let contact = json!({"username": {"type": "string"}, "email": {"type": "string"}});
    vec![
        asking("test_sampling", "LLM response", |call| {
            vec![vec![sample("answer", call.arguments()["prompt"].as_str().unwrap_or_default())]]
        })
        .input_schema(object(json!({"prompt": {"type": "string"}}))),
        asking("test_elicitation", "User response", move |call| {
            vec![vec![form("contact", call.arguments()["message"].clone(), contact.clone())]]
        })
        .input_schema(object(json!({"message": {"type": "string"}}))),
        once("test_elicitation_sep1034_defaults", "Elicitation completed", form_with_defaults()),
        once("test_elicitation_sep1330_enums", "Elicitation completed", form_with_enums()),
        once("test_missing_capability", "Sampled", sample("answer", "Say anything")),
        once("test_streaming_elicitation", "Elicited", name("user_name")),
        once(&named("elicitation"), "Hello", name("user_name")),
        once(&named("sampling"), "Sampled", sample("capital_question", "Name France's capital")),
        once(&named("list_roots"), "Roots", roots()),
        once(&named("request_state"), "state-ok", confirm()),
        once(&named("tampered_state"), "state-ok", confirm()),
        fixed(&named("multiple_inputs"), "Answers", vec![all_kinds.clone()]),
        fixed(
            &named("multi_round"),
            "Answers",
            vec![vec![name("step1")], vec![one_field("step2", "color", "string")]],
        ),
        asking(&named("capabilities"), "Answers", move |call| {
            let can_answer = |(_, method, _): &&Question| {
                call.require_capability(method.split('/').next().unwrap_or_default()).is_ok()
            };
            vec![all_kinds.iter().filter(can_answer).cloned().collect()]
        }),
    ]
}

fn form_with_defaults() -> Question {
    let fields = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    form("profile", "Check these values", fields)
}

fn form_with_enums() -> Question {
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled =
        [1, 2, 3].map(|n| json!({"const": format!("value{n}"), "title": format!("Choice {n}")}));
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    form("choices", "Choose", fields)
}

/// Tools for the scenarios of the tasks extension.
fn task_tools() -> [FakeTool; 7] {
    let greet =
        |name: &Value| Reply::text(format!("Hello, {}!", name.as_str().unwrap_or_default()));
    let compute = async |call: Call| {
        let seconds = call.arguments()["seconds"].as_u64().unwrap_or_default();
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(Reply::text("Computed."))
    };
    let ask_then_work = move |call: Call| async move {
        let answers = call.ask_all(&[one_field("user_name", "name", "string")]).await?;
        Ok(call.start_task(move |_| std::future::ready(Ok(greet(&answers[0]["content"]["name"])))))
    };
    let confirm = || one_field("confirm", "confirm", "boolean");
    [
        FakeTool::from_fn("greet", move |call| greet(&call.arguments()["name"])),
        FakeTool::from_async("slow_compute", compute).as_task(),
        FakeTool::from_fn("failing_job", |call| {
            call.start_task(async |_| Ok(Reply::failure("The job failed.")))
        }),
        FakeTool::new("protocol_error_job", Reply::error(-32603, "The job broke.")).as_task(),
        asking("confirm_delete", "Deleted", move |_| vec![vec![confirm()]]).as_task(),
        asking("multi_input", "Answers", move |_| {
            vec![vec![one_field("name", "name", "string"), confirm()]]
        })
        .as_task(),
        FakeTool::from_async("test_tool_with_task", ask_then_work),
    ]
}

/// Tools that exist for their input schemas.
fn schema_tools() -> [FakeTool; 2] {
    let string = json!({"type": "string"});
    let mut address = object(json!({"street": string, "city": string}));
    address["$anchor"] = "addressDef".into();
    let rich = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": address},
        "properties": {
            "name": string, "phone": string, "email": string,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    let mirrored = object(json!({"region": {"type": "string", "x-mcp-header": "Region"}}));
    [
        FakeTool::echo("json_schema_2020_12_tool").input_schema(rich),
        FakeTool::echo("test_custom_headers").input_schema(mirrored),
    ]
}

fn with_resources(server: FakeServer) -> FakeServer {
    let define =
        |key: &str, uri: &str| json!({key: uri, "name": uri, "description": "For testing"});
    let contents = |call: &Call, media_type: &str, key: &str, value: &str| {
        let uri = &call.params()["uri"];
        Reply::result(json!({"contents": [{"uri": uri, "mimeType": media_type, key: value}]}))
    };
    server
        .resource("test://static-text", "This is the content of the static text resource.")
        .resource("test://watched-resource", "Watch this.")
        .resource_with(define("uri", "test://static-binary"), move |call| {
            contents(call, "image/png", "blob", PNG)
        })
        .resource_with(define("uriTemplate", "test://template/{id}/data"), move |call| {
            let id = call.params()["uri"].as_str().and_then(|uri| uri.split('/').nth(3));
            contents(call, "application/json", "text", &json!({"id": id}).to_string())
        })
}

fn with_prompts(server: FakeServer) -> FakeServer {
    fn said(blocks: impl IntoIterator<Item = Value>) -> Result<Reply, Reply> {
        let messages = blocks.into_iter().map(|block| json!({"role": "user", "content": block}));
        Ok(Reply::result(json!({"messages": Value::from_iter(messages)})))
    }
    let define = |name: &str| json!({"name": name, "description": "For testing"});
    let mut with_resource = define("test_prompt_with_embedded_resource");
    with_resource["arguments"] = json!([{"name": "resourceUri", "required": true}]);
    server
        .prompt("test_simple_prompt", "This is a simple prompt for testing.")
        .prompt("test_prompt_with_arguments", "Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
        .completion("arg1", &["paris", "park", "party"])
        .prompt_with(with_resource, async |call: Call| {
            let resource =
                embedded(call.arguments()["resourceUri"].clone(), "text/plain", "Embedded.");
            said([resource, text("Read the resource.")])
        })
        .prompt_with(define("test_prompt_with_image"), async |_| {
            said([image(), text("Look at the image.")])
        })
        .prompt_with(define("test_input_required_result_prompt"), async |call: Call| {
            let answers = call.ask_all(&[one_field("user_context", "context", "string")]).await?;
            said([text(format!("Context: {}", answers[0]["content"]))])
        })
}
