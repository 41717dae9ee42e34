//! Odd servers behind the gateway, and clients that accept only what the specification allows.

use mcp_testkit::{Era, FakeServer, FakeTool, Reply};
use serde_json::{Value, json};

use super::{client::Mcp, start, text};
use crate::support::with;

/// What a server sends, and what a legacy and a modern client then get.
struct Case(Value, Value, Value);

fn for_all(sent: Value, mended: Value) -> Case {
    Case(sent, mended.clone(), mended)
}

fn for_legacy(sent: Value, mended: Value) -> Case {
    Case(sent.clone(), mended, sent)
}

fn untouched(sent: Value) -> Case {
    for_all(sent.clone(), sent)
}

/// The members of a definition beside its name and a plain `inputSchema`.
fn definitions() -> Vec<Case> {
    let input = |schema| json!({"inputSchema": schema});
    let output = |schema| json!({"outputSchema": schema});
    let of_property = |schema| output(json!({"type": "object", "properties": {"a": schema}}));
    let left_out = |schema| for_all(of_property(schema), json!({}));
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/n"}});
    let defs = json!({"$defs": {"n": {"type": "number"}}});
    let wrapper = json!({"type": "object", "required": ["result"], "properties": {"result": list}});
    vec![
        untouched(json!({"title": "T", "vendor": [1], "annotations": {"own": null}})),
        untouched(of_property(
            json!({"type": "string", "pattern": r"^(?!\.)[\w-]+$", "format": "own"}),
        )),
        untouched(output(
            json!({"type": "object", "properties": {"id": {"$ref": "#"}, "pattern": {}}}),
        )),
        for_all(input(json!({})), input(json!({"type": "object"}))),
        for_all(input(json!([])), input(json!({"type": "object"}))),
        for_all(input(Value::Null), input(json!({"type": "object"}))),
        for_all(input(json!({"type": ["object", "null"]})), input(json!({"type": "object"}))),
        for_legacy(
            input(json!({"type": "object", "properties": [], "required": null})),
            input(json!({"type": "object", "properties": {}})),
        ),
        for_legacy(
            input(
                json!({"type": "object", "properties": {"a": true, "b": "string"}, "required": "b"}),
            ),
            input(
                json!({"type": "object", "properties": {"a": {}, "b": {"type": "string"}}, "required": ["b"]}),
            ),
        ),
        for_all(
            json!({"description": null, "title": 7, "outputSchema": null, "_meta": [], "execution": {"taskSupport": "maybe"}}),
            json!({"_meta": {}, "execution": {}}),
        ),
        for_all(
            json!({"annotations": {"readOnlyHint": "true", "openWorldHint": "some"}}),
            json!({"annotations": {"readOnlyHint": true}}),
        ),
        for_all(
            json!({"icons": [{"src": "a.png", "sizes": "48x48"}, {"url": "b.png"}]}),
            json!({"icons": [{"src": "a.png", "sizes": ["48x48"]}]}),
        ),
        for_legacy(output(with(list, defs.clone())), output(with(wrapper, defs))),
        for_legacy(output(json!({"anyOf": [{"type": "object"}, {"type": "string"}]})), json!({})),
        left_out(json!({"$ref": "#/$defs/missing"})),
        left_out(json!({"$ref": "https://schemas.invalid/a.json"})),
        left_out(json!({"$ref": "https://json-schema.org/draft/2020-12/schema"})),
        left_out(json!({"$ref": "#/properties/a"})),
        left_out(json!({"type": "str"})),
        left_out(json!({"type": "string", "required": true})),
        left_out(json!({"type": "string", "pattern": "(?P<name>a)"})),
        left_out(json!({"type": "string", "pattern": r"\_"})),
        left_out(json!({"type": "number", "exclusiveMinimum": true})),
        left_out(json!({"enum": []})),
        left_out(json!({"nullable": true})),
        left_out(json!({"id": "a"})),
        for_all(
            output(json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "object"})),
            json!({}),
        ),
    ]
}

