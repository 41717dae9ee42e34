//! Turns older drafts, OpenAPI's dialect and plain mistakes into valid JSON Schema 2020-12.

use indexmap::IndexSet;
use mcp_core::{Json, JsonObject};

use super::{
    describe_instead, get, has_type, is_boolean, references::References, rewrite_children, types,
};

/// Below this many levels, a schema admits anything.
const MAX_DEPTH: usize = 64;
/// These name a dialect or a place. Definitions come back under `$defs` if something refers to them.
const REMOVED: [&str; 13] = [
    "$schema",
    "$id",
    "id",
    "$anchor",
    "$dynamicAnchor",
    "$dynamicRef",
    "$recursiveAnchor",
    "$recursiveRef",
    "$vocabulary",
    "$comment",
    "$defs",
    "definitions",
    "additionalItems",
];

/// `schema` as JSON Schema 2020-12. Its references are looked up in `document`.
pub(crate) fn standardize(schema: &Json, document: &Json) -> Json {
    let mut references = References::within(document);
    let mut root = convert(schema, &mut references, 0);
    let mut definitions = JsonObject::new();
    while let Some((name, target)) = references.next_target() {
        definitions.insert(name, Json::of(&convert(&target, &mut references, 0)));
    }
    if !definitions.is_empty() {
        root.insert("$defs".into(), Json::of(&definitions));
    }
    Json::of(&root)
}

fn convert(schema: &Json, references: &mut References<'_>, depth: usize) -> JsonObject {
    let mut schema = match schema.to_object() {
        _ if depth == MAX_DEPTH => return JsonObject::new(),
        Some(object) => object,
        // Some servers write a type's name in place of a schema.
        None => JsonObject::from([("type".into(), schema.clone())]),
    };
    convert_type(&mut schema);
    convert_tuple(&mut schema);
    convert_bounds(&mut schema);
    convert_properties(&mut schema);
    convert_dependencies(&mut schema);
    schema
        .retain(|keyword, value| !REMOVED.contains(&&**keyword) && is_well_formed(keyword, value));
    if let Some(reference) = get::<String>(&schema, "$ref") {
        replace(&mut schema, "$ref", references.relocate(&reference).as_ref().map(Json::of));
    }
    describe_instead(&mut schema, is_refused_though_valid);
    // OpenAI and Gemini refuse an array schema that does not have `items`.
    if has_type(&schema, "array") {
        schema.entry("items".into()).or_insert_with(Json::empty_object);
    }
    rewrite_children(&mut schema, |child| Json::of(&convert(child, references, depth + 1)));
    schema
}

/// Sets a keyword in its place, or removes it.
fn replace(schema: &mut JsonObject, keyword: &str, value: Option<Json>) {
    match value {
        Some(value) => schema.insert(keyword.into(), value),
        None => schema.shift_remove(keyword),
    };
}

fn convert_type(schema: &mut JsonObject) {
    let is_nullable = schema.shift_remove("nullable").is_some_and(|it| it.as_str() == "true");
    if is_nullable && let Some(mut values) = get::<Vec<Json>>(schema, "enum") {
        values.push(Json::of(&()));
        schema.insert("enum".into(), Json::of(&values));
    }
    // One name that is not known, such as `any`, leaves the type open.
    let names: Option<IndexSet<_>> = types(schema).iter().map(|name| type_named(name)).collect();
    let value = names.filter(|names| !names.is_empty()).map(|mut names| {
        names.extend(is_nullable.then_some("null"));
        if names.len() == 1 { Json::of(names[0]) } else { Json::of(&names) }
    });
    replace(schema, "type", value);
}

fn type_named(name: &str) -> Option<&'static str> {
    Some(match &*name.to_ascii_lowercase() {
        "string" | "str" => "string",
        "integer" | "int" | "long" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "object" | "dict" | "map" => "object",
        "array" | "list" | "tuple" => "array",
        "null" => "null",
        _ => return None,
    })
}

