use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream};
use mcp_core::Json;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Agent, Executor, FileJournal, Options, driver, events::Events, output::OutputType};
use crate::{
    Attachment, BoxFuture, BoxStream, ConfigError, Decision, Error, Event, IntoProvider, Mcp,
    Message, ModelSettings, Prompt, Provider, RunContext, RunError, RunOutput, RunState,
    message::push_paragraph, run::Limits,
};

/// One run of an agent, which starts when it is awaited or [streamed](Self::stream).
///
/// When it returns, well or badly, its sessions are closed and its child processes are gone. If it
/// is dropped instead, they end in the background.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<D = (), T = String> {
    setup: Setup<D>,
    origin: Origin,
    control: Control,
    read_output: fn(String) -> serde_json::Result<T>,
}

/// What the operations of a run are performed with.
pub(super) struct Setup<D> {
    pub agent: Agent<D>,
    pub context: RunContext<D>,
    pub provider: Arc<dyn Provider>,
    /// Beside the agent's.
    pub capabilities: Vec<Mcp<D>>,
    /// After the agent's.
    pub instructions: String,
    pub settings: ModelSettings,
    pub limits: Limits,
    pub output: Option<Arc<OutputType>>,
    pub events: Events,
    /// Whether an engine retries model requests, so that the provider must not.
    pub single_attempt: bool,
    /// The first value that a setter could not accept.
    pub fault: Option<ConfigError>,
}

/// How a run goes on and ends in this process.
#[derive(Default)]
pub(super) struct Control {
    pub owner: Option<String>,
    pub decisions: Vec<(String, Decision)>,
    pub cancellation: Option<BoxFuture<'static, ()>>,
    pub journal: Option<FileJournal>,
    pub on_end: Option<Box<dyn FnOnce(RunState) + Send>>,
}

pub(super) enum Origin {
    New { history: Vec<Message>, prompt: Prompt },
    Stored(RunState),
}

impl<D> Run<D> {
    pub(super) fn new(agent: Agent<D>, origin: Origin, deps: D) -> Self {
        let setup = Setup {
            context: RunContext::new(deps),
            provider: agent.0.provider.clone(),
            capabilities: Vec::new(),
            instructions: String::new(),
            settings: agent.0.options.settings,
            limits: agent.0.options.limits,
            output: None,
            events: Events::default(),
            single_attempt: false,
            fault: None,
            agent,
        };
        Self { setup, origin, control: Control::default(), read_output: Ok }
    }
}

/// # What is asked
impl<D, T> Run<D, T> {
    /// Goes on from the messages of an earlier run, on this provider or another. With an empty
    /// prompt the model takes up where a failed run ended.
    pub fn history(mut self, messages: impl Into<Vec<Message>>) -> Self {
        match &mut self.origin {
            Origin::New { history, .. } => *history = messages.into(),
            Origin::Stored(_) => self.refuse_setting(ConfigError::NotForResume("history")),
        }
        self
    }

    /// Adds an image or a document to the prompt.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        match &mut self.origin {
            Origin::New { prompt, .. } => prompt.attachments.push(attachment),
            Origin::Stored(_) => self.refuse_setting(ConfigError::NotForResume("attach")),
        }
        self
    }

    /// Asks for the answer as a `U`. An answer that does not fit its schema is asked for again.
    ///
    /// In a [stream](Self::stream), [`Event::Finished`] has the answer as JSON text.
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Resolution { summary: String, refunded: bool }
    ///
    /// # async fn ask(agent: mcp_capability::Agent) -> Result<(), mcp_capability::RunError> {
    /// let resolution = agent.run("Settle ticket 7.", ()).output::<Resolution>().await?.output;
    /// # Ok(()) }
    /// ```
    pub fn output<U: DeserializeOwned + JsonSchema + 'static>(mut self) -> Run<D, U> {
        match OutputType::of::<U>() {
            Ok(output) => self.setup.output = Some(output),
            Err(fault) => self.refuse_setting(fault),
        }
        let read_output = |json: String| serde_json::from_str(&json);
        Run { setup: self.setup, origin: self.origin, control: self.control, read_output }
    }

    fn refuse_setting(&mut self, fault: ConfigError) {
        self.setup.fault.get_or_insert(fault);
    }
}

/// # Settings for this run alone
impl<D, T> Run<D, T> {
    /// Adds an MCP server.
    pub fn capability(mut self, capability: impl Into<Mcp<D>>) -> Self {
        self.setup.capabilities.push(capability.into());
        self
    }

    /// Adds a paragraph to the system prompt.
    pub fn instructions(mut self, text: impl AsRef<str>) -> Self {
        push_paragraph(&mut self.setup.instructions, text.as_ref());
        self
    }

    /// Uses this model in place of the agent's.
    pub fn model(mut self, model: impl IntoProvider) -> Self {
        match model.into_provider() {
            Ok(provider) => self.setup.provider = provider,
            Err(fault) => self.refuse_setting(fault),
        }
        self
    }

    /// Replaces the agent's [`max_output_tokens`](super::AgentBuilder::max_output_tokens).
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.setup.settings.max_output_tokens = Some(tokens);
        self
    }

    /// Replaces the agent's [`temperature`](super::AgentBuilder::temperature).
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.setup.settings.temperature = Some(temperature);
        self
    }

    /// Replaces the agent's [`max_requests`](super::AgentBuilder::max_requests).
    pub fn max_requests(mut self, requests: u64) -> Self {
        self.setup.limits.requests = requests;
        self
    }

    /// Replaces the agent's [`max_tool_calls`](super::AgentBuilder::max_tool_calls).
    pub fn max_tool_calls(mut self, calls: u64) -> Self {
        self.setup.limits.tool_calls = Some(calls);
        self
    }

    /// Replaces the agent's [`max_total_tokens`](super::AgentBuilder::max_total_tokens).
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.setup.limits.total_tokens = Some(tokens);
        self
    }
}

