use mcp_capability::{Api, Mcp, Resolved, RunContext, ToolDefinition};
use mcp_testkit::{FakeServer, FakeTool, Turn, Value, json, samples};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};

use crate::support::*;

async fn definitions(server: &FakeServer, api: Api) -> Vec<ToolDefinition> {
    let (mcp, context) = (Mcp::local(piped(server)), RunContext::new(()));
    let Resolved::Local(tools) = mcp.resolve(&context, api.abilities()).await.unwrap() else {
        panic!("not local")
    };
    tools.definitions().to_vec()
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
        with("tuples", r#"{"properties":{"a":{"type":"array","items":[{"type":"string"},{"items":[true]}],"additionalItems":false}}}"#),
        with("draft_4_bounds", r#"{"properties":{"n":{"minimum":0,"exclusiveMinimum":true,"maximum":9,"exclusiveMaximum":false}}}"#),
        with("draft_3_required", r#"{"properties":{"a":{"required":true,"properties":{"b":{"required":true},"c":{"required":false}}}}}"#),
        with("loose_types", r#"{"properties":{"a":{"type":"any"},"b":{"type":"Int","nullable":true},"c":{"properties":{"d":"str"}}}}"#),
        with("wrong_values", r#"{"properties":{"a":{"description":null,"enum":[],"minLength":"1","examples":"x","anyOf":[],"default":null}}}"#),
        with("dependencies", r#"{"dependencies":{"a":["b"],"b":{"required":["c"]}},"properties":{"a":{"pattern":"^\p{L}+$"}}}"#),
        with("moved_targets", r##"{"anyOf":[{"properties":{"a":{"items":[{"type":"null"}]},"b":{"$ref":"#/anyOf/0/properties/a/items/0"},"c":{"$ref":"#/definitions/x%20y"},"d":{"$ref":"#/gone"}}}],"definitions":{"x y":{"type":"string"}}}"##),
    ]);
    let tools = definitions(&FakeServer::new().tools(tools), Api::Anthropic).await;
    let lines: Vec<_> =
        tools.iter().map(|it| format!("{}: {}", it.name(), it.parameters())).collect();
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
    let keys = [
        "properties",
        "required",
        "anyOf",
        "oneOf",
        "allOf",
        "$ref",
        "$defs",
        "a",
        "a b",
        "items",
        "type",
        "const",
        "enum",
        "additionalItems",
        "exclusiveMinimum",
        "dependencies",
        "nullable",
        "not",
        "definitions",
        "id",
    ];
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
async fn any_schema_becomes_one_that_providers_accept() {
    let mut runner = TestRunner::deterministic();
    let tools = (0..300).map(|number| {
        let mut schema = any_schema().new_tree(&mut runner).unwrap().current();
        // A tool whose arguments are of another type is left out of the listing.
        schema["type"] = "object".into();
        FakeTool::echo(format!("tool{number}")).input_schema(schema)
    });
    assert_eq!(check_dialects(&FakeServer::new().tools(tools)).await, 300);
}

#[tokio::test]
#[ignore = "needs MCP_TOOL_CATALOGUE, a folder with the servers.json of LiveMCPBench"]
async fn every_schema_of_a_real_catalogue_fits_each_dialect() {
    let mut checked = 0;
    for (_, server) in catalogue() {
        checked += check_dialects(&server).await;
    }
    assert!(checked > 500, "{checked} tools");
}

/// Checks each tool as every API is sent it, and returns how many there are.
async fn check_dialects(server: &FakeServer) -> usize {
    let mut count = 0;
    for api in APIS {
        let tools = definitions(server, api).await;
        count = tools.len();
        for tool in tools {
            let declared: Value = api.declare(&tool).parse().unwrap();
            let function = declared.get("function").unwrap_or(&declared);
            let schema = function.get("parameters").unwrap_or(&function["input_schema"]);
            // Compiling checks it against the metaschema, and resolves its references.
            let mut compiler = boon::Compiler::new();
            compiler.add_resource("urn:tool", schema.clone()).unwrap();
            if let Err(error) = compiler.compile("urn:tool", &mut boon::Schemas::new()) {
                panic!("{api:?}: {error:#} in {schema}");
            }
            let properties = schema["properties"].as_object().unwrap();
            let mut required = schema["required"].as_array().into_iter().flatten();
            assert_eq!(schema["type"], "object");
            assert!(
                ["anyOf", "oneOf", "allOf", "$ref"].iter().all(|key| schema.get(key).is_none())
            );
            assert!(
                required.all(|name| properties.contains_key(name.as_str().unwrap())),
                "{schema}"
            );
            assert!(
                api != Api::Anthropic || properties.keys().all(|name| !name.contains([' ', '$']))
            );
            check_subschemas(api, schema);
        }
    }
    count
}

/// The rules that providers add to those of JSON Schema.
fn check_subschemas(api: Api, schema: &Value) {
    let gemini = "type title description enum properties required additionalProperties items prefixItems minItems minimum maximum anyOf $ref $defs";
    let keywords = schema.as_object().unwrap_or_else(|| panic!("{schema} is not an object"));
    assert!(schema["type"] != "array" || schema["items"].is_object(), "{schema}");
    assert!(schema["$ref"].as_str().is_none_or(|it| it == "#" || it.starts_with("#/$defs/")));
    if api == Api::Google {
        assert!(keywords.keys().all(|key| gemini.split(' ').any(|it| it == key)), "{schema}");
        assert!(!keywords.contains_key("$ref") || keywords.len() == 1, "{schema}");
    }
    let by_name = ["properties", "$defs"].iter().filter_map(|key| schema[key].as_object());
    let lists =
        ["anyOf", "oneOf", "allOf", "prefixItems"].iter().filter_map(|key| schema[key].as_array());
    for child in
        by_name.flat_map(|it| it.values()).chain(lists.flatten()).chain(schema.get("items"))
    {
        check_subschemas(api, child);
    }
}
