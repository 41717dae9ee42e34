//! The agent: a model, instructions and tools, and what performs a run's operations with them.

mod builder;
mod driver;
mod events;
mod executor;
mod journal;
mod model;
mod output;
mod run;
mod search;
mod spans;
#[cfg(feature = "temporal")]
mod worker;

use std::{fmt, sync::Arc};

pub use builder::AgentBuilder;
pub use executor::Executor;
pub use journal::{FileJournal, JournalError};
pub use run::Run;
pub use search::ToolSearch;

use self::run::Origin;
use crate::{
    IntoProvider, Mcp, ModelSettings, Prompt, Provider, RunContext, RunState, approval::Guard,
    context::Callback, run::Limits, tool::FunctionTool,
};

/// A model with tools. It keeps nothing between runs, so one agent serves any number of users at
/// once. Clones are cheap.
///
/// `D` is the type of the dependencies that each run is given: `()` if there are none.
pub struct Agent<D = ()>(Arc<Definition<D>>);

struct Definition<D> {
    provider: Arc<dyn Provider>,
    options: Options<D>,
    functions: Vec<FunctionTool<D>>,
    function_names: Arc<[String]>,
}

type OwnerFunction<D> = Box<dyn Fn(&RunContext<D>) -> String + Send + Sync>;

struct Options<D> {
    name: String,
    instructions: Vec<Paragraph<D>>,
    settings: ModelSettings,
    limits: Limits,
    records_content: bool,
    search: Option<ToolSearch>,
    capabilities: Vec<Mcp<D>>,
    /// The approval rules for the agent's own tools.
    guard: Guard<D>,
    owner: Option<OwnerFunction<D>>,
}

/// A part of the system prompt.
enum Paragraph<D> {
    Fixed(String),
    OfRun(Callback<D, (), String>),
}

impl<D: Send + Sync + 'static> Agent<D> {
    /// Starts an agent on a model such as `"anthropic:claude-sonnet-4-6"`, or on any [`Provider`].
    pub fn builder(model: impl IntoProvider) -> AgentBuilder<D> {
        AgentBuilder::new(model.into_provider())
    }

    /// Answers `prompt`. Await the result, or first add a history, events or cancellation to it.
    pub fn run(&self, prompt: impl Into<String>, deps: D) -> Run<D> {
        let prompt = Prompt::from(prompt.into());
        Run::new(self.clone(), Origin::New { history: Vec::new(), prompt }, deps)
    }

    /// Goes on with a stored run. Give it the same [owner](Run::owner), and the decisions.
    ///
    /// Each resume makes the calls that it approves. So take the state out of your store as you
    /// read it, or two requests could resume it at once.
    ///
    /// ```
    /// use mcp_capability::{Agent, BoxError, Error, RunError};
    ///
    /// async fn refund(agent: &Agent) -> Result<String, BoxError> {
    ///     let state = match agent.run("Refund order 1042.", ()).owner("ada").await {
    ///         Err(RunError { error: Error::Paused(state), .. }) => *state,
    ///         other => return Ok(other?.output),
    ///     };
    ///     let id = state.pending().next().ok_or("nothing waits")?.id.clone();
    ///     Ok(agent.resume(state, ()).owner("ada").approve(id).await?.output)
    /// }
    /// ```
    pub fn resume(&self, state: RunState, deps: D) -> Run<D> {
        Run::new(self.clone(), Origin::Stored(state), deps)
    }
}

impl<D> Clone for Agent<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D> fmt::Debug for Agent<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("provider", &self.0.provider.name())
            .field("model", &self.0.provider.model())
            .field("capabilities", &self.0.options.capabilities)
            .finish_non_exhaustive()
    }
}
