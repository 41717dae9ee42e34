//! The calls of one turn: from the model's request, through review and approval, to an answer.

use super::{
    CallTool, Clearance, NativeReview, Operation, RunLoop,
    state::{Request, Stage},
    turns::Task,
};
use crate::{
    Approval, ConfigError, Decision, Event, Message, NativeCall, PendingCall, ToolCall, ToolReturn,
    approval::{Verdict, approve_only_with, has_arguments, refused},
};

const TOOL_IS_GONE: &str = "The tool that was approved is not available now. It was not called.";

impl RunLoop {
    /// Approves, edits or refuses the [pending call](super::RunState::pending) with this id.
    /// [`Decision::Ask`] leaves it waiting.
    pub fn decide(&mut self, id: &str, decision: Decision) -> Result<(), ConfigError> {
        self.take_decision(id, decision, false)
    }

    pub(crate) fn take_decision(
        &mut self,
        id: &str,
        decision: Decision,
        is_replayed: bool,
    ) -> Result<(), ConfigError> {
        let waiting = self.state.waiting().find(|(_, call)| call.id == id);
        let (step, call) = waiting.ok_or_else(|| ConfigError::NotPending(id.into()))?;
        let (index, mut call) = (step.index, call.clone());
        decision.check(id)?;
        self.is_replaying = is_replayed;
        match decision {
            Decision::Ask => {}
            Decision::Refuse(reason) => self.refuse(index, &reason),
            Decision::Approve => {
                self.state.stages[index] = Stage::Approved { call, is_edited: false }
            }
            Decision::Rewrite(arguments) => {
                call.arguments = arguments.to_string();
                self.state.stages[index] = Stage::Approved { call, is_edited: true };
            }
        }
        Ok(())
    }

    /// Queues or answers the calls that can go on. Returns false if there was none.
    pub(super) fn plan_calls(&mut self) -> bool {
        let mut ready = Vec::new();
        for (index, stage) in self.state.stages.iter().enumerate() {
            if let Stage::New | Stage::Approved { .. } = stage {
                // Loading changes the tools, so it goes first and alone.
                if let Request::Local(call) = self.state.request(index)
                    && let Some(id) = self.servers.id_to_load(call)
                {
                    self.load(index, &id);
                    return true;
                }
                ready.push(index);
            }
        }
        // An edit holds only for the reply that follows it.
        let is_first_pass = ready.iter().any(|index| self.state.stages[*index] == Stage::New);
        let mut edits = match is_first_pass {
            true => std::mem::take(&mut self.state.edited_native_calls),
            false => Vec::new(),
        };
        for &index in &ready {
            match (self.state.request(index), &self.state.stages[index]) {
                (Request::Local(call), Stage::Approved { call: approved, .. }) => {
                    self.make_approved_call(index, call.clone(), approved.clone());
                }
                (Request::Local(call), _) => {
                    self.queue_call(self.operation(index, call.clone(), Clearance::Unreviewed));
                }
                (Request::Native(request), Stage::Approved { call: approved, .. }) => {
                    let approval = approve_only_with(request, &approved.arguments);
                    if approval.refusal.is_some() {
                        self.state.edited_native_calls.push(approved.clone());
                    }
                    self.answer(index, Message::Approval(approval));
                }
                (Request::Native(request), _) => {
                    self.review_native_call(index, request.clone(), &mut edits);
                }
            }
        }
        !ready.is_empty()
    }

    fn load(&mut self, index: usize, id: &str) {
        match self.servers.deferred(id) {
            None => self.answer_load(index, Some(format!("No capability has the id {id:?}."))),
            Some(server) if self.servers.is_loaded(server.position) => {
                self.answer_load(index, None)
            }
            Some(server) => self.list(server, index, Some(index)),
        }
    }

    pub(super) fn answer_load(&mut self, index: usize, failure: Option<String>) {
        let Request::Local(call) = self.state.request(index) else { return };
        let id = self.servers.id_to_load(call).unwrap_or_default();
        let result = match failure {
            Some(failure) => ToolReturn::error(call, failure),
            None => ToolReturn::text(call, format!("The tools of `{id}` are now available.")),
        };
        self.answer(index, Message::Tool(result));
    }

    fn operation(&self, index: usize, call: ToolCall, clearance: Clearance) -> CallTool {
        let target = self.servers.route(&call.name);
        let searched = self.servers.searched_by(&call.name).filter(|_| target.is_none());
        CallTool { step: self.state.step(index), call, target, clearance, searched }
    }

    fn queue_call(&mut self, call: CallTool) {
        let position = call.target.as_ref().map(|(server, _)| server.position);
        let task = Task::Call { index: call.step.index, position };
        self.queue.push_back((task, Operation::CallTool(call)));
    }

