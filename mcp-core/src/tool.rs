use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Json, json::lenient};

/// A tool as its server defined it. It serializes to exactly that definition. Clones are cheap.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Json")]
pub struct Tool(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    definition: Json,
    name: String,
    description: Option<String>,
    input_schema: Json,
    annotations: Option<Json>,
}

/// Why an entry of a server's tool list was left out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} {reason}", name.as_ref().map_or("a tool".into(), |name| format!("tool {name:?}")))]
#[non_exhaustive]
pub struct UnusableTool {
    /// The tool's name, if it has one.
    pub name: Option<String>,
    /// What is wrong, as the rest of a sentence.
    pub reason: String,
}

impl UnusableTool {
    pub(crate) fn new(name: Option<&str>, reason: impl Into<String>) -> Self {
        Self { name: name.map(str::to_owned), reason: reason.into() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    description: Option<&'a RawValue>,
    input_schema: Option<&'a RawValue>,
    #[serde(rename = "input_schema")]
    snake_schema: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
}

impl Tool {
    /// The server's own name for it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it does, in the server's words.
    pub fn description(&self) -> Option<&str> {
        self.0.description.as_deref()
    }

    /// The JSON Schema of its arguments: always an object, and `{"type":"object"}` if none came.
    pub fn input_schema(&self) -> &Json {
        &self.0.input_schema
    }

    /// Hints such as `readOnlyHint`: an object, if any came.
    pub fn annotations(&self) -> Option<&Json> {
        self.0.annotations.as_ref()
    }

    /// Whether its server says that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        let hints = self.annotations().and_then(Json::to_object).unwrap_or_default();
        hints.get("readOnlyHint").is_some_and(|hint| hint.as_str() == "true")
    }

    /// Whether a model may use it. MCP Apps has tools that are only for a server's own pages.
    pub fn is_for_models(&self) -> bool {
        let visibility = || {
            let meta = self.definition().to_object()?.swap_remove("_meta")?;
            let mut meta: serde_json::Value = meta.parse().ok()?;
            serde_json::from_value::<Vec<String>>(meta.pointer_mut("/ui/visibility")?.take()).ok()
        };
        !self.definition().as_str().contains("\"visibility\"")
            || visibility().is_none_or(|viewers| viewers.iter().any(|viewer| viewer == "model"))
    }

    /// The whole definition as it came.
    pub fn definition(&self) -> &Json {
        &self.0.definition
    }
}

impl TryFrom<Json> for Tool {
    type Error = UnusableTool;

    fn try_from(definition: Json) -> Result<Self, UnusableTool> {
        let mut spare = None;
        let fields: Fields = definition
            .fields(&mut spare)
            .ok_or_else(|| UnusableTool::new(None, "is not a JSON object"))?;
        let name = lenient::<String>(fields.name)
            .filter(|name| !name.is_empty())
            .ok_or_else(|| UnusableTool::new(None, "has no name"))?;
        let input_schema = object_schema(fields.input_schema.or(fields.snake_schema))
            .map_err(|why| UnusableTool::new(Some(&name), why))?;
        let description = lenient(fields.description);
        let annotations = fields.annotations.map(Json::from).filter(Json::is_object);
        Ok(Self(Arc::new(Parts { definition, name, description, input_schema, annotations })))
    }
}

fn object_schema(schema: Option<&RawValue>) -> Result<Json, &'static str> {
    #[derive(Deserialize)]
    struct Root {
        r#type: Option<serde_json::Value>,
    }
    let schema = match schema {
        Some(schema) if schema.get().starts_with('{') => schema,
        // PHP writes an empty map as `[]`.
        Some(schema) if !matches!(schema.get(), "[]" | "true") => {
            return Err("has an input schema that is not a JSON object");
        }
        _ => return Ok(serde_json::json!({"type": "object"}).into()),
    };
    match lenient::<Root>(Some(schema)).and_then(|root| root.r#type) {
        None => Ok(schema.into()),
        Some(kind) if kind == "object" => Ok(schema.into()),
        Some(serde_json::Value::Array(kinds)) if kinds.iter().any(|kind| kind == "object") => {
            Ok(schema.into())
        }
        Some(_) => Err("has an input schema whose root type is not `object`"),
    }
}

impl Serialize for Tool {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.definition.serialize(serializer)
    }
}
