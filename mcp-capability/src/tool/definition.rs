use std::sync::{Arc, OnceLock};

use mcp_core::{
    Json, names,
    search::{Document, ServerInfo},
};
use serde::{Serialize, Serializer};

use super::schema::{self, Renames};
use crate::{Abilities, Api};

/// A tool with a name and a schema that the provider accepts. Clones are cheap.
///
/// It serializes as `name`, `description` and `parameters`.
#[derive(Debug, Clone)]
pub struct ToolDefinition(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    name: String,
    description: Option<String>,
    /// The tool's own schema, in which references are looked up.
    input_schema: Json,
    flattened: Json,
    renames: Renames,
    parameters: OnceLock<Json>,
    document: OnceLock<Document>,
    declarations: [OnceLock<Json>; Api::COUNT],
}

/// A definition with its schema in one dialect.
#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    parameters: Json,
}

impl Serialize for ToolDefinition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_parameters(self.parameters().clone()).serialize(serializer)
    }
}

impl ToolDefinition {
    pub(crate) fn new(
        name: &str,
        description: Option<&str>,
        input_schema: &Json,
        abilities: Abilities,
    ) -> Self {
        let (flattened, renames) = schema::flatten_root(input_schema, abilities);
        Self(Arc::new(Parts {
            name: names::portable(name),
            description: description.map(str::to_owned),
            input_schema: input_schema.clone(),
            flattened,
            renames,
            parameters: OnceLock::new(),
            document: OnceLock::new(),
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

    /// The schema of its arguments, as valid JSON Schema 2020-12. The root is an object with
    /// `properties` and no alternatives.
    pub fn parameters(&self) -> &Json {
        self.0
            .parameters
            .get_or_init(|| schema::standardize(&self.0.flattened, &self.0.input_schema))
    }

    /// The definition with another schema.
    pub(crate) fn with_parameters(&self, parameters: Json) -> impl Serialize {
        Function { name: self.name(), description: self.description(), parameters }
    }

    /// The definition as journals of version 1 hashed it.
    pub(crate) fn version_1_form(&self) -> impl Serialize {
        self.with_parameters(schema::with_array_items(self.0.flattened.clone(), 0))
    }

    /// The tool as a search sees it. It is made once, since a definition has only one server.
    pub(crate) fn document(&self, server: ServerInfo<'_>) -> &Document {
        let make = || Document::new(server, self.name(), self.description(), &self.0.flattened);
        self.0.document.get_or_init(make)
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
