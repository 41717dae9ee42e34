//! The loop: ask the model, make its calls, and ask again.

use std::{collections::VecDeque, sync::Arc};

use super::{
    AskModel, Limits, ListTools, LoadedServer, Operation, Outcome, RunState, ServerRef,
    servers::Servers, state::Stage,
};
use crate::{
    ConfigError, Error, Event, Message, Reply, Stop, Usage, Warning, message::push_paragraph,
    tool::OUTCOME_UNKNOWN,
};

/// A model can ask for hundreds of calls in one turn.
const MAX_CONCURRENT_OPERATIONS: usize = 64;
const GO_ON: &str = "Your reply was cut off. Go on from where it stopped.";

/// Decides what a run does next. See [the module's example](crate::durable#your-own-engine).
pub struct RunLoop {
    pub(super) state: RunState,
    pub(super) servers: Servers,
    limits: Limits,
    pub(super) queue: VecDeque<(Task, Operation)>,
    under_way: usize,
    /// `Some` while a model request has no reply: whether it may have called a native server.
    open_request: Option<bool>,
    /// What the last request had, so that the next one can say what is new.
    sent_messages: usize,
    sent_servers: Option<Arc<Vec<LoadedServer>>>,
    /// The answer or the error that ends the run, once no operation is under way.
    end: Option<Result<String, Error>>,
    events: VecDeque<Event>,
    reports_events: bool,
    /// Whether the latest outcome came from an earlier attempt.
    pub(super) is_replaying: bool,
}

/// What the driver of a [`RunLoop`] does next.
#[derive(Debug)]
pub enum Next {
    /// Start this operation, and ask again without waiting for it.
    Perform(Ticket, Operation),
    /// Wait until one of the operations under way ends, and report that.
    Wait,
    /// Pass this on, and ask again.
    Event(Event),
    /// Nothing happens until a [pending call](RunState::pending) is [decided](RunLoop::decide).
    Paused,
    /// The run has ended with this answer, or this error.
    End(Result<String, Error>),
}

/// Pairs an operation with its outcome.
#[derive(Debug)]
pub struct Ticket(Task);

#[derive(Debug, Clone, Copy)]
pub(super) enum Task {
    Start,
    /// Lists the server at `position`, perhaps to answer a call of `load_capability`.
    List {
        position: usize,
        for_call: Option<usize>,
    },
    Ask,
    Review {
        index: usize,
    },
    Call {
        index: usize,
        position: Option<usize>,
    },
}

impl RunLoop {
    /// Starts or resumes a run. It reports no events but warnings.
    pub fn new(mut state: RunState) -> Self {
        state.usage = Usage::default();
        for index in 0..state.stages.len() {
            if let Stage::Running { .. } = state.stages[index] {
                let answer = state.request(index).failure(OUTCOME_UNKNOWN);
                state.stages[index] = Stage::Answered(answer.into());
            }
        }
        let last_stop = state.last_reply().filter(|_| state.stages.is_empty()).map(|it| &it.stop);
        let has_nothing_to_answer = state.messages.is_empty() || last_stop == Some(&Stop::Finished);
        if let Some(Stop::CutOff(_)) = last_stop {
            // Anthropic refuses a conversation that ends with the model's own words.
            state.push(Message::User(GO_ON.into()));
        }
        Self {
            state,
            servers: Servers::default(),
            limits: Limits::default(),
            queue: [(Task::Start, Operation::Start)].into(),
            under_way: 0,
            open_request: None,
            sent_messages: 0,
            sent_servers: None,
            end: has_nothing_to_answer.then(|| Err(ConfigError::NoPrompt.into())),
            events: VecDeque::new(),
            reports_events: false,
            is_replaying: false,
        }
    }

    /// Reports calls, results and approvals too. Text comes from the executor, as it arrives.
    pub fn with_events(self) -> Self {
        Self { reports_events: true, ..self }
    }

    /// The run as it is now.
    pub fn state(&self) -> &RunState {
        &self.state
    }

    /// Only before the first operation.
    pub(crate) fn set_run_id(&mut self, run_id: Arc<str>) {
        self.state.run_id = run_id;
    }

