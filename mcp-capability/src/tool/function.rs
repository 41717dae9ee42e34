use std::sync::Arc;

use mcp_core::{Json, Tool, names, text::error_chain};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::ToolDefinition;
use crate::{Abilities, BoxError, BoxFuture, ConfigError, RunContext, ToolCall, ToolReturn};

type Function<D> =
    dyn Fn(RunContext<D>, &Json) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync;

/// One of the application's own tools.
pub(crate) struct FunctionTool<D> {
    pub definition: ToolDefinition,
    function: Arc<Function<D>>,
}

impl<D> FunctionTool<D> {
    pub fn new<A, R, F>(
        name: &str,
        description: &str,
        abilities: Abilities,
        function: impl Fn(RunContext<D>, A) -> F + Send + Sync + 'static,
    ) -> Result<Self, ConfigError>
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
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
            Tool::try_from(Json::from(serde_json::json!({"name": name, "inputSchema": schema})))
                .map_err(|_| ConfigError::ToolArguments(name.into()))?;
        Ok(Self {
            definition: ToolDefinition::new(
                name,
                Some(description),
                tool.input_schema(),
                abilities,
            ),
            function: Arc::new(move |context, arguments| {
                let text = if takes_unit { "null" } else { arguments.as_str() };
                let work =
                    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
                        .map(|arguments| function(context, arguments))
                        .map_err(|error| format!("The arguments do not fit the schema: {error}"));
                Box::pin(async move {
                    let json = serde_json::to_string(&work?.await?)?;
                    Ok(serde_json::from_str(&json).unwrap_or(json))
                })
            }),
        })
    }

    pub async fn call(&self, context: &RunContext<D>, call: &ToolCall) -> ToolReturn {
        let arguments = match call.parsed_arguments() {
            Ok(arguments) => self.definition.restore_names(arguments),
            Err(fault) => return ToolReturn::error(call, fault),
        };
        match (self.function)(context.clone(), &arguments).await {
            Ok(text) => ToolReturn::text(call, text),
            Err(error) => ToolReturn::error(call, error_chain(&*error)),
        }
    }
}
