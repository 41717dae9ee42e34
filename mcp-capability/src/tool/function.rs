use std::sync::Arc;

use mcp_core::{Json, Tool, names, text::error_chain};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::ToolDefinition;
use crate::{Abilities, BoxError, BoxFuture, ConfigError, RunContext};

type Function<D> =
    dyn Fn(RunContext<D>, &Json) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync;

/// One of the application's own tools.
pub(crate) struct FunctionTool<D> {
    pub tool: Tool,
    /// The definition for the agent's own model.
    usual: (Abilities, ToolDefinition),
    function: Arc<Function<D>>,
}

impl<D> FunctionTool<D> {
    pub fn new<A, R, E, F>(
        name: &str,
        description: &str,
        abilities: Abilities,
        function: impl Fn(RunContext<D>, A) -> F + Send + Sync + 'static,
    ) -> Result<Self, ConfigError>
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        E: Into<BoxError>,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        if !names::is_portable(name) {
            return Err(ConfigError::ToolName(name.into()));
        }
        let mut schema = schemars::schema_for!(A);
        // The name of a Rust type tells the model nothing.
        schema.remove("title");
        let takes_unit = schema.get("type").is_some_and(|kind| kind == "null");
        let schema = (!takes_unit).then_some(schema);
        let tool =
            serde_json::json!({"name": name, "description": description, "inputSchema": schema});
        let tool = Tool::try_from(Json::from(tool))
            .map_err(|_| ConfigError::ToolArguments(name.into()))?;
        Ok(Self {
            usual: (abilities, define(&tool, abilities)),
            tool,
            function: Arc::new(move |context, arguments| {
                let text = if takes_unit { "null" } else { arguments.as_str() };
                let work =
                    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
                        .map(|arguments| function(context, arguments))
                        .map_err(|error| format!("The arguments do not fit the schema: {error}"));
                Box::pin(async move {
                    let json = serde_json::to_string(&work?.await.map_err(Into::into)?)?;
                    Ok(serde_json::from_str(&json).unwrap_or(json))
                })
            }),
        })
    }

    pub fn name(&self) -> &str {
        self.tool.name()
    }

    pub fn definition(&self, abilities: Abilities) -> ToolDefinition {
        match &self.usual {
            (usual, definition) if *usual == abilities => definition.clone(),
            _ => define(&self.tool, abilities),
        }
    }

    /// The text of the result, or of the error.
    pub async fn call(&self, context: RunContext<D>, arguments: &Json) -> Result<String, String> {
        (self.function)(context, arguments).await.map_err(|error| error_chain(&*error))
    }
}

fn define(tool: &Tool, abilities: Abilities) -> ToolDefinition {
    ToolDefinition::new(tool.name(), tool.description(), tool.input_schema(), abilities)
}