/// # Pausing and resuming
impl<D, T> Run<D, T> {
    /// Names the user whom the run acts for. Its stored state and its journal resume only under
    /// this name. A run with deps needs an owner if it is durable or can pause.
    ///
    /// [`AgentBuilder::owner_with`](super::AgentBuilder::owner_with) sets it for every run.
    pub fn owner(mut self, name: impl Into<String>) -> Self {
        self.control.owner = Some(name.into());
        self
    }

    /// Lets the [pending call](RunState::pending) with this id be made, once.
    pub fn approve(self, id: impl Into<String>) -> Self {
        self.decide(id, Decision::Approve)
    }

    /// Lets the pending call with this id be made with other arguments. The model is told of them.
    pub fn edit(self, id: impl Into<String>, arguments: impl Into<Json>) -> Self {
        self.decide(id, Decision::Rewrite(arguments.into()))
    }

    /// Refuses the pending call with this id. The model is told the reason.
    pub fn refuse(self, id: impl Into<String>, reason: impl Into<String>) -> Self {
        self.decide(id, Decision::Refuse(reason.into()))
    }

    /// Approves, edits or refuses a pending call. Calls with no decision make the run pause again.
    pub fn decide(mut self, id: impl Into<String>, decision: Decision) -> Self {
        let id = id.into();
        if let Err(fault) = decision.check(&id) {
            self.refuse_setting(fault);
        }
        self.control.decisions.retain(|(decided, _)| *decided != id);
        self.control.decisions.push((id, decision));
        self
    }

    /// Records each step in `journal`, so that the run survives the death of its process.
    /// See [`crate::durable`].
    pub fn durable(mut self, journal: FileJournal) -> Self {
        self.control.journal = Some(journal);
        self
    }
}

/// # Watching and ending
impl<D: Send + Sync + 'static, T> Run<D, T> {
    /// Passes each event to `handler`, and has the provider stream its replies.
    pub fn on_event(mut self, handler: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.setup.events.handler = Some(Arc::new(handler));
        self
    }

    /// Passes the run's state to `handler` however it ends, even if its future or its stream is
    /// dropped. A state that belongs to another owner is not passed.
    pub fn on_end(mut self, handler: impl FnOnce(RunState) + Send + 'static) -> Self {
        self.control.on_end = Some(Box::new(handler));
        self
    }

    /// Ends the run with [`Error::Cancelled`] when `signal` completes: a timer, Ctrl-C or a
    /// cancellation token, say.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.control.cancellation = Some(Box::pin(signal.map(drop)));
        self
    }

    /// The run as a stream of events. It ends with [`Event::Finished`], [`Event::Paused`] or an error.
    pub fn stream(mut self) -> BoxStream<'static, Result<Event, RunError>> {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let (events, handler) = (sender.clone(), self.setup.events.handler.take());
        let Self { setup, origin, control, .. } = self.on_event(move |event| {
            if let Some(handler) = &handler {
                handler(event.clone());
            }
            _ = events.send(Ok(event));
        });
        let run = driver::execute(setup, origin, control, Ok);
        let run = async move {
            _ = sender.send(match run.await {
                Err(RunError { error: Error::Paused(state), .. }) => Ok(Event::Paused(*state)),
                outcome => outcome.map(Event::Finished),
            });
        };
        let run = run.into_stream().filter_map(|()| ready(None));
        stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)), run).boxed()
    }

    /// What performs the operations of the run `run_id`, for a loop that is
    /// [driven elsewhere](crate::durable#your-own-engine).
    ///
    /// It takes this run's deps, model, limits, capabilities, instructions, output type and event
    /// handler. The prompt, the owner and the rest belong to whoever drives the loop.
    pub fn into_executor(self, run_id: &str) -> Result<Executor<D>, ConfigError> {
        self.setup.check(true)?;
        Ok(Executor::new(self.setup, run_id.into()))
    }
}

impl<D: Send + Sync + 'static, T: Send + 'static> IntoFuture for Run<D, T> {
    type Output = Result<RunOutput<T>, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(driver::execute(self.setup, self.origin, self.control, self.read_output))
    }
}

impl<D> Setup<D> {
    /// The agent's settings.
    pub fn options(&self) -> &Options<D> {
        &self.agent.0.options
    }

    /// The agent's capabilities, and then the run's.
    pub fn capabilities(&self) -> impl Iterator<Item = &Mcp<D>> + Clone {
        self.options().capabilities.iter().chain(&self.capabilities)
    }

    /// Everything that can be known to be wrong before the run begins.
    pub fn check(&self, is_durable: bool) -> Result<(), ConfigError> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if !self.capabilities.is_empty() || !Arc::ptr_eq(&self.provider, &self.agent.0.provider) {
            super::builder::check_capabilities(self.capabilities(), self.provider.abilities())?;
        }
        let mut settings = self.capabilities().map(Mcp::settings);
        match settings.find(|it| is_durable && it.id_and_filter.id().is_none()) {
            Some(nameless) => Err(nameless.needs_id("a durable run")),
            None => Ok(()),
        }
    }

    /// Whether the run may act for one user among many, and so must not be stored without a name.
    pub fn needs_owner(&self) -> bool {
        size_of::<D>() > 0 || self.capabilities.iter().any(Mcp::has_credentials)
    }

    pub fn has_approval_rules(&self) -> bool {
        self.options().guard.has_rules() || self.capabilities().any(|it| it.guard.has_rules())
    }
}
