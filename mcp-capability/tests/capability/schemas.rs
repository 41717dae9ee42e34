use mcp_capability::{Api, Mcp, Resolved, RunContext};
use mcp_testkit::{FakeServer, FakeTool, Turn, Value, json, samples};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};

use crate::support::*;

async fn adapted(tools: Vec<FakeTool>) -> Vec<(String, String)> {
    let server = FakeServer::new().tools(tools);
    let (mcp, context) = (Mcp::local(piped(&server)), RunContext::new(()));
    let Resolved::Local(tools) = mcp.resolve(&context, Api::Anthropic.abilities()).await.unwrap()
    else {
        panic!("not local")
    };
    tools.definitions().iter().map(|it| (it.name().into(), it.parameters().to_string())).collect()
}

#[tokio::test]
async fn awkward_schemas_become_plain_objects() {
    let with = |name: &str, schema: &str| {
        FakeTool::echo(name)
            .raw_definition(format!(r#"{{"name":"{name}","inputSchema":{schema}}}"#))
    };
    let mut tools = samples::awkward_schemas();
    tools.extend([
        with("root_reference", r##"{"$ref":"#/$defs/a","$defs":{"a":{"properties":{"x":true},"required":["x"],"allOf":[{"$ref":"#/$defs/a"}]}}}"##),
        with("remote_reference", r#"{"$ref":"https://example.com/schema.json"}"#),
        with("tagged", r#"{"oneOf":[{"properties":{"k":{"const":"a"},"x":{}},"required":["k","x"]},{"properties":{"k":{"const":"b"}},"required":["k"]}]}"#),
        with("bare_array", r#"{"properties":{"rows":{"type":"array","items":{"type":["array","null"]}}}}"#),
        with("wide_bound", r#"{"$schema":"x","properties":{"n":{"maximum":123456789012345678901234567890}},"required":["n","gone"]}"#),
    ]);
    let lines: Vec<_> =
        adapted(tools).await.iter().map(|(name, it)| format!("{name}: {it}")).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test]
async fn a_parameter_name_that_anthropic_refuses_is_mapped_both_ways() {
    let schema = json!({"type": "object", "properties": {"$filter": {}}, "required": ["$filter"]});
    let server = FakeServer::new().tool(FakeTool::echo("query").input_schema(schema));
    let model = calling(Turn::from_fn(|request| {
        let name = request.json["tools"][0]["input_schema"]["required"][0].as_str().unwrap();
        assert!(!name.contains('$'));
        Turn::call("query", json!({name: "x"}))
    }));
    let answer = run(Api::Anthropic, &model, Mcp::url(server.url())).await.unwrap();
    assert_eq!(answer.output, r#"{"$filter":"x"}"#);
}

fn any_schema() -> impl Strategy<Value = Value> {
    let words = ["#", "#/$defs/a", "#/properties/a", "#/anyOf", "array", "a", "a b"];
    let keys =
        ["properties", "required", "anyOf", "oneOf", "allOf", "$ref", "$defs", "a", "a b", "items"];
    let leaf = prop_oneof![
        prop::sample::select(words.to_vec()).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        Just(Value::Null),
    ];
    let object = move |inner| {
        prop::collection::vec((prop::sample::select(keys.to_vec()), inner), 0..5)
            .prop_map(|members| members.into_iter().collect::<Value>())
    };
    let any = leaf.prop_recursive(4, 40, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), object(inner)]
    });
    object(any.boxed())
}

#[tokio::test]
async fn any_schema_gets_a_root_that_providers_accept() {
    let mut runner = TestRunner::deterministic();
    let tools = (0..300).map(|number| {
        let schema = any_schema().new_tree(&mut runner).unwrap().current();
        FakeTool::echo(format!("tool{number}")).input_schema(schema)
    });
    let schemas = adapted(tools.collect()).await;
    assert_eq!(schemas.len(), 300);
    for (_, text) in schemas {
        let schema: Value = serde_json::from_str(&text).unwrap();
        let properties = schema["properties"].as_object().unwrap();
        let mut required = schema["required"].as_array().into_iter().flatten();
        assert_eq!(schema["type"], "object");
        assert!(["anyOf", "oneOf", "allOf", "$ref"].iter().all(|key| schema.get(key).is_none()));
        assert!(properties.iter().all(|(name, it)| it.is_object() && !name.contains([' ', '$'])));
        assert!(required.all(|name| properties.contains_key(name.as_str().unwrap())), "{text}");
    }
}