    /// After a deploy, the model's name for a tool may lead to another than the one approved.
    fn make_approved_call(&mut self, index: usize, call: ToolCall, approved: PendingCall) {
        let mut operation = self.operation(index, call, Clearance::Unreviewed);
        let server = operation.target.as_ref().map(|(server, _)| &*server.id);
        let is_same =
            server == approved.server.as_deref() && operation.tool_name() == approved.name;
        match approved.arguments.parse() {
            Ok(arguments) if is_same => {
                operation.clearance = Clearance::WithArguments(arguments);
                self.queue_call(operation);
            }
            _ => self.answer(index, self.state.request(index).failure(TOOL_IS_GONE)),
        }
    }

    pub(super) fn begin_call(&mut self, index: usize) {
        let stage = &mut self.state.stages[index];
        let edited_arguments = match stage {
            Stage::Approved { call, is_edited: true } => Some(std::mem::take(&mut call.arguments)),
            _ => None,
        };
        *stage = Stage::Running { edited_arguments };
    }

    pub(super) fn review_call(&mut self, index: usize) {
        self.state.stages[index] = Stage::New;
        if let Request::Local(call) = self.state.request(index) {
            let operation = self.operation(index, call.clone(), Clearance::Unreviewed);
            self.queue.push_back((Task::Review { index }, Operation::ReviewCall(operation)));
        }
    }

    fn review_native_call(
        &mut self,
        index: usize,
        request: NativeCall,
        edits: &mut Vec<PendingCall>,
    ) {
        let Some(server) = self.servers.labelled(&request.server) else {
            return self.refuse(index, "This server is not one of the application's.");
        };
        let is_as_edited = |edit: &PendingCall| {
            (edit.server.as_deref(), &edit.name) == (Some(&*server.id), &request.name)
                && has_arguments(&request, &edit.arguments)
        };
        if let Some(position) = edits.iter().position(is_as_edited) {
            edits.swap_remove(position);
            return self.answer(index, Message::Approval(Approval::granted(&request.id)));
        }
        let review = NativeReview { step: self.state.step(index), server, request };
        self.queue.push_back((Task::Review { index }, Operation::ReviewNativeCall(review)));
    }

    pub(super) fn take_verdict(&mut self, index: usize, verdict: Verdict) {
        match (self.state.request(index), verdict) {
            (_, Verdict::Refuse(reason)) => self.refuse(index, &reason),
            (Request::Local(call), Verdict::Approve) => {
                self.queue_call(self.operation(index, call.clone(), Clearance::AsWritten));
            }
            (Request::Local(call), Verdict::Rewrite(arguments)) => {
                let clearance = Clearance::WithArguments(arguments);
                self.queue_call(self.operation(index, call.clone(), clearance));
            }
            (Request::Local(call), Verdict::Hold(arguments)) => {
                let (server, name) = match self.servers.route(&call.name) {
                    Some((server, tool)) => (Some(server.id.to_string()), tool.name().into()),
                    None => (None, call.name.clone()),
                };
                self.hold(index, call.id.clone(), server, name, arguments.to_string());
            }
            (Request::Native(request), Verdict::Approve) => {
                self.answer(index, Message::Approval(Approval::granted(&request.id)));
            }
            (Request::Native(request), Verdict::Hold(arguments))
                if has_arguments(request, arguments.as_str()) =>
            {
                let server = self.servers.labelled(&request.server).map(|it| it.id.to_string());
                let NativeCall { id, name, .. } = request.clone();
                self.hold(index, id, server, name, arguments.to_string());
            }
            (Request::Native(request), Verdict::Rewrite(wanted) | Verdict::Hold(wanted)) => {
                self.answer(index, Message::Approval(approve_only_with(request, wanted.as_str())));
            }
        }
    }

    fn hold(
        &mut self,
        index: usize,
        tool_call_id: String,
        server: Option<String>,
        name: String,
        arguments: String,
    ) {
        let id = self.state.step(index).call_id(&self.state.run_id);
        let call = PendingCall { id, tool_call_id, server, name, arguments };
        self.report(|| Event::ApprovalNeeded(call.clone()));
        self.state.stages[index] = Stage::Waiting(call);
    }

    fn refuse(&mut self, index: usize, reason: &str) {
        let answer = match self.state.request(index) {
            Request::Local(call) => Message::Tool(refused(call, reason)),
            native => native.failure(reason),
        };
        self.answer(index, answer);
    }

    pub(super) fn answer(&mut self, index: usize, mut answer: Message) {
        if let Message::Tool(result) = &mut answer {
            // The model would otherwise report what it asked for, and not what was done.
            if let Stage::Running { edited_arguments: Some(arguments) } = &self.state.stages[index]
            {
                let note = format!("[A person changed the arguments to {arguments}.]\n");
                result.text.insert_str(0, &note);
            }
            self.report(|| Event::ToolReturn(result.clone()));
        }
        self.state.stages[index] = Stage::Answered(answer.into());
    }
}
