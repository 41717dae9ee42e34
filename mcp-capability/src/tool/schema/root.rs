//! Makes the root of a schema an object with `properties`, which is all that providers take there.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use mcp_core::{Json, JsonObject, names};

use super::get;
use crate::Abilities;

/// From the parameter names that the model sees to the tool's own.
pub(crate) type Renames = HashMap<String, String>;

/// The most subschemas that are folded into one root, since references can form a cycle.
const MAX_FOLDS: usize = 256;
const ALTERNATIVES: [&str; 2] = ["anyOf", "oneOf"];
const REFUSED_AT_ROOT: [&str; 9] =
    ["$schema", "$ref", "anyOf", "oneOf", "allOf", "not", "enum", "const", "required"];

pub(crate) fn flatten_root(schema: &Json, abilities: Abilities) -> (Json, Renames) {
    let mut root = schema.to_object().unwrap_or_default();
    let mut flattener =
        Flattener { root: &root, folds_left: MAX_FOLDS, open_references: Vec::new() };
    let shape = flattener.shape(&root);
    let had_alternatives = ALTERNATIVES.iter().any(|keyword| root.contains_key(*keyword));
    root.retain(|keyword, _| !REFUSED_AT_ROOT.contains(&keyword.as_str()));
    if had_alternatives && shape.properties.is_empty() {
        root.shift_remove("additionalProperties");
    }

    let mut renames = Renames::new();
    let mut shown_name = |name: String| {
        if !abilities.plain_parameter_names || is_plain(&name) {
            return name;
        }
        let shown = names::portable(&name);
        renames.insert(shown.clone(), name);
        shown
    };
    let properties: JsonObject = (shape.properties.into_iter())
        .map(|(name, variants)| (shown_name(name), any_of(variants)))
        .collect();
    // Gemini refuses a required name that is not a property.
    let required: Vec<_> = (shape.required.into_iter().map(shown_name))
        .filter(|name| properties.contains_key(name))
        .collect();
    root.insert("type".into(), Json::of("object"));
    root.insert("properties".into(), Json::of(&properties));
    if !required.is_empty() {
        root.insert("required".into(), Json::of(&required));
    }
    (Json::of(&root), renames)
}

fn is_plain(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'.' | b'-'))
}

fn any_of(mut variants: Vec<Json>) -> Json {
    if variants.len() == 1 {
        return variants.remove(0);
    }
    Json::of(&HashMap::from([("anyOf", variants)]))
}

/// The properties that an object may have, each with every schema that was given for it.
#[derive(Default)]
struct Shape {
    properties: IndexMap<String, Vec<Json>>,
    required: IndexSet<String>,
}

impl Shape {
    fn add_properties(&mut self, properties: IndexMap<String, Vec<Json>>) {
        for (name, schemas) in properties {
            let variants = self.properties.entry(name).or_default();
            for schema in schemas {
                if !variants.contains(&schema) {
                    variants.push(schema);
                }
            }
        }
    }

    fn add(&mut self, other: Shape) {
        self.add_properties(other.properties);
        self.required.extend(other.required);
    }
}

struct Flattener<'a> {
    root: &'a JsonObject,
    folds_left: usize,
    open_references: Vec<String>,
}

impl Flattener<'_> {
    fn shape(&mut self, schema: &JsonObject) -> Shape {
        let list = |keyword: &str| get::<Vec<Json>>(schema, keyword).unwrap_or_default();
        let properties = schema.get("properties").and_then(Json::to_object).unwrap_or_default();
        let properties = properties.into_iter().filter(|(_, schema)| schema.as_str() != "false");
        let as_object =
            |schema: Json| if schema.is_object() { schema } else { Json::empty_object() };
        let mut shape = Shape {
            properties: properties.map(|(name, schema)| (name, vec![as_object(schema)])).collect(),
            required: list("required").iter().filter_map(|name| name.parse().ok()).collect(),
        };
        if let Some(reference) = get::<String>(schema, "$ref")
            && !self.open_references.contains(&reference)
            && let Some(target) = self.follow(&reference)
        {
            self.open_references.push(reference);
            shape.add(self.subshape(&target));
            self.open_references.pop();
        }
        for part in list("allOf") {
            shape.add(self.subshape(&part));
        }
        for keyword in ALTERNATIVES {
            let mut required_by_all: Option<IndexSet<String>> = None;
            for alternative in list(keyword) {
                let Shape { properties, required } = self.subshape(&alternative);
                shape.add_properties(properties);
                required_by_all = Some(match required_by_all {
                    Some(so_far) => &so_far & &required,
                    None => required,
                });
            }
            shape.required.extend(required_by_all.unwrap_or_default());
        }
        shape
    }

    fn subshape(&mut self, schema: &Json) -> Shape {
        let Some(left) = self.folds_left.checked_sub(1) else { return Shape::default() };
        self.folds_left = left;
        self.shape(&schema.to_object().unwrap_or_default())
    }

    /// The target of a reference within this schema. Nothing is ever fetched.
    fn follow(&self, reference: &str) -> Option<Json> {
        let path = reference.strip_prefix("#/")?.split('/');
        let mut keys = path.map(|key| key.replace("~1", "/").replace("~0", "~"));
        let first = self.root.get(&keys.next()?)?.clone();
        keys.try_fold(first, |parent, key| parent.to_object()?.swap_remove(&key))
    }
}
