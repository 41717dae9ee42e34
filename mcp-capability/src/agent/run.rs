use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream};

use super::{Agent, turns};
use crate::{
    BoxFuture, BoxStream, Mcp, Message, NativeCall, NativeResult, RunContext, RunError, ToolCall,
    ToolReturn, Usage, Warning, durable::Workflow,
};

pub(super) type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// One run of an agent, which starts when it is awaited or [streamed](Self::stream).
///
/// When it returns, well or badly, its sessions are closed and its child processes are gone. If it
/// is dropped instead, they end in the background.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<D = ()> {
    pub(super) agent: Agent<D>,
    pub(super) context: RunContext<D>,
    pub(super) prompt: String,
    pub(super) history: Vec<Message>,
    pub(super) capabilities: Vec<Mcp<D>>,
    pub(super) on_event: Option<EventSink>,
    pub(super) cancellation: Option<BoxFuture<'static, ()>>,
    pub(super) workflow: Option<Box<dyn Workflow>>,
}

/// A finished run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RunOutput {
    /// The model's answer.
    pub output: String,
    /// The whole conversation, to pass to the next run's [`history`](Run::history).
    pub messages: Vec<Message>,
    /// What this run consumed.
    pub usage: Usage,
}

/// Something that happened in a run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The model wrote some more text.
    Text(String),
    /// The model called a tool.
    ToolCall(ToolCall),
    /// A tool call ended.
    ToolReturn(ToolReturn),
    /// The provider called a native server.
    NativeCall(NativeCall),
    /// Such a call ended.
    NativeResult(NativeResult),
    /// Something that a person should know, such as an optional server that is down. It is
    /// logged too.
    Warning(Warning),
    /// The last event of a [stream](Run::stream) that succeeds.
    Finished(RunOutput),
}

impl<D: Send + Sync + 'static> Run<D> {
    pub(super) fn new(agent: Agent<D>, prompt: String, deps: D) -> Self {
        Self {
            agent,
            context: RunContext::new(deps),
            prompt,
            history: Vec::new(),
            capabilities: Vec::new(),
            on_event: None,
            cancellation: None,
            workflow: None,
        }
    }

    /// Goes on from the messages of an earlier run, on this provider or another. With an empty
    /// prompt the model takes up where a failed run ended.
    pub fn history(mut self, messages: impl Into<Vec<Message>>) -> Self {
        self.history = messages.into();
        self
    }

    /// Adds an MCP server for this run alone.
    pub fn capability(mut self, capability: impl Into<Mcp<D>>) -> Self {
        self.capabilities.push(capability.into());
        self
    }

    /// Passes each event to `handler`, and has the provider stream its replies.
    pub fn on_event(mut self, handler: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.on_event = Some(Arc::new(handler));
        self
    }

    /// Ends the run with [`Error::Cancelled`](crate::Error::Cancelled) when `signal` completes:
    /// a timer, Ctrl-C or a cancellation token, say.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.cancellation = Some(Box::pin(signal.map(drop)));
        self
    }

    /// Passes each step through `workflow`, so that the run can be resumed. See [`crate::durable`].
    pub fn durable(mut self, workflow: impl Workflow) -> Self {
        self.workflow = Some(Box::new(workflow));
        self
    }

    /// The run as a stream of events, which ends with [`Event::Finished`] or an error.
    pub fn stream(mut self) -> BoxStream<'static, Result<Event, RunError>> {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let (events, handler) = (sender.clone(), self.on_event.take());
        let run = self.on_event(move |event| {
            if let Some(handler) = &handler {
                handler(event.clone());
            }
            _ = events.send(Ok(event));
        });
        let driver = async move { drop(sender.send(run.await.map(Event::Finished))) };
        let driver = driver.into_stream().filter_map(|()| ready(None));
        stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)), driver).boxed()
    }
}

impl<D: Send + Sync + 'static> IntoFuture for Run<D> {
    type Output = Result<RunOutput, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(turns::execute(self))
    }
}
