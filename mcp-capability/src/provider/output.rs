//! The shape that a model's final answer must have.

use std::sync::{Arc, OnceLock};

use mcp_core::{Json, JsonObject, names};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Api;
use crate::{message::json_text, tool::schema::standardize};

/// Providers want a plain object at the root, so any other answer becomes this member of one.
const WRAPPER: &str = "value";

/// The JSON Schema of a typed answer. Clones are cheap.
///
/// ```
/// use mcp_capability::OutputSchema;
///
/// let schema = OutputSchema::of::<Vec<u32>>();
/// assert_eq!(schema.parse::<Vec<u32>>(r#"{"value": [2, 3]}"#), Ok(vec![2, 3]));
/// assert!(schema.parse::<Vec<u32>>("Two and three.").is_err());
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OutputSchema(Arc<Parts>);

#[derive(Debug, Serialize, Deserialize)]
struct Parts {
    name: String,
    #[serde(with = "json_text")]
    schema: Json,
    #[serde(skip)]
    shown: OnceLock<Json>,
    #[serde(skip)]
    formats: [OnceLock<Option<Json>>; Api::COUNT],
}

impl OutputSchema {
    /// The schema of `T`.
    pub fn of<T: JsonSchema>() -> Self {
        let schema = SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>();
        Self::new(&T::schema_name(), &Json::of(&schema))
    }

    /// A schema that you have as JSON. Some providers show the model its name.
    pub fn new(name: &str, schema: &Json) -> Self {
        Self(Arc::new(Parts {
            name: names::portable(name),
            schema: schema.clone(),
            shown: OnceLock::new(),
            formats: Default::default(),
        }))
    }

    /// Its name, as up to 64 letters, digits, `_` and `-`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The schema as it was given.
    pub fn schema(&self) -> &Json {
        &self.0.schema
    }

    /// Asks for such an answer in words, for a provider that has no other means.
    pub fn instructions(&self) -> String {
        format!(
            "Your final answer must be one JSON object that matches this JSON Schema, with no other text:\n{}",
            self.shown()
        )
    }

    /// Reads the model's final text. The error is written for the model, which can try again.
    pub fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T, String> {
        let mut answer = json_in(text).map_err(|error| {
            format!("The answer is not valid JSON: {error}. Answer with the JSON object alone.")
        })?;
        if self.is_wrapped()
            && let Some(mut members) = answer.to_object().filter(|members| members.len() == 1)
            && let Some(value) = members.swap_remove(WRAPPER)
        {
            answer = value;
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(answer.as_str()))
            .map_err(|error| format!("The answer does not match the schema: {error}. Correct it."))
    }

    /// The schema that the model sees: JSON Schema 2020-12, with an object at its root.
    pub(super) fn shown(&self) -> &Json {
        self.0.shown.get_or_init(|| {
            if !self.is_wrapped() {
                return standardize(self.schema(), self.schema());
            }
            // The root moves, and so do the references to it.
            let moved = self.schema().as_str().replace(r##""$ref":"#""##, r##""$ref":"#/properties/value""##);
            let wrapper = format!(
                r#"{{"type":"object","properties":{{"{WRAPPER}":{moved}}},"required":["{WRAPPER}"]}}"#
            );
            let wrapper: Json = wrapper.parse().expect("valid JSON within valid JSON");
            let mut document = self.schema().to_object().unwrap_or_default();
            document.extend(wrapper.to_object().unwrap_or_default());
            standardize(&wrapper, &Json::of(&document))
        })
    }

    /// Where `api` keeps its form of the schema, which is made once.
    pub(super) fn format(&self, api: Api) -> &OnceLock<Option<Json>> {
        &self.0.formats[api as usize]
    }

    fn is_wrapped(&self) -> bool {
        let root: JsonObject = self.schema().to_object().unwrap_or_default();
        root.get("type").is_none_or(|kind| kind.as_str() != r#""object""#)
            || ["anyOf", "oneOf", "allOf"].iter().any(|keyword| root.contains_key(*keyword))
    }
}

/// The text as JSON. Models that nothing holds to a schema add a code fence or a sentence.
fn json_in(text: &str) -> serde_json::Result<Json> {
    text.parse().or_else(|error| {
        let fenced = || text.rsplit("```").nth(1)?.trim_start_matches("json").parse().ok();
        let braced = || text.get(text.find('{')?..=text.rfind('}')?)?.parse().ok();
        fenced().or_else(braced).ok_or(error)
    })
}
