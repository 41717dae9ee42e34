use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::{
    Approval, Error, Message, NativeCall, PendingCall, Prompt, Reply, RunError, RunOutput,
    ToolCall, ToolReturn, Usage, tool::OUTCOME_UNKNOWN,
};

const VERSION: u32 = 1;
pub(super) const NOT_RUN: &str = "The run ended before this call was made.";

/// A run between two of its operations: the conversation, and the calls that wait for approval.
///
/// Store it with `serde`, and go on with [`Agent::resume`](crate::Agent::resume), in any process
/// and with any later version of the agent. It holds no credential. It does hold the conversation,
/// and whoever can change it can change what an approval means, so keep it on the server.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct RunState {
    version: u32,
    pub(crate) run_id: Arc<str>,
    owner: Option<String>,
    pub(super) messages: Arc<Vec<Message>>,
    /// How many of the messages came from earlier runs.
    history_length: usize,
    /// The same, with the prompt if there was one.
    input_length: usize,
    /// One for each call of the last reply, and then one for each of its approval requests.
    pub(super) stages: Vec<Stage>,
    /// Native calls whose arguments a person changed. If the model asks for one again with those
    /// arguments, it is approved once without asking.
    pub(super) edited_native_calls: Vec<PendingCall>,
    /// The pieces of the answer so far.
    pub(super) answer: String,
    pub(super) wrong_answers: u64,
    pub(super) usage: Usage,
    pub(super) total_usage: Usage,
}

/// How far a call has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    New,
    Waiting(PendingCall),
    Approved { call: PendingCall, is_edited: bool },
    Running { edited_arguments: Option<String> },
    Answered(Box<Message>),
}

/// What the model asked for.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Local(&'a ToolCall),
    Native(&'a NativeCall),
}

impl Request<'_> {
    pub fn failure(self, text: &str) -> Message {
        match self {
            Self::Local(call) => Message::Tool(ToolReturn::error(call, text)),
            Self::Native(request) => Message::Approval(Approval::refused(&request.id, text)),
        }
    }
}

impl RunState {
    /// A run that has yet to begin, for a [`RunLoop`](crate::durable::RunLoop) that you drive
    /// yourself. No two runs may share a `run_id`.
    pub fn new(
        run_id: &str,
        owner: Option<String>,
        mut history: Vec<Message>,
        prompt: impl Into<Prompt>,
    ) -> Self {
        let (history_length, prompt) = (history.len(), prompt.into());
        if !prompt.is_empty() {
            history.push(prompt.into());
        }
        Self {
            version: VERSION,
            run_id: run_id.into(),
            owner,
            input_length: history.len(),
            messages: history.into(),
            history_length,
            stages: Vec::new(),
            edited_native_calls: Vec::new(),
            answer: String::new(),
            wrong_answers: 0,
            usage: Usage::default(),
            total_usage: Usage::default(),
        }
    }

    /// The run's id, as in [`RunContext::run_id`](crate::RunContext::run_id).
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Whether the run was started under this [owner](crate::Run::owner).
    pub fn is_owned_by(&self, owner: Option<&str>) -> bool {
        self.owner.as_deref() == owner
    }

    /// The calls that wait for a decision.
    pub fn pending(&self) -> impl Iterator<Item = &PendingCall> {
        self.waiting().map(|(_, call)| call)
    }

    /// What the run consumed since it was last started or resumed.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The conversation so far. Each call in it has a result, so a new run can go on from it.
    pub fn into_messages(mut self) -> Vec<Message> {
        self.close_turn();
        Arc::unwrap_or_clone(self.messages)
    }

    /// The result of a run whose loop gave this answer.
    pub fn finished<T>(self, output: T) -> RunOutput<T> {
        let Self { usage, total_usage, history_length, .. } = self;
        RunOutput { output, usage, total_usage, history_length, messages: self.into_messages() }
    }

    /// The result of a run whose loop gave this error.
    pub fn failed(self, error: Error) -> RunError {
        let Self { usage, history_length, .. } = self;
        RunError { error, usage, history_length, messages: self.into_messages() }
    }

    /// The history and the prompt that the run began with.
    pub(crate) fn input(&self) -> &[Message] {
        &self.messages[..self.input_length]
    }

    /// The calls that wait for a decision, each with its place in the run.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = (super::Step, &PendingCall)> {
        self.stages.iter().enumerate().filter_map(|(index, stage)| match stage {
            Stage::Waiting(call) => Some((self.step(index), call)),
            _ => None,
        })
    }

    pub(super) fn step(&self, index: usize) -> super::Step {
        super::Step { turn: self.total_usage.requests, index }
    }

    pub(super) fn last_reply(&self) -> Option<&Reply> {
        if let Some(Message::Assistant(reply)) = self.messages.last() { Some(reply) } else { None }
    }

    pub(super) fn request(&self, index: usize) -> Request<'_> {
        let reply =
            self.last_reply().expect("there are stages only while a reply is the last message");
        match reply.tool_calls.get(index) {
            Some(call) => Request::Local(call),
            None => Request::Native(&reply.approval_requests[index - reply.tool_calls.len()]),
        }
    }

    pub(super) fn push(&mut self, message: Message) {
        Arc::make_mut(&mut self.messages).push(message);
    }

    /// Moves the answers to the last reply into the conversation. A call that has none is
    /// answered as never made, or as having an unknown outcome if it had begun.
    pub(super) fn close_turn(&mut self) {
        let stages = std::mem::take(&mut self.stages).into_iter().enumerate();
        let answers: Vec<_> = stages
            .map(|(index, stage)| match stage {
                Stage::Answered(answer) => *answer,
                Stage::Running { .. } => self.request(index).failure(OUTCOME_UNKNOWN),
                _ => self.request(index).failure(NOT_RUN),
            })
            .collect();
        if !answers.is_empty() {
            Arc::make_mut(&mut self.messages).extend(answers);
        }
    }
}

impl Serialize for RunState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Refuses a state that the loop could not have left, so that the loop can rely on its shape.
impl<'de> Deserialize<'de> for RunState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let state = Self::deserialize(deserializer)?;
        if state.version != VERSION {
            let version = state.version;
            let text = format!("the run was stored in format {version}; upgrade to resume it");
            return Err(D::Error::custom(text));
        }
        let count = |reply: &Reply| reply.tool_calls.len() + reply.approval_requests.len();
        let calls = state.last_reply().map_or(0, count);
        if ![0, calls].contains(&state.stages.len()) || state.input_length > state.messages.len() {
            return Err(D::Error::custom(
                "the stored run is damaged: its parts do not fit together",
            ));
        }
        Ok(state)
    }
}

/// Leaves out the conversation, since errors print this.
impl fmt::Debug for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pending: Vec<_> = self.pending().map(|call| &call.name).collect();
        let mut fields = f.debug_struct("RunState");
        fields.field("run_id", &self.run_id).field("pending", &pending).finish_non_exhaustive()
    }
}