/// Up to draft 7, `items` could be a list, and `additionalItems` was for the rest.
fn convert_tuple(schema: &mut JsonObject) {
    if schema.get("items").is_some_and(|items| items.as_str().starts_with('[')) {
        let positions = schema.shift_remove("items");
        replace(schema, "prefixItems", positions);
        let rest = schema.shift_remove("additionalItems");
        replace(schema, "items", rest);
    }
    // OpenAI wants `items` to be an object.
    if schema.get("items").is_some_and(|items| items.as_str() == "false") {
        let positions = get::<Vec<Json>>(schema, "prefixItems");
        schema.entry("maxItems".into()).or_insert(Json::of(&positions.map_or(0, |it| it.len())));
    }
}

/// In draft 4 and OpenAPI 3.0, `exclusiveMinimum` is a flag on `minimum`.
fn convert_bounds(schema: &mut JsonObject) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(exclusive).is_some_and(|flag| flag.as_str() == "true") {
            let bound = schema.shift_remove(bound);
            replace(schema, exclusive, bound);
        }
    }
}

/// In draft 3, `required` is a flag on each property. xAI refuses a property that is `false`.
fn convert_properties(schema: &mut JsonObject) {
    #[derive(serde::Deserialize)]
    struct Flagged {
        required: bool,
    }
    let listed = get::<Vec<Json>>(schema, "required");
    let mut required: IndexSet<String> =
        listed.iter().flatten().filter_map(|name| name.parse().ok()).collect();
    if let Some(mut properties) = schema.get("properties").and_then(Json::to_object) {
        properties.retain(|_, property| property.as_str() != "false");
        let is_flagged = |property: &Json| property.parse().is_ok_and(|it: Flagged| it.required);
        required.extend(properties.iter().filter(|it| is_flagged(it.1)).map(|it| it.0.clone()));
        schema.insert("properties".into(), Json::of(&properties));
    }
    replace(schema, "required", (!required.is_empty()).then(|| Json::of(&required)));
}

/// Up to draft 7, one keyword held both lists of names and schemas.
fn convert_dependencies(schema: &mut JsonObject) {
    let Some(dependencies) = schema.shift_remove("dependencies") else { return };
    let (schemas, lists): (JsonObject, JsonObject) =
        dependencies.to_object().into_iter().flatten().partition(|(_, value)| value.is_object());
    for (keyword, members) in [("dependentSchemas", schemas), ("dependentRequired", lists)] {
        if !members.is_empty() {
            schema.insert(keyword.into(), Json::of(&members));
        }
    }
}

/// Whether a keyword's value is what the specification asks for. Unknown keywords may hold anything.
fn is_well_formed(keyword: &str, value: &Json) -> bool {
    let text = value.as_str();
    match keyword {
        "$ref" | "title" | "description" | "format" | "pattern" | "contentEncoding"
        | "contentMediaType" => text.starts_with('"'),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            value.parse::<f64>().is_ok()
        }
        "multipleOf" => value.parse::<f64>().is_ok_and(|factor| factor > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => {
            value.parse::<f64>().is_ok_and(|count| count >= 0.0 && count.fract() == 0.0)
        }
        "uniqueItems" | "readOnly" | "writeOnly" | "deprecated" => is_boolean(value),
        "enum" | "examples" => value.parse::<Vec<Json>>().is_ok_and(|list| !list.is_empty()),
        "dependentRequired" => value.to_object().is_some_and(|lists| {
            lists.values().all(|list| {
                let names = list.parse::<Vec<String>>();
                names.is_ok_and(|names| names.iter().collect::<IndexSet<_>>().len() == names.len())
            })
        }),
        _ => true,
    }
}

/// xAI refuses bounds on `contains`. OpenAI compiles patterns with Python's `re`, which has neither
/// Unicode classes nor JavaScript's named groups.
fn is_refused_though_valid(keyword: &str, value: &Json) -> bool {
    let pattern = value.as_str();
    let names_a_group = || pattern.split("(?<").skip(1).any(|rest| !rest.starts_with(['=', '!']));
    match keyword {
        "minContains" | "maxContains" => true,
        "pattern" => pattern.contains(r"\p{") || pattern.contains(r"\P{") || names_a_group(),
        _ => false,
    }
}
