//! A tool's `outputSchema`, which the SDKs compile. TypeScript's first one does so for a whole list
//! at once, and throws at the first that fails. A tool works without one, so such a one is left out.

use std::iter::successors;

use serde_json::{Map, Value};

use super::{
    Revision,
    shape::{Object, Repairer, Text, read},
    shapes::object_schema,
};

/// What stays at the root when a schema is wrapped.
const ROOT_KEYWORDS: [&str; 3] = ["$schema", "$defs", "definitions"];
const BAD_REFERENCE: &str = "a `$ref` in it leads outside it, nowhere or in a circle";

pub(super) fn mend<'a>(repairer: &mut Repairer, text: &'a str) -> Option<Text<'a>> {
    let schema = match repairer.revision {
        Revision::Modern => Object::read(text)?.into_text(),
        _ => as_object_schema(repairer, text)?,
    };
    if let Err(why) = check_compiles(&schema) {
        repairer.note(&format!("is left out, because clients cannot compile it: {why}"));
        return None;
    }
    Some(schema)
}

/// Before 2026-07-28 structured content is an object. Another value is wrapped as
/// `{"result": VALUE}`, as the official servers do it.
fn as_object_schema<'a>(repairer: &mut Repairer, text: &'a str) -> Option<Text<'a>> {
    let mut schema = Object::read(text)?;
    let kind = schema.get("type").and_then(read::<Value>);
    let kinds = kind.as_ref().map(|it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
    let is_object = kinds.map_or(schema.get("properties").is_some(), |it| it == ["object"]);
    if is_object {
        return object_schema(repairer, text);
    }
    // A result is wrapped by its value alone, so the schema must leave no doubt about that.
    let is_wrapped = kinds.is_some_and(|all| all.iter().all(|it| it != "object" && it != "null"));
    if !is_wrapped || !refers_to_definitions_alone(&read(text)?) {
        repairer.note("is left out, because it is not the schema of an object");
        return None;
    }
    let mut wrapper = Object::read(r#"{"type":"object","required":["result"]}"#)?;
    for keyword in ROOT_KEYWORDS {
        wrapper.set(keyword, schema.get(keyword).map(Text::from));
        schema.set(keyword, None);
    }
    wrapper.set("properties", Some(format!(r#"{{"result":{}}}"#, schema.into_text()).into()));
    repairer.note("is not the schema of an object, so results are wrapped as `{\"result\": …}`");
    Some(wrapper.into_text())
}

/// Whether each reference still leads to the same place once the schema is wrapped.
fn refers_to_definitions_alone(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().all(refers_to_definitions_alone),
        Value::Object(members) => members.iter().all(|(key, value)| match (&**key, value) {
            ("$ref" | "$dynamicRef" | "$recursiveRef" | "$id", Value::String(to)) => {
                to.starts_with("#/$defs/") || to.starts_with("#/definitions/")
            }
            _ => refers_to_definitions_alone(value),
        }),
        _ => true,
    }
}

fn check_compiles(text: &str) -> Result<(), &'static str> {
    const LOCATION: &str = "https://schema.invalid/output";
    const DIALECTS: [&str; 4] = ["draft/2020-12", "draft/2019-09", "draft-07", "draft-06"];
    let mut schema: Value = read(text).ok_or("it is nested too deeply")?;
    if let Some(dialect) = schema.get("$schema") {
        let dialect = dialect.as_str().unwrap_or_default().trim_end_matches('#');
        if !DIALECTS.iter().any(|it| dialect.ends_with(&format!("://json-schema.org/{it}/schema")))
        {
            return Err("its `$schema` is not draft 6 or later");
        }
    }
    check_for_ajv(&schema.clone(), &mut schema)?;
    let mut compiler = boon::Compiler::new();
    // With no loader, a reference reaches no file and no address.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    let reason = |error| match error {
        boon::CompileError::ValidationError { .. } => "a keyword has a value of the wrong form",
        _ => BAD_REFERENCE,
    };
    compiler.add_resource(LOCATION, schema).map_err(reason)?;
    compiler.compile(LOCATION, &mut boon::Schemas::new()).map(drop).map_err(reason)
}

/// Checks what Ajv, the TypeScript SDKs' validator, refuses beyond JSON Schema's own rules. It also
/// takes out the patterns, which are JavaScript's and beyond the compiler that reads the rest.
fn check_for_ajv(root: &Value, schema: &mut Value) -> Result<(), &'static str> {
    let keywords = match schema {
        Value::Array(schemas) => {
            return schemas.iter_mut().try_for_each(|it| check_for_ajv(root, it));
        }
        Value::Object(keywords) => keywords,
        _ => return Ok(()),
    };
    check_keywords(keywords)?;
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("$ref", Value::String(to)) => check_reference(root, to)?,
            ("pattern", Value::String(pattern)) => check_pattern(&std::mem::take(pattern))?,
            ("patternProperties", Value::Object(schemas)) => {
                for (number, (pattern, mut schema)) in
                    std::mem::take(schemas).into_iter().enumerate()
                {
                    check_pattern(&pattern)?;
                    check_for_ajv(root, &mut schema)?;
                    schemas.insert(number.to_string(), schema);
                }
            }
            (
                "properties" | "$defs" | "definitions" | "dependencies" | "dependentSchemas",
                Value::Object(schemas),
            ) => schemas.values_mut().try_for_each(|it| check_for_ajv(root, it))?,
            (
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "allOf"
                | "anyOf"
                | "oneOf"
                | "not"
                | "if"
                | "then"
                | "else",
                schemas,
            ) => check_for_ajv(root, schemas)?,
            _ => {}
        }
    }
    Ok(())
}

fn check_keywords(keywords: &Map<String, Value>) -> Result<(), &'static str> {
    let kind = keywords.get("type");
    let allows_null = kind.is_some_and(|it| {
        it == "null" || it.as_array().is_some_and(|all| all.contains(&"null".into()))
    });
    let is_refused = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "id" | "$async" => true,
        "additionalItems" => !value.is_object() && !value.is_boolean(),
        "enum" => value.as_array().is_some_and(Vec::is_empty),
        "nullable" => kind.is_none() || !value.is_boolean() || value == false && allows_null,
        _ => false,
    };
    if keywords.iter().any(is_refused) {
        return Err(
            "it has `id`, `$async`, an empty `enum`, or a misused `nullable` or `additionalItems`",
        );
    }
    Ok(())
}

/// Ajv knows only its own draft's metaschema, and follows a chain of bare references at once.
fn check_reference(root: &Value, to: &str) -> Result<(), &'static str> {
    const MAX_CHAIN: usize = 32;
    let next = |to: &&str| root.pointer(to.strip_prefix('#')?)?.get("$ref")?.as_str();
    if to.contains("://json-schema.org/") || successors(Some(to), next).nth(MAX_CHAIN).is_some() {
        return Err(BAD_REFERENCE);
    }
    Ok(())
}

fn check_pattern(pattern: &str) -> Result<(), &'static str> {
    let compiled = regress::Regex::with_flags(pattern, "u");
    compiled.map(drop).map_err(|_| "a pattern in it is not a JavaScript regular expression")
}
