use std::{collections::HashSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{Agent, Definition, Options, toolbox};
use crate::{
    Abilities, BoxError, ConfigError, Mcp, ModelSettings, Provider, RunContext,
    message::push_paragraph, tool::FunctionTool,
};

/// Puts an [`Agent`] together. Every fault is reported by [`build`](Self::build).
#[must_use]
pub struct AgentBuilder<D = ()> {
    provider: Result<Arc<dyn Provider>, ConfigError>,
    options: Options,
    functions: Vec<Result<FunctionTool<D>, ConfigError>>,
    capabilities: Vec<Mcp<D>>,
}

impl<D: Send + Sync + 'static> AgentBuilder<D> {
    pub(super) fn new(provider: Result<Arc<dyn Provider>, ConfigError>) -> Self {
        let options = Options {
            name: "agent".into(),
            instructions: String::new(),
            settings: ModelSettings::default(),
            max_requests: 50,
            max_tool_calls: u64::MAX,
            max_total_tokens: u64::MAX,
            records_content: false,
        };
        Self { provider, options, functions: Vec::new(), capabilities: Vec::new() }
    }

    /// Adds an MCP server: an [`Mcp`], or an entry from a config file or the registry.
    pub fn capability(self, capability: impl Into<Mcp<D>>) -> Self {
        self.capabilities([capability])
    }

    /// Adds several MCP servers.
    pub fn capabilities(mut self, all: impl IntoIterator<Item = impl Into<Mcp<D>>>) -> Self {
        self.capabilities.extend(all.into_iter().map(Into::into));
        self
    }

    /// Adds a tool of your own. The schema of its arguments comes from their type, which is `()`
    /// if there are none. The model gets what it returns as JSON, or the text of its error.
    ///
    /// ```
    /// # use mcp_capability::{Agent, AgentBuilder};
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Sum { a: i64, b: i64 }
    ///
    /// let builder: AgentBuilder = Agent::builder("openai:gpt-6.1-sol")
    ///     .tool("add", "Adds two numbers", |_ctx, sum: Sum| async move {
    ///         Ok(sum.a.checked_add(sum.b).ok_or("the sum is too large")?)
    ///     });
    /// ```
    pub fn tool<A, R, F>(
        mut self,
        name: &str,
        description: &str,
        function: impl Fn(RunContext<D>, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
    {
        let abilities = self.provider.as_ref().map(|p| p.abilities()).unwrap_or_default();
        self.functions.push(FunctionTool::new(name, description, abilities, function));
        self
    }

    /// Adds a paragraph to the system prompt.
    pub fn instructions(mut self, text: impl AsRef<str>) -> Self {
        push_paragraph(&mut self.options.instructions, text.as_ref());
        self
    }

    /// What spans call the agent. Default: `agent`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = name.into();
        self
    }

    /// The most tokens in one reply. Default: the provider's, and 8,192 on Anthropic.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.options.settings.max_output_tokens = Some(tokens);
        self
    }

    /// The sampling temperature.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.options.settings.temperature = Some(temperature);
        self
    }

    /// The most model requests in one run. Default: 50.
    pub fn max_requests(mut self, requests: u64) -> Self {
        self.options.max_requests = requests;
        self
    }

    /// The most tool calls in one run. A turn that would pass it makes none. Default: no limit.
    pub fn max_tool_calls(mut self, calls: u64) -> Self {
        self.options.max_tool_calls = calls;
        self
    }

    /// Ends a run that has used this many tokens and is not done. Default: no limit.
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.options.max_total_tokens = tokens;
        self
    }

    /// Records messages, and tools' arguments and results, in spans. They are left out by default.
    pub fn record_content(mut self) -> Self {
        self.options.records_content = true;
        self
    }

    /// Checks every setting. It connects to nothing.
    pub fn build(self) -> Result<Agent<D>, ConfigError> {
        let provider = self.provider?;
        check_capabilities(&self.capabilities, &[], provider.abilities())?;
        let functions = self.functions.into_iter().collect::<Result<Vec<_>, _>>()?;
        toolbox::check_names(functions.iter().map(|function| (&function.definition, None)))?;
        let (options, capabilities) = (self.options, self.capabilities);
        Ok(Agent(Arc::new(Definition { provider, options, functions, capabilities })))
    }
}

/// Checks `added`, and that no id repeats among them and those that were `checked` before.
pub(super) fn check_capabilities<D>(
    added: &[Mcp<D>],
    checked: &[Mcp<D>],
    abilities: Abilities,
) -> Result<(), ConfigError> {
    added.iter().try_for_each(|capability| capability.check(abilities))?;
    let mut ids = HashSet::new();
    let mut all = checked.iter().chain(added).filter_map(Mcp::resolved_id);
    all.find(|id| !ids.insert(id.clone())).map_or(Ok(()), |id| Err(ConfigError::DuplicateId(id)))
}
