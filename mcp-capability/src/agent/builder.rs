use std::{collections::HashSet, future::ready, sync::Arc};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{Agent, Definition, Options, Paragraph, ToolSearch};
use crate::{
    Abilities, BoxError, ConfigError, Mcp, McpCall, ModelSettings, Provider, RunContext,
    approval::Guard,
    run::Limits,
    tool::{FunctionTool, check_names},
};

/// Puts an [`Agent`] together. Every fault is reported by [`build`](Self::build).
#[must_use]
pub struct AgentBuilder<D = ()> {
    provider: Result<Arc<dyn Provider>, ConfigError>,
    options: Options<D>,
    functions: Vec<Result<FunctionTool<D>, ConfigError>>,
}

impl<D: Send + Sync + 'static> AgentBuilder<D> {
    pub(super) fn new(provider: Result<Arc<dyn Provider>, ConfigError>) -> Self {
        let options = Options {
            name: "agent".into(),
            instructions: Vec::new(),
            settings: ModelSettings::default(),
            limits: Limits::default(),
            capabilities: Vec::new(),
            guard: Guard::default(),
            owner: None,
            records_content: false,
            search: None,
        };
        Self { provider, options, functions: Vec::new() }
    }

    /// Adds an MCP server: an [`Mcp`], or an entry from a config file or the registry.
    pub fn capability(self, capability: impl Into<Mcp<D>>) -> Self {
        self.capabilities([capability])
    }

    /// Adds several MCP servers.
    pub fn capabilities(mut self, all: impl IntoIterator<Item = impl Into<Mcp<D>>>) -> Self {
        self.options.capabilities.extend(all.into_iter().map(Into::into));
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
        self.functions.push(FunctionTool::new(name, description, self.abilities(), function));
        self
    }

    /// Like [`tool`](Self::tool), for an `async move` closure that captures something, such as a
    /// pool. Each call gets a clone of it.
    pub fn tool_async<A, R, F>(
        self,
        name: &str,
        description: &str,
        function: impl FnOnce(RunContext<D>, A) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
    {
        self.try_tool(name, description, function)
    }

    /// Like [`tool_async`](Self::tool_async), for a function with an error type of its own, such
    /// as `anyhow::Error` or `String`.
    pub fn try_tool<A, R, E, F>(
        mut self,
        name: &str,
        description: &str,
        function: impl FnOnce(RunContext<D>, A) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        E: Into<BoxError>,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        let function = move |context, arguments| function.clone()(context, arguments);
        self.functions.push(FunctionTool::new(name, description, self.abilities(), function));
        self
    }

    fn abilities(&self) -> Abilities {
        self.provider.as_ref().map(|provider| provider.abilities()).unwrap_or_default()
    }

    /// Pauses a run before each call of these tools of your own, until a person has decided.
    /// For a server's tools, see [`Mcp::require_approval`].
    pub fn require_approval(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        names.into_iter().fold(self, |builder, name| builder.require_approval_if(name, |_, _| true))
    }

    /// Pauses a run before each call of your own tool `name` for which `rule` returns true.
    pub fn require_approval_if(
        mut self,
        name: impl Into<String>,
        rule: impl Fn(&RunContext<D>, &McpCall) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.options.guard.add_rule(Some(name.into()), rule);
        self
    }

    /// Takes each run's [owner](super::Run::owner) from its deps, so that none can forget it.
    pub fn owner_with(
        mut self,
        function: impl Fn(&RunContext<D>) -> String + Send + Sync + 'static,
    ) -> Self {
        self.options.owner = Some(Box::new(function));
        self
    }

    /// Adds a paragraph to the system prompt.
    pub fn instructions(mut self, text: impl AsRef<str>) -> Self {
        self.options.instructions.push(Paragraph::Fixed(text.as_ref().into()));
        self
    }

    /// Adds a paragraph that is worked out each time that a run starts or resumes.
    pub fn instructions_with(
        self,
        function: impl Fn(&RunContext<D>) -> String + Send + Sync + 'static,
    ) -> Self {
        let function = Arc::new(function);
        self.instructions_async(move |context| ready(Ok(function(&context))))
    }

    /// Like [`instructions_with`](Self::instructions_with), but async. An error fails the run.
    pub fn instructions_async<F>(
        mut self,
        function: impl FnOnce(RunContext<D>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        self.options.instructions.push(Paragraph::OfRun(Arc::new(move |context, ()| {
            Box::pin(function.clone()(context.clone()))
        })));
        self
    }

    /// Lets the model search for its tools, rather than read them all with every request.
    pub fn tool_search(self) -> Self {
        self.tool_search_with(ToolSearch::new())
    }

    /// Like [`tool_search`](Self::tool_search), with settings.
    pub fn tool_search_with(mut self, search: ToolSearch) -> Self {
        self.options.search = Some(search);
        self
    }

    /// What spans call the agent. Default: `agent`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = name.into();
        self
    }

    /// The most tokens in one reply. Default: the provider's, and 64,000 on Anthropic.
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
        self.options.limits.requests = requests;
        self
    }

    /// The most tool calls in one run. A turn that would pass it makes none. Default: no limit.
    pub fn max_tool_calls(mut self, calls: u64) -> Self {
        self.options.limits.tool_calls = Some(calls);
        self
    }

    /// Ends a run that has used this many tokens and is not done. Default: no limit.
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.options.limits.total_tokens = Some(tokens);
        self
    }

    /// How often a run asks again for a [typed answer](super::Run::output) that is wrong. Default: 3.
    pub fn max_output_retries(mut self, retries: u64) -> Self {
        self.options.limits.output_retries = retries;
        self
    }

    /// Records messages, and tools' arguments and results, in spans. They are left out by default.
    pub fn record_content(mut self) -> Self {
        self.options.records_content = true;
        self
    }

    /// Checks every setting. It connects to nothing.
    pub fn build(self) -> Result<Agent<D>, ConfigError> {
        let (provider, options) = (self.provider?, self.options);
        check_capabilities(options.capabilities.iter(), provider.abilities())?;
        let functions = self.functions.into_iter().collect::<Result<Vec<_>, _>>()?;
        let names = functions.iter().map(FunctionTool::name);
        check_names(names.clone().map(|name| (name, None)))?;
        options.guard.check_names(None, names.clone())?;
        let function_names = names.map(str::to_owned).collect();
        Ok(Agent(Arc::new(Definition { provider, options, functions, function_names })))
    }
}

/// Checks each capability, and that no id repeats among them.
pub(super) fn check_capabilities<'a, D: 'a>(
    capabilities: impl Iterator<Item = &'a Mcp<D>> + Clone,
    abilities: Abilities,
) -> Result<(), ConfigError> {
    capabilities.clone().try_for_each(|capability| capability.check(abilities))?;
    let mut ids = HashSet::new();
    let mut all = capabilities.filter_map(Mcp::resolved_id);
    all.find(|id| !ids.insert(id.clone())).map_or(Ok(()), |id| Err(ConfigError::DuplicateId(id)))
}