fn results() -> Vec<Case> {
    let block = |block| json!({"content": [block]});
    let says = |text: &str| block(json!({"type": "text", "text": text}));
    let image = |data| block(json!({"type": "image", "data": data, "mimeType": "image/png"}));
    let noted =
        |annotations| block(json!({"type": "text", "text": "", "annotations": annotations}));
    let left_out = |kind| {
        says(&format!(
            "[The gateway left out a block of type `{kind}`: it is invalid, or this client's protocol revision has no such content.]"
        ))
    };
    let structured = |value| json!({"content": [], "structuredContent": value});
    vec![
        untouched(with(says("plain"), json!({"vendor": {"kept": null}, "isError": false}))),
        untouched(image("+/8\n=")),
        untouched(noted(json!({"priority": 1, "lastModified": "2026-01-02T03:04:05.6+01:00"}))),
        for_all(json!("bare"), says("bare")),
        for_all(json!({}), json!({"content": []})),
        for_all(json!({"content": {"text": "lone"}, "_meta": null}), says("lone")),
        for_all(json!({"sum": 3}), with(says(r#"{"sum":3}"#), json!({"sum": 3}))),
        for_all(json!({"content": [], "isError": 1}), json!({"content": [], "isError": true})),
        for_all(block(json!({"type": "text", "text": {"a": 1}})), says(r#"{"a":1}"#)),
        for_all(image("data:image/png;base64,-_8="), image("+/8=")),
        for_all(image("not base64!"), left_out("image")),
        for_all(block(json!({"type": "hologram"})), left_out("hologram")),
        for_all(
            block(json!({"type": "resource_link", "uri": "test://a", "size": 1.5})),
            block(json!({"type": "resource_link", "uri": "test://a", "name": "test://a"})),
        ),
        for_all(
            noted(
                json!({"audience": "user", "priority": 5, "lastModified": "2026-01-02 03:04+01"}),
            ),
            noted(json!({"audience": ["user"], "lastModified": "2026-01-02T02:04:00Z"})),
        ),
        for_legacy(structured(json!([1])), structured(json!({"result": [1]}))),
        for_legacy(structured(Value::Null), json!({"content": []})),
    ]
}

fn definition(number: usize, members: &Value) -> Value {
    with(json!({"name": format!("d{number}"), "inputSchema": {"type": "object"}}), members.clone())
}

/// A tool `dN` for each definition and `rN` for each result, and odd prompts and resources.
fn odd_server() -> FakeServer {
    let defined = definitions().into_iter().enumerate().map(|(number, Case(sent, ..))| {
        let data = if sent["outputSchema"]["type"] == "array" { json!([1]) } else { json!({}) };
        let result = json!({"content": [], "structuredContent": data});
        FakeTool::raw_result(format!("d{number}"), result.to_string())
            .raw_definition(definition(number, &sent).to_string())
    });
    let returning = (results().into_iter().enumerate()).map(|(number, Case(sent, ..))| {
        FakeTool::raw_result(format!("r{number}"), sent.to_string())
    });
    let raw = |result: Value| Reply::raw(result.to_string());
    FakeServer::new()
        .tools(defined.chain(returning))
        .prompt("p", "")
        .resource("test://a", "")
        .on(
            "prompts/list",
            raw(json!({"prompts": [{"name": "p", "arguments": null}, {}], "nextCursor": null})),
        )
        .on("prompts/get", raw(json!({"messages": [{"role": "system", "content": "Hi"}]})))
        .on(
            "resources/list",
            raw(json!({"resources": [{"uri": "test://a", "size": "big"}], "ttlMs": -1})),
        )
        .on(
            "resources/templates/list",
            raw(json!({"resourceTemplates": [{"uri_template": "test://{id}"}]})),
        )
        .on(
            "resources/read",
            raw(json!({"contents": {"uri": "test://a", "text": 7, "blob": null}})),
        )
}

impl Case {
    fn expected(&self, era: Era) -> &Value {
        if era == Era::Modern { &self.2 } else { &self.1 }
    }
}

#[tokio::test]
async fn each_client_gets_definitions_and_results_that_it_accepts() {
    let (_storage, registry) = start(|_| {}).await;
    let server = odd_server();
    registry.add("odd", &server, json!({})).await;
    for era in [Era::Legacy, Era::Modern] {
        for (route, prefix) in [("/mcp", "odd_"), ("/mcp/odd", "")] {
            let client = match era {
                Era::Modern => registry.modern(route),
                _ => registry.legacy(route).await,
            };
            let tools = client.send("tools/list", json!({})).await.result()["tools"].take();
            for (number, case) in definitions().iter().enumerate() {
                let name = json!({"name": format!("{prefix}d{number}")});
                assert_eq!(
                    tools[number],
                    with(definition(number, case.expected(era)), name),
                    "{era:?}"
                );
            }
            for (number, case) in results().iter().enumerate() {
                let call = json!({"name": format!("{prefix}r{number}")});
                let mut result = client.send("tools/call", call).await.result();
                result.as_object_mut().unwrap().shift_remove("resultType");
                assert_eq!(result, *case.expected(era), "{era:?}");
            }
        }
    }
}

#[tokio::test]
async fn an_editor_is_told_of_each_change_and_the_stored_tools_stay_as_they_came() {
    let (_storage, registry) = start(|_| {}).await;
    let server = odd_server();
    let path = registry.add("odd", &server, json!({})).await;
    let verdict = registry.connect(&path).await;
    let sentences = Vec::from_iter(verdict["mendedTools"].as_array().unwrap().iter().map(text));
    for (number, Case(sent, legacy, _)) in definitions().iter().enumerate() {
        let is_told = sentences.iter().any(|it| it.starts_with(&format!("tool \"d{number}\"")));
        assert_eq!(is_told, sent != legacy, "{sent}");
    }
    insta::assert_snapshot!(sentences.join("\n"));
    assert_eq!(verdict["availableTools"][3]["inputSchema"], json!({}));
    assert_eq!(registry.get(&format!("{path}/last-discovery")).await.data(), verdict);
}

#[tokio::test]
async fn an_old_client_gets_text_for_content_that_its_revision_lacks() {
    let (_storage, registry) = start(|_| {}).await;
    let sound = json!({"type": "audio", "data": "", "mimeType": "audio/wav"});
    let link = json!({"type": "resource_link", "uri": "test://a", "name": "a"});
    let server = FakeServer::new().tool(FakeTool::new("both", Reply::content([sound, link])));
    registry.add("new", &server, json!({})).await;
    for (revision, kinds) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let client = Mcp { is_modern: false, ..registry.modern("/mcp/new") };
        let reply = client.send("initialize", json!({"protocolVersion": revision})).await;
        let client =
            client.with("mcp-session-id", reply.headers["mcp-session-id"].to_str().unwrap());
        let result = client.call("both").await.result();
        assert_eq!([0, 1].map(|at| text(&result["content"][at]["type"])), kinds);
        assert!(result["content"][1].to_string().contains("test://a"));
    }
}

mod interop {
    use std::{env, path::PathBuf};

    use tokio::process::Command;

    use super::*;

    #[tokio::test]
    #[ignore = "needs cargo xtask test --interop"]
    async fn the_official_sdks_accept_an_odd_server_through_the_gateway_alone() {
        let peers =
            PathBuf::from(env::var_os("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR"));
        let (_storage, registry) = start(|_| {}).await;
        let server = odd_server();
        registry.add("odd", &server, json!({})).await;
        let key = registry.as_role("caller").await.key;
        for (program, script, mode) in [
            ("bin/node", "strict_clients.js", "1"),
            ("bin/node", "strict_clients.js", "legacy"),
            ("bin/node", "strict_clients.js", "auto"),
            ("venv/bin/python", "strict_clients.py", "legacy"),
            ("venv/bin/python", "strict_clients.py", "auto"),
        ] {
            let run = async |url: String| {
                let mut command = Command::new(peers.join(program));
                command.env_clear().env("MCP_REGISTRY_API_KEY", &key).kill_on_drop(true);
                command.arg(format!("{}/../interop/{script}", env!("CARGO_MANIFEST_DIR")));
                command.args([&url, mode]).output().await.unwrap()
            };
            assert!(!run(server.url()).await.status.success(), "{script} {mode} is not strict");
            for route in ["/mcp", "/mcp/odd"] {
                let output = run(format!("{}{route}", registry.url)).await;
                let [called, errors] =
                    [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
                let all = definitions().len() + results().len();
                assert_eq!(called.trim(), all.to_string(), "{script} {mode} {route}: {errors}");
            }
        }
    }
}
