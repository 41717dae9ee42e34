use std::sync::{Arc, OnceLock};

use mcp_core::{Json, names};
use serde::Serialize;

use super::schema::{self, Renames};
use crate::{Abilities, Api};

/// A tool with a name and a schema that the provider accepts. Clones are cheap.
///
/// It serializes as `name`, `description` and `parameters`.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct ToolDefinition(Arc<Parts>);

#[derive(Debug, Serialize)]
struct Parts {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    parameters: Json,
    #[serde(skip)]
    renames: Renames,
    #[serde(skip)]
    declarations: [OnceLock<Json>; Api::COUNT],
}

impl ToolDefinition {
    pub(crate) fn new(
        name: &str,
        description: Option<&str>,
        input_schema: &Json,
        abilities: Abilities,
    ) -> Self {
        let (parameters, renames) = schema::adapt(input_schema, abilities);
        Self(Arc::new(Parts {
            name: names::portable(name),
            description: description.map(str::to_owned),
            parameters,
            renames,
            declarations: Default::default(),
        }))
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it does.
    pub fn description(&self) -> Option<&str> {
        self.0.description.as_deref()
    }

    /// The JSON Schema of its arguments: an object with `properties` and no alternatives at its root.
    pub fn parameters(&self) -> &Json {
        &self.0.parameters
    }

    pub(crate) fn declaration(&self, api: Api) -> &OnceLock<Json> {
        &self.0.declarations[api as usize]
    }

    /// The model's arguments under the tool's own parameter names.
    pub(crate) fn restore_names(&self, arguments: Json) -> Json {
        let renames = &self.0.renames;
        let Some(object) = (!renames.is_empty()).then(|| arguments.to_object()).flatten() else {
            return arguments;
        };
        let restored =
            object.iter().map(|(name, value)| (renames.get(name).unwrap_or(name), value));
        Json::of(&restored.collect::<indexmap::IndexMap<_, _>>())
    }
}
