//! What a run reports as it goes, and at its end.

use serde::{Deserialize, Serialize};

use crate::{
    Message, NativeCall, NativeResult, PendingCall, RunState, ToolCall, ToolReturn, Usage, Warning,
};

/// A finished run. `T` is the type given to [`Run::output`](crate::Run::output).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunOutput<T = String> {
    /// The model's answer.
    pub output: T,
    /// The whole conversation, to pass to the next run's [`history`](crate::Run::history).
    pub messages: Vec<Message>,
    /// What this run consumed. After a resume, it leaves out what was consumed before.
    pub usage: Usage,
    /// What this run consumed since it first began.
    pub total_usage: Usage,
    pub(crate) history_length: usize,
}

impl<T> RunOutput<T> {
    /// The messages that this run added to its history, beginning with the prompt.
    pub fn new_messages(&self) -> &[Message] {
        self.messages.get(self.history_length..).unwrap_or_default()
    }
}

/// Something that happened in a run.
///
/// It serializes as `{"type": "text", "data": "Hello"}`. `Paused` and `Finished` hold the whole
/// conversation, so do not pass them on to someone who may see only the answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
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
    /// A call waits for approval. The run pauses once the other calls of its turn have ended.
    ApprovalNeeded(PendingCall),
    /// Something that a person should know, such as an optional server that is down. It is
    /// logged too.
    Warning(Warning),
    /// An event from before the run was resumed from its [journal](crate::durable::FileJournal).
    Replayed(Box<Event>),
    /// The last event of a [stream](crate::Run::stream) whose run waits for approval.
    Paused(RunState),
    /// The last event of a [stream](crate::Run::stream) that succeeds.
    Finished(RunOutput),
}
