//! A schema as journals of version 1 hashed it. They resume only if this gives the same bytes.

use mcp_core::{Json, JsonObject};

const MAX_DEPTH: usize = 32;

/// Gives each array schema `items`.
pub(crate) fn with_array_items(schema: Json, depth: usize) -> Json {
    let may_hold_array = depth < MAX_DEPTH && schema.as_str().contains("\"array\"");
    let Some(mut object) = may_hold_array.then(|| schema.to_object()).flatten() else {
        return schema;
    };
    let fix = |schema: Json| with_array_items(schema, depth + 1);
    for (keyword, value) in &mut object {
        match keyword.as_str() {
            "items" | "additionalProperties" => *value = fix(value.clone()),
            "properties" | "$defs" | "definitions" => {
                if let Some(members) = value.to_object() {
                    let fixed = members.into_iter().map(|(name, schema)| (name, fix(schema)));
                    *value = Json::of(&fixed.collect::<JsonObject>());
                }
            }
            "anyOf" | "oneOf" | "allOf" | "prefixItems" => {
                if let Ok(list) = value.parse::<Vec<Json>>() {
                    *value = Json::of(&list.into_iter().map(fix).collect::<Vec<_>>());
                }
            }
            _ => {}
        }
    }
    if object.get("type").is_some_and(|kind| kind.as_str().contains("\"array\"")) {
        object.entry("items".into()).or_insert_with(Json::empty_object);
    }
    Json::of(&object)
}