    /// What to do next. After [`Next::End`], only [`stop`](Self::stop) may be called.
    pub fn advance(&mut self) -> Next {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Next::Event(event);
            }
            if self.end.is_none()
                && self.under_way < MAX_CONCURRENT_OPERATIONS
                && let Some((task, operation)) = self.queue.pop_front()
            {
                self.begin(task, &operation);
                return Next::Perform(Ticket(task), operation);
            }
            // Even after a failure, running calls may finish, so that their outcome is known.
            if self.under_way > 0 {
                return Next::Wait;
            }
            if let Some(end) = self.end.take() {
                return Next::End(end);
            }
            match self.plan() {
                Ok(true) => {}
                Ok(false) => return Next::Paused,
                Err(error) => self.end = Some(Err(error)),
            }
        }
    }

    /// Reports how an operation ended.
    pub fn complete(&mut self, ticket: Ticket, outcome: Outcome) {
        self.is_replaying = false;
        self.take_outcome(ticket.0, outcome);
    }

    /// Like [`complete`](Self::complete), for an outcome that an earlier attempt recorded. Its
    /// events are [marked](Event::Replayed), and its usage counts only towards the total.
    pub fn replay(&mut self, ticket: Ticket, outcome: Outcome) {
        self.is_replaying = true;
        self.take_outcome(ticket.0, outcome);
    }

    /// Reports that an operation failed, which ends the run. See [`Error::may_have_run`].
    pub fn fail(&mut self, ticket: Ticket, error: Error, may_have_run: bool) {
        self.under_way -= 1;
        match ticket.0 {
            Task::Ask => self.open_request = self.open_request.map(|it| it && may_have_run),
            Task::Call { index, .. } if !may_have_run => self.state.stages[index] = Stage::New,
            _ => {}
        }
        self.end.get_or_insert(Err(error));
    }

    /// Ends the loop wherever it is. `shown_text` is what was streamed of a reply that never came
    /// whole, and joins the conversation.
    pub fn stop(mut self, shown_text: &str) -> RunState {
        self.queue.clear();
        if let Some(may_have_called) = self.open_request {
            self.abandon_request(shown_text, may_have_called);
        }
        self.state
    }

    fn begin(&mut self, task: Task, operation: &Operation) {
        self.under_way += 1;
        match task {
            Task::Ask => self.open_request = Some(!operation.is_repeatable()),
            Task::Call { index, .. } => self.begin_call(index),
            _ => {}
        }
    }

    /// Queues the next operations while none is under way. Returns false if the run must pause.
    fn plan(&mut self) -> Result<bool, Error> {
        let servers = self.servers.loaded()?.clone();
        if self.plan_calls() {
            return Ok(true);
        }
        if self.state.pending().next().is_some() {
            return Ok(false);
        }
        for server in self.servers.stale() {
            self.list(server, self.state.stages.len(), None);
        }
        if !self.queue.is_empty() {
            return Ok(true);
        }
        self.state.close_turn();
        let turn = self.state.total_usage.requests;
        check_limit("max_requests", Some(self.limits.requests), turn.saturating_add(1))?;
        let sent_servers = self.sent_servers.replace(servers.clone());
        let request = AskModel {
            turn,
            messages: self.state.messages.clone(),
            unchanged: std::mem::replace(&mut self.sent_messages, self.state.messages.len()),
            have_servers_changed: sent_servers.as_ref() != Some(&servers),
            servers,
        };
        self.queue.push_back((Task::Ask, Operation::AskModel(request)));
        Ok(true)
    }

    pub(super) fn list(&mut self, server: ServerRef, index: usize, for_call: Option<usize>) {
        let (position, step) = (server.position, self.state.step(index));
        let list = ListTools { step, server, is_refresh: self.servers.is_loaded(position) };
        self.queue.push_back((Task::List { position, for_call }, Operation::ListTools(list)));
    }

    fn take_outcome(&mut self, task: Task, outcome: Outcome) {
        self.under_way -= 1;
        match (task, outcome) {
            (Task::Start, Outcome::Started(plan)) => {
                self.limits = plan.limits;
                self.servers = Servers::new(plan);
                // On resuming, this place comes after the turn's calls and any new listing.
                let calls = self.state.stages.len();
                let index = if self.state.total_usage.requests == 0 { 0 } else { calls + 1 };
                for server in self.servers.needed_for(&self.state.messages) {
                    self.list(server, index, None);
                }
            }
            (Task::List { position, for_call }, Outcome::Listed(listed)) => {
                let warnings = self.servers.record(position, listed);
                if let Some(index) = for_call {
                    let failure = warnings.first().filter(|_| !self.servers.is_loaded(position));
                    self.answer_load(index, failure.map(Warning::to_string));
                }
                warnings.into_iter().for_each(|warning| self.warn(warning));
            }
            (Task::Ask, Outcome::Replied { reply, typed_answer }) => {
                if let Some(end) = self.take_reply(*reply, typed_answer).transpose() {
                    self.state.close_turn();
                    self.end = Some(end);
                }
            }
            (Task::Ask, Outcome::Interrupted) => {
                self.count(Usage { requests: 1, ..Usage::default() });
                self.abandon_request("", true);
                self.warn(Warning::InterruptedRequest);
            }
            (Task::Call { index, position }, Outcome::Called { result, tools_changed }) => {
                if tools_changed && let Some(position) = position {
                    self.servers.mark_stale(position);
                }
                self.answer(index, Message::Tool(result));
            }
            (Task::Call { index, .. }, Outcome::Interrupted) => {
                self.answer(index, self.state.request(index).failure(OUTCOME_UNKNOWN));
            }
            (Task::Call { index, .. }, Outcome::NeedsReview) => self.review_call(index),
            (Task::Review { index }, Outcome::Reviewed(verdict)) => {
                self.take_verdict(index, verdict)
            }
            (task, _) => {
                let source = "it was given the outcome of another kind of operation".into();
                self.end.get_or_insert(Err(Error::Durable { step: format!("{task:?}"), source }));
            }
        }
    }

    /// Returns the run's answer if `reply` is the last.
    fn take_reply(
        &mut self,
        reply: Reply,
        typed_answer: Option<Result<String, String>>,
    ) -> Result<Option<String>, Error> {
        self.open_request = None;
        self.count(Usage { requests: 1, tool_calls: 0, ..reply.usage });
        self.report_reply(&reply);
        let (stop, calls) = (reply.stop.clone(), reply.tool_calls.len());
        let requests = calls + reply.approval_requests.len();
        let state = &mut self.state;
        push_paragraph(&mut state.answer, &reply.text);
        state.push(Message::Assistant(reply));
        state.stages = vec![Stage::New; requests];
        // The pieces of a paused turn make one answer.
        if stop != Stop::Paused || requests > 0 {
            let text = std::mem::take(&mut state.answer);
            match (stop, typed_answer) {
                (Stop::CutOff(reason), _) => return Err(Error::CutOff { reason }),
                _ if requests > 0 => {}
                (_, None) => return Ok(Some(text)),
                (_, Some(Ok(json))) => return Ok(Some(json)),
                (_, Some(Err(reason))) if state.wrong_answers >= self.limits.output_retries => {
                    return Err(Error::InvalidOutput { reason });
                }
                (_, Some(Err(reason))) => {
                    state.wrong_answers += 1;
                    state.push(Message::User(reason));
                }
            }
        }
        let (used, calls) = (state.total_usage, calls as u64);
        check_limit("max_total_tokens", self.limits.total_tokens, used.total_tokens())?;
        check_limit(
            "max_tool_calls",
            self.limits.tool_calls,
            used.tool_calls.saturating_add(calls),
        )?;
        self.count(Usage { tool_calls: calls, ..Usage::default() });
        self.report_calls();
        Ok(None)
    }

    /// Records in the conversation what is known of a request that got no whole reply.
    fn abandon_request(&mut self, shown_text: &str, may_have_called: bool) {
        self.open_request = None;
        let messages = Arc::make_mut(&mut self.state.messages);
        if may_have_called {
            // An approval that was sent again would make its call again.
            let answers = messages.iter_mut().enumerate().rev();
            for (index, answer) in
                answers.take_while(|(_, it)| !matches!(it, Message::Assistant(_)))
            {
                if let Message::Approval(approval) = answer {
                    approval.refusal.get_or_insert_with(|| OUTCOME_UNKNOWN.into());
                    self.sent_messages = self.sent_messages.min(index);
                }
            }
        }
        if !shown_text.trim().is_empty() {
            let stop = Stop::CutOff("interrupted".into());
            messages.push(Message::Assistant(Reply { stop, ..Reply::text(shown_text) }));
        }
        if may_have_called {
            messages.push(Message::User(Warning::InterruptedRequest.to_string()));
        }
    }

    fn count(&mut self, usage: Usage) {
        self.state.total_usage += usage;
        if !self.is_replaying {
            self.state.usage += usage;
        }
    }

    fn report_reply(&mut self, reply: &Reply) {
        reply.warnings().for_each(|warning| self.warn(warning));
        if self.is_replaying && !reply.text.is_empty() {
            self.report(|| Event::Text(reply.text.clone()));
        }
        for call in &reply.native_calls {
            self.report(|| Event::NativeCall(call.clone()));
        }
        for result in &reply.native_results {
            self.report(|| Event::NativeResult(result.clone()));
        }
    }

    fn report_calls(&mut self) {
        let reply = self.state.last_reply().filter(|_| self.reports_events);
        for call in reply.map(|reply| reply.tool_calls.clone()).unwrap_or_default() {
            self.push_event(Event::ToolCall(call));
        }
    }

    pub(super) fn report(&mut self, event: impl FnOnce() -> Event) {
        if self.reports_events {
            self.push_event(event());
        }
    }

    fn warn(&mut self, warning: Warning) {
        self.push_event(Event::Warning(warning));
    }

    fn push_event(&mut self, event: Event) {
        self.events.push_back(if self.is_replaying {
            Event::Replayed(event.into())
        } else {
            event
        });
    }
}

fn check_limit(setting: &'static str, limit: Option<u64>, used: u64) -> Result<(), Error> {
    limit.filter(|limit| used > *limit).map_or(Ok(()), |limit| Err(Error::Limit { setting, limit }))
}
