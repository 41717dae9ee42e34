//! The agent: a model, instructions, tools and the loop between them.

mod absent;
mod builder;
mod run;
mod spans;
mod toolbox;
mod turns;

use std::{fmt, sync::Arc};

pub use builder::AgentBuilder;
pub use run::{Event, Run, RunOutput};

use crate::{IntoProvider, Mcp, ModelSettings, Provider, tool::FunctionTool};

/// A model with tools. It keeps nothing between runs, so one agent serves any number of users at
/// once. Clones are cheap.
///
/// `D` is the type of the dependencies that each run is given: `()` if there are none.
pub struct Agent<D = ()>(Arc<Definition<D>>);

struct Definition<D> {
    provider: Arc<dyn Provider>,
    options: Options,
    functions: Vec<FunctionTool<D>>,
    capabilities: Vec<Mcp<D>>,
}

struct Options {
    name: String,
    instructions: String,
    settings: ModelSettings,
    max_requests: u64,
    max_tool_calls: u64,
    max_total_tokens: u64,
    records_content: bool,
}

impl<D: Send + Sync + 'static> Agent<D> {
    /// Starts an agent on a model such as `"anthropic:claude-sonnet-4-6"`, or on any [`Provider`].
    pub fn builder(model: impl IntoProvider) -> AgentBuilder<D> {
        AgentBuilder::new(model.into_provider())
    }

    /// Answers `prompt`. Await the result, or first add a history, events or cancellation to it.
    pub fn run(&self, prompt: impl Into<String>, deps: D) -> Run<D> {
        Run::new(self.clone(), prompt.into(), deps)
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
            .field("capabilities", &self.0.capabilities)
            .finish_non_exhaustive()
    }
}
