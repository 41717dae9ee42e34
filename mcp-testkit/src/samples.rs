//! Tools whose definitions or results clients stumble on.

use serde_json::json;

use crate::FakeTool;

/// Names that model providers refuse, or that clash once they are made safe: `files.read`,
/// `files/read`, `files_read`, `café` and one of 70 letters. Each returns its own name.
pub fn awkward_names() -> Vec<FakeTool> {
    let names = ["files.read", "files/read", "files_read", "café", &"long_".repeat(14)];
    names.map(|name| FakeTool::text(name, name)).into()
}

/// Input schemas that model providers refuse: `no_properties`, `no_type`, `any_of`, `one_of`,
/// `all_of` and `recursive`. Each echoes its arguments.
pub fn awkward_schemas() -> Vec<FakeTool> {
    let branches = json!([
        {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
        {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    ]);
    let node = json!({"$ref": "#/$defs/node"});
    let tree =
        json!({"type": "object", "properties": {"children": {"type": "array", "items": node}}});
    [
        ("no_properties", json!({"type": "object"})),
        ("no_type", json!({"properties": {"id": {"type": "integer"}}})),
        ("any_of", json!({"anyOf": branches})),
        ("one_of", json!({"oneOf": branches})),
        ("all_of", json!({"allOf": branches})),
        (
            "recursive",
            json!({"type": "object", "properties": {"root": node}, "$defs": {"node": tree}}),
        ),
    ]
    .map(|(name, schema)| FakeTool::echo(name).input_schema(schema))
    .into()
}

/// Two odd but usable definitions, `true_property` and `null_fields`, then two unusable ones:
/// `string_root` and a tool with no name.
pub fn odd_definitions() -> Vec<FakeTool> {
    vec![
        FakeTool::echo("true_property")
            .input_schema(json!({"type": "object", "properties": {"anything": true}})),
        FakeTool::echo("null_fields")
            .field("description", json!(null))
            .field("annotations", json!(null)),
        FakeTool::echo("string_root").input_schema(json!({"type": "string"})),
        FakeTool::echo("nameless").raw_definition(r#"{"inputSchema":{"type":"object"}}"#),
    ]
}

/// Tools named for their results: `is_error`, `structured_only`, `null_content`,
/// `empty_structure`, `nothing`, `mixed_content` and `wide_numbers`.
pub fn odd_results() -> Vec<FakeTool> {
    let mixed = json!({
        "content": [
            {"type": "text", "text": "first"},
            {"type": "resource_link", "uri": "file:///report.pdf", "name": "report"},
            {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
            {"type": "hologram", "frames": 3},
        ],
        "vendorField": {"kept": true},
    });
    let numbers = concat!(
        r#"{"content":[{"type":"text","text":"numbers","annotations":{"priority":0.6}}],"#,
        r#""structuredContent":{"odd":9007199254740993,"wide":123456789012345678901234567890}}"#,
    );
    vec![
        FakeTool::failing("is_error", "the disk is full"),
        FakeTool::raw_result("structured_only", r#"{"structuredContent":{"sum":12}}"#),
        FakeTool::raw_result("null_content", r#"{"content":null,"structuredContent":{"sum":12}}"#),
        FakeTool::raw_result("empty_structure", r#"{"content":[],"structuredContent":{}}"#),
        FakeTool::raw_result("nothing", "{}"),
        FakeTool::raw_result("mixed_content", mixed.to_string()),
        FakeTool::raw_result("wide_numbers", numbers),
    ]
}

/// A tool named `large` that returns this many bytes of text.
pub fn large_result(bytes: usize) -> FakeTool {
    FakeTool::text("large", "x".repeat(bytes))
}
