//! Typed answers: the schema that the model is given, and the check of what it writes.

use std::{any::TypeId, collections::BTreeMap, sync::Arc};

use mcp_core::Json;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{ConfigError, OutputSchema};

pub(super) struct OutputType {
    pub schema: OutputSchema,
    validator: (boon::Schemas, boon::SchemaIndex),
    deserializes: fn(&OutputSchema, &str) -> Result<(), String>,
}

impl OutputType {
    /// Compiling a schema costs more than a run, so it is done once for each type.
    pub fn of<T: DeserializeOwned + JsonSchema + 'static>() -> Result<Arc<Self>, ConfigError> {
        static KNOWN: Mutex<BTreeMap<TypeId, Arc<OutputType>>> = Mutex::new(BTreeMap::new());
        if let Some(known) = KNOWN.lock().get(&TypeId::of::<T>()) {
            return Ok(known.clone());
        }
        let schema = OutputSchema::of::<T>();
        let validator = compile(schema.schema())
            .map_err(|cause| ConfigError::OutputSchema { name: T::schema_name().into(), cause })?;
        let deserializes = |schema: &OutputSchema, text: &str| schema.parse::<T>(text).map(drop);
        let output = Arc::new(Self { schema, validator, deserializes });
        KNOWN.lock().insert(TypeId::of::<T>(), output.clone());
        Ok(output)
    }

    /// The answer as plain JSON text, or what to tell the model about it.
    pub fn check(&self, text: &str) -> Result<String, String> {
        (self.deserializes)(&self.schema, text)?;
        let value = self.schema.parse(text)?;
        // Only the schema knows of rules such as a range or a pattern.
        let (schemas, root) = &self.validator;
        schemas.validate(&value, *root).map_err(|error| {
            let causes: Vec<_> = error.causes.iter().map(ToString::to_string).collect();
            format!("The answer does not fit the schema: {}. Answer again.", causes.join("; "))
        })?;
        Ok(self.schema.parse::<Json>(text)?.to_string())
    }
}

fn compile(schema: &Json) -> Result<(boon::Schemas, boon::SchemaIndex), String> {
    const LOCATION: &str = "urn:mcp-capability:output";
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    let schema = schema.parse().map_err(|error| error.to_string())?;
    compiler.add_resource(LOCATION, schema).map_err(|error| format!("{error:#}"))?;
    let root = compiler.compile(LOCATION, &mut schemas).map_err(|error| format!("{error:#}"))?;
    Ok((schemas, root))
}
