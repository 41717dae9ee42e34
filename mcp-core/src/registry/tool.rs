use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};

use crate::{Json, JsonObject, Tool};

const NAMED_KEYS: [&str; 4] = ["name", "description", "inputSchema", "annotations"];

/// A tool as the last discovery saw it. Any other key of its definition comes along.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(try_from = "JsonObject", rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpServerTool {
    /// The server's own name for it.
    pub name: String,
    /// What it does, in the server's words.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub input_schema: Json,
    /// Hints such as `readOnlyHint`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>, required))]
    pub annotations: Option<Json>,
    /// The rest of the definition, such as `title` and `outputSchema`.
    #[serde(skip)]
    pub other: JsonObject,
}

impl From<&Tool> for McpServerTool {
    fn from(tool: &Tool) -> Self {
        let mut other = tool.definition().to_object().unwrap_or_default();
        other.retain(|key, _| !NAMED_KEYS.contains(&key.as_str()));
        Self {
            name: tool.name().to_owned(),
            description: tool.description().map(str::to_owned),
            input_schema: tool.input_schema().clone(),
            annotations: tool.annotations().cloned(),
            other,
        }
    }
}

impl TryFrom<JsonObject> for McpServerTool {
    type Error = &'static str;

    fn try_from(mut other: JsonObject) -> Result<Self, Self::Error> {
        let [name, description, input_schema, annotations] =
            NAMED_KEYS.map(|key| other.shift_remove(key));
        Ok(Self {
            name: name.and_then(|name| name.parse().ok()).ok_or("a tool has no name")?,
            description: description.and_then(|text| text.parse().ok()),
            input_schema: input_schema.ok_or("a tool has no input schema")?,
            annotations: annotations.filter(Json::is_object),
            other,
        })
    }
}

impl Serialize for McpServerTool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("description", &self.description)?;
        map.serialize_entry("inputSchema", &self.input_schema)?;
        map.serialize_entry("annotations", &self.annotations)?;
        self.other.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}
