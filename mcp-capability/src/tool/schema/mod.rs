//! Turns any JSON Schema into one that a provider accepts.
//!
//! A tool's schema may come to admit more than the original, never less: its server still
//! validates each call. Values stay text throughout, so wide integers survive.

mod references;
mod root;
mod standard;
mod subset;
mod version_1;

use std::fmt::Write;

use mcp_core::{Json, JsonObject};
pub(super) use root::{Renames, flatten_root};
use serde::de::DeserializeOwned;
pub(crate) use standard::standardize;
pub(crate) use subset::{StrictProvider, enforceable, for_gemini};
pub(super) use version_1::with_array_items;

/// How a keyword's value holds other schemas.
enum Subschemas {
    One,
    List,
    ByName,
}

fn holds_schemas(keyword: &str) -> Option<Subschemas> {
    match keyword {
        "items"
        | "additionalProperties"
        | "unevaluatedItems"
        | "unevaluatedProperties"
        | "contains"
        | "propertyNames"
        | "contentSchema"
        | "not"
        | "if"
        | "then"
        | "else" => Some(Subschemas::One),
        "anyOf" | "oneOf" | "allOf" | "prefixItems" => Some(Subschemas::List),
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" => {
            Some(Subschemas::ByName)
        }
        _ => None,
    }
}

/// Rewrites the schemas directly within `schema`. A keyword of the wrong shape is removed.
fn rewrite_children(schema: &mut JsonObject, mut rewrite: impl FnMut(&Json) -> Json) {
    schema.retain(|keyword, value| {
        let rewritten = match holds_schemas(keyword) {
            None => return true,
            Some(Subschemas::One) if is_boolean(value) && keyword.ends_with("Properties") => {
                return true;
            }
            Some(Subschemas::One) => Some(rewrite(value)),
            Some(Subschemas::List) => {
                (value.parse::<Vec<Json>>().ok().filter(|list| !list.is_empty()))
                    .map(|list| Json::of(&list.iter().map(&mut rewrite).collect::<Vec<_>>()))
            }
            Some(Subschemas::ByName) => value.to_object().map(|mut members| {
                members.values_mut().for_each(|member| *member = rewrite(member));
                Json::of(&members)
            }),
        };
        rewritten.map(|rewritten| *value = rewritten).is_some()
    });
}

/// Moves keywords that a provider would refuse into the description, where the model reads them.
fn describe_instead(schema: &mut JsonObject, is_refused: impl Fn(&str, &Json) -> bool) {
    let mut rules = String::new();
    schema.retain(|keyword, value| {
        let is_refused = is_refused(keyword, value);
        if is_refused {
            _ = write!(rules, "{}{keyword}: {value}", if rules.is_empty() { "" } else { ", " });
        }
        !is_refused
    });
    if !rules.is_empty() {
        let description: String = get(schema, "description").unwrap_or_default();
        schema.insert("description".into(), Json::of(format!("{description} ({rules})").trim()));
    }
}

/// A keyword's value, if it is there and is a `T`.
fn get<T: DeserializeOwned>(schema: &JsonObject, keyword: &str) -> Option<T> {
    schema.get(keyword)?.parse().ok()
}

/// The names in `type`, which is one name or a list of them.
fn types(schema: &JsonObject) -> Vec<String> {
    get(schema, "type").map(|name| vec![name]).or_else(|| get(schema, "type")).unwrap_or_default()
}

fn has_type(schema: &JsonObject, name: &str) -> bool {
    types(schema).iter().any(|it| it == name)
}

fn is_boolean(value: &Json) -> bool {
    matches!(value.as_str(), "true" | "false")
}
