//! Narrows a [standard](super::standardize) schema to the keywords that a provider knows.

use mcp_core::{Json, JsonObject};

use super::{describe_instead, get, has_type, holds_schemas, rewrite_children};

const COMMON: [&str; 11] = [
    "type",
    "title",
    "description",
    "enum",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "$ref",
    "$defs",
];
const STRING_FORMATS: [&str; 9] =
    ["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Keeps the common keywords and those that `is_known`. Other rules are only described.
fn narrow(schema: &mut JsonObject, is_known: impl Fn(&str, &Json) -> bool) {
    // These lose nothing that a model needs: alternatives that overlap are rare.
    if !schema.contains_key("anyOf")
        && let Some(alternatives) = schema.shift_remove("oneOf")
    {
        schema.insert("anyOf".into(), alternatives);
    }
    if let Some(value) = schema.shift_remove("const") {
        if value.as_str().starts_with('"') {
            schema.entry("type".into()).or_insert_with(|| Json::of("string"));
        }
        schema.insert("enum".into(), Json::of(&[value]));
    }
    describe_instead(schema, |keyword, value| {
        !COMMON.contains(&keyword) && !is_known(keyword, value)
    });
    // A reference may have nothing beside it, so it becomes the only alternative.
    if schema.len() > 1
        && let Some(reference) = schema.shift_remove("$ref")
    {
        let alone = JsonObject::from([("$ref".into(), reference)]);
        schema.entry("anyOf".into()).or_insert_with(|| Json::of(&[alone]));
    }
}

/// A schema for Gemini, of a tool or of an answer.
pub(crate) fn for_gemini(schema: &Json) -> Json {
    let mut schema = schema.to_object().unwrap_or_default();
    // Generators wrap a reference in `allOf` to give it a description.
    if let Some([only]) = get::<[Json; 1]>(&schema, "allOf")
        && !schema.contains_key("anyOf")
    {
        schema.shift_remove("allOf");
        schema.insert("anyOf".into(), Json::of(&[only]));
    }
    // Gemini refuses a required name that is not a property.
    if let Some(mut names) = get::<Vec<String>>(&schema, "required") {
        let properties = properties(&schema);
        names.retain(|name| properties.contains_key(name));
        schema.insert("required".into(), Json::of(&names));
    }
    // Without its patterns, `additionalProperties` would also bind the names that match them.
    if schema.contains_key("patternProperties") {
        schema.shift_remove("additionalProperties");
    }
    // `maxItems` is known too, but large values make a request too complex for Gemini.
    narrow(&mut schema, |keyword, _| {
        matches!(keyword, "minimum" | "maximum" | "minItems" | "prefixItems")
    });
    rewrite_children(&mut schema, for_gemini);
    Json::of(&schema)
}

fn properties(schema: &JsonObject) -> JsonObject {
    schema.get("properties").and_then(Json::to_object).unwrap_or_default()
}

/// A provider that holds a model's answer to a schema while it is generated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StrictProvider {
    OpenAi,
    Anthropic,
}

/// The schema of an answer as `provider` takes it, with every object closed. It is `None` if that
/// would rule out answers that matter, such as the entries of a map.
pub(crate) fn enforceable(schema: &Json, provider: StrictProvider) -> Option<Json> {
    if provider == StrictProvider::Anthropic && is_recursive(schema) {
        return None;
    }
    close(schema, provider)
}

fn close(schema: &Json, provider: StrictProvider) -> Option<Json> {
    let mut schema = schema.to_object()?;
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.contains_key(*keyword));
    let is_typed = has(&["type", "enum", "const", "$ref", "anyOf", "oneOf"]);
    let is_structural = |keyword: &String| {
        holds_schemas(keyword).is_some() && keyword != "oneOf" && !COMMON.contains(&&**keyword)
    };
    if !is_typed || schema.keys().any(is_structural) {
        return None;
    }
    if has_type(&schema, "object") {
        let is_open = match schema.get("additionalProperties") {
            Some(others) => others.as_str() != "false",
            None => !has(&["properties"]),
        };
        if is_open || has(&["anyOf", "oneOf", "$ref"]) {
            return None;
        }
        let properties = properties(&schema);
        if provider == StrictProvider::OpenAi {
            schema.insert("required".into(), Json::of(&Vec::from_iter(properties.keys())));
        }
        schema.insert("properties".into(), Json::of(&properties));
        schema.insert("additionalProperties".into(), Json::of(&false));
    }
    let has_string_format =
        get::<String>(&schema, "format").is_some_and(|it| STRING_FORMATS.contains(&&*it));
    // The others, such as `uint32`, say no more than the type and its bounds.
    if has_type(&schema, "integer") || has_type(&schema, "number") {
        schema.shift_remove("format");
    }
    narrow(&mut schema, |keyword, _| match keyword {
        "format" => has_string_format,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
        | "minItems" | "maxItems" => provider == StrictProvider::OpenAi,
        _ => false,
    });
    let mut is_whole = true;
    rewrite_children(&mut schema, |child| {
        let closed = close(child, provider);
        is_whole &= closed.is_some();
        closed.unwrap_or_else(Json::empty_object)
    });
    is_whole.then(|| Json::of(&schema))
}

/// Whether references form a cycle: some are left once those that lead nowhere are taken away.
fn is_recursive(schema: &Json) -> bool {
    let refers = |from: &Json, to: &str| from.as_str().contains(&format!(r#""$ref":"{to}""#));
    let root = schema.to_object().unwrap_or_default();
    let mut left = root.get("$defs").and_then(Json::to_object).unwrap_or_default();
    loop {
        let pointers: Vec<_> = left.keys().map(|name| format!("#/$defs/{name}")).collect();
        left.retain(|_, definition| pointers.iter().any(|pointer| refers(definition, pointer)));
        if left.len() == pointers.len() {
            return !left.is_empty() || refers(schema, "#");
        }
    }
}
