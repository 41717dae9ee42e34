//! The loop: ask the model, make its calls, and ask again.

use std::{
    future::pending,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tracing::Instrument;

use super::{
    Definition, Event, Run, RunOutput, absent::Absent, builder::check_capabilities, run::EventSink,
    spans::Spans, toolbox::Toolbox,
};
use crate::{
    Approval, ConfigError, Error, Mcp, Message, ModelRequest, Reply, RunError, Stop, TextSink,
    ToolCall, ToolDefinition, ToolReturn, Usage, Warning,
    durable::{Steps, Workflow},
    mcp::scrub_native_results,
    message::push_paragraph,
    tool::OUTCOME_UNKNOWN,
};

/// A model can ask for hundreds of calls in one turn.
const MAX_CONCURRENT_CALLS: usize = 64;
const NOT_RUN: &str = "The run ended before this call was made.";
const GO_ON: &str = "Your reply was cut off. Go on from where it stopped.";

pub(super) async fn execute<D: Send + Sync + 'static>(run: Run<D>) -> Result<RunOutput, RunError> {
    let Run { agent, context, prompt, mut history, capabilities, on_event, cancellation, workflow } =
        run;
    if !prompt.trim().is_empty() {
        history.push(Message::User(prompt));
    } else if matches!(last_stop(&history), Some(Stop::CutOff(_))) {
        // Anthropic refuses a conversation that ends with the model's own words.
        history.push(Message::User(GO_ON.into()));
    }
    let agent = &*agent.0;
    let spans =
        Spans { options: &agent.options, provider: &*agent.provider, run_id: &context.run_id };
    let mut turns = Turns {
        agent,
        spans,
        events: Events(on_event.as_ref()),
        workflow: workflow.as_deref(),
        toolbox: Toolbox::new(agent, &context),
        messages: history,
        answers: Vec::new(),
        absent: Absent::default(),
        usage: Usage::default(),
    };
    let span = spans.run();
    let work = async {
        let cancelled = cancellation.unwrap_or_else(|| Box::pin(pending()));
        let outcome = tokio::select! {
            biased;
            () = cancelled => Err(Error::Cancelled),
            outcome = turns.converse(&capabilities) => outcome,
        };
        turns.toolbox.close().await;
        outcome
    };
    let outcome = work.instrument(span.clone()).await;
    let Turns { mut messages, answers, usage, .. } = turns;
    messages.extend(answers);
    spans.end_run(&span, usage, outcome.as_ref().err());
    match outcome {
        Ok(output) => Ok(RunOutput { output, messages, usage }),
        Err(error) => Err(RunError { error, messages, usage }),
    }
}

#[derive(Clone, Copy)]
struct Events<'a>(Option<&'a EventSink>);

impl Events<'_> {
    fn emit(self, event: impl FnOnce() -> Event) {
        if let Some(sink) = self.0 {
            sink(event());
        }
    }

    fn warn(self, warning: Warning) {
        tracing::warn!("{warning}");
        self.emit(|| Event::Warning(warning));
    }
}

struct Turns<'a, D> {
    agent: &'a Definition<D>,
    spans: Spans<'a>,
    events: Events<'a>,
    workflow: Option<&'a dyn Workflow>,
    toolbox: Toolbox<'a, D>,
    messages: Vec<Message>,
    /// One for each call and approval request of the last reply, or a note of the request under
    /// way. They are true at every moment, so that the history is whole wherever the run stops.
    answers: Vec<Message>,
    absent: Absent,
    usage: Usage,
}

impl<'a, D: Send + Sync + 'static> Turns<'a, D> {
    async fn converse(&mut self, added: &'a [Mcp<D>]) -> Result<String, Error> {
        if self.messages.is_empty() || last_stop(&self.messages) == Some(&Stop::Finished) {
            return Err(ConfigError::NoPrompt.into());
        }
        if !added.is_empty() {
            check_capabilities(added, &self.agent.capabilities, self.agent.provider.abilities())?;
        }
        let steps = self.steps();
        self.toolbox.open(added, &self.messages, steps).await?;
        let options = &self.agent.options;
        let mut output = String::new();
        loop {
            self.toolbox.warnings.drain(..).for_each(|warning| self.events.warn(warning));
            within("max_requests", options.max_requests, self.usage.requests + 1)?;
            if !self.toolbox.native_servers.is_empty() {
                self.answers = vec![Message::User(Warning::InterruptedRequest.to_string())];
            }
            let asked = self.ask().await;
            if asked.as_ref().is_err_and(|error| !error.may_follow_a_call()) {
                self.answers.clear();
            }
            let Some(reply) = asked? else {
                self.events.warn(Warning::InterruptedRequest);
                self.messages.append(&mut self.answers);
                continue;
            };
            self.answers = unanswered(&reply);
            self.messages.push(Message::Assistant(reply));
            let Some(Message::Assistant(reply)) = self.messages.last() else { unreachable!() };
            push_paragraph(&mut output, &reply.text);
            match &reply.stop {
                Stop::CutOff(reason) => return Err(Error::CutOff { reason: reason.clone() }),
                Stop::Finished if self.answers.is_empty() => return Ok(output),
                // The pieces of a paused turn make one answer.
                Stop::Paused if self.answers.is_empty() => {}
                Stop::Finished | Stop::Paused => output.clear(),
            }
            within("max_total_tokens", options.max_total_tokens, self.usage.total_tokens())?;
            let calls = self.usage.tool_calls + reply.tool_calls.len() as u64;
            within("max_tool_calls", options.max_tool_calls, calls)?;
            self.usage.tool_calls = calls;
            self.act().await?;
            self.messages.append(&mut self.answers);
        }
    }

    fn steps(&self) -> Steps<'a> {
        Steps { workflow: self.workflow, turn: self.usage.requests, index: 0 }
    }

    /// The model's reply, or `None` if an earlier attempt died while the provider may have been
    /// calling a native server.
    async fn ask(&mut self) -> Result<Option<Reply>, Error> {
        #[derive(Serialize)]
        struct Input<'a, T> {
            model: [&'a str; 2],
            instructions: &'a str,
            messages: Vec<mcp_core::Json>,
            tools: Vec<T>,
            native_servers: Vec<&'a str>,
        }
        let (provider, events, spans) = (&*self.agent.provider, self.events, self.spans);
        let has_streamed = AtomicBool::new(false);
        let on_text = |text: &str| {
            if !text.is_empty() {
                has_streamed.store(true, Relaxed);
                events.emit(|| Event::Text(text.into()));
            }
        };
        let request = ModelRequest {
            instructions: &self.toolbox.instructions,
            messages: &self.messages,
            tools: &self.toolbox.definitions,
            native_servers: &self.toolbox.native_servers,
            settings: self.agent.options.settings,
            output: None,
            single_attempt: false,
            on_text: events.0.map(|_| &on_text as TextSink),
        };
        let input = self.workflow.map(|_| Input {
            model: [provider.name(), provider.model()],
            instructions: request.instructions,
            messages: crate::message::version_1_form(request.messages),
            tools: request.tools.iter().map(ToolDefinition::version_1_form).collect(),
            native_servers: request.native_servers.iter().map(|server| &*server.label).collect(),
        });
        let steps = self.steps();
        let work = Box::pin(async {
            let span = spans.chat(&request);
            let reply = self.absent.respond(provider, request, |warning| events.warn(warning));
            let reply = reply.instrument(span.clone()).await.map_err(Error::from);
            spans.end_chat(&span, reply.as_ref());
            reply.map(|reply| Some(scrub_native_results(reply, request.native_servers)))
        });
        let no_reply: &(dyn Fn() -> Option<Reply> + Sync) = &|| None;
        let if_interrupted = (!request.native_servers.is_empty()).then_some(no_reply);
        let reply = steps.run(&["model", "request"], &input, if_interrupted, work).await?;
        self.usage.requests += 1;
        let Some(reply) = reply else { return Ok(None) };
        self.usage += Usage { requests: 0, tool_calls: 0, ..reply.usage };
        reply.warnings().for_each(|warning| events.warn(warning));
        if !has_streamed.load(Relaxed) {
            on_text(&reply.text);
        }
        reply.native_calls.iter().for_each(|call| events.emit(|| Event::NativeCall(call.clone())));
        for result in &reply.native_results {
            events.emit(|| Event::NativeResult(result.clone()));
        }
        Ok(Some(reply))
    }

    /// Answers the last reply's calls and approval requests.
    async fn act(&mut self) -> Result<(), Error> {
        let (steps, events, spans) = (self.steps(), self.events, self.spans);
        let Some(Message::Assistant(reply)) = self.messages.last() else { return Ok(()) };
        let (returns, approvals) = self.answers.split_at_mut(reply.tool_calls.len());
        for (index, (request, answer)) in reply.approval_requests.iter().zip(approvals).enumerate()
        {
            let steps = steps.at(reply.tool_calls.len() + index);
            *answer = Message::Approval(self.toolbox.answer(request, steps).await?);
        }
        // Loading changes the toolbox, so it goes first and alone.
        let mut concurrent = Vec::new();
        for (index, (call, answer)) in reply.tool_calls.iter().zip(returns).enumerate() {
            if self.toolbox.is_load_call(call) {
                observe(call, answer, events, spans, self.toolbox.load(call, steps.at(index)))
                    .await?;
            } else {
                concurrent.push((index, call, answer));
            }
        }
        let mut calls = Vec::with_capacity(concurrent.len());
        for (index, call, answer) in concurrent {
            calls.push(observe(
                call,
                answer,
                events,
                spans,
                self.toolbox.call(call, steps.at(index)),
            ));
        }
        // Every call is let finish, even if another ends the run, so that its outcome is known.
        let outcomes: Vec<_> =
            stream::iter(calls).buffer_unordered(MAX_CONCURRENT_CALLS).collect().await;
        outcomes.into_iter().collect::<Result<(), Error>>()?;
        self.toolbox.refresh(reply, steps.at(self.answers.len())).await
    }
}

/// Does a call's `work` with its events and span, and keeps `answer` up to date.
async fn observe(
    call: &ToolCall,
    answer: &mut Message,
    events: Events<'_>,
    spans: Spans<'_>,
    work: impl Future<Output = Result<ToolReturn, Error>>,
) -> Result<(), Error> {
    events.emit(|| Event::ToolCall(call.clone()));
    *answer = Message::Tool(ToolReturn::error(call, OUTCOME_UNKNOWN));
    let span = spans.tool(call);
    let result = work.instrument(span.clone()).await;
    spans.end_tool(&span, result.as_ref());
    if let Err(Error::Unauthorized { .. } | Error::Credentials { .. }) = result {
        *answer = Message::Tool(ToolReturn::error(call, NOT_RUN));
    }
    let result = result?;
    events.emit(|| Event::ToolReturn(result.clone()));
    *answer = Message::Tool(result);
    Ok(())
}

/// Why the model stopped, if it had the last word.
fn last_stop(messages: &[Message]) -> Option<&Stop> {
    match messages.last()? {
        Message::Assistant(reply) => Some(&reply.stop),
        _ => None,
    }
}

fn unanswered(reply: &Reply) -> Vec<Message> {
    let returns =
        reply.tool_calls.iter().map(|call| Message::Tool(ToolReturn::error(call, NOT_RUN)));
    let approvals = reply.approval_requests.iter().map(|request| {
        Message::Approval(Approval {
            request_id: request.id.clone(),
            refusal: Some(NOT_RUN.into()),
        })
    });
    returns.chain(approvals).collect()
}

fn within(setting: &'static str, limit: u64, used: u64) -> Result<(), Error> {
    if used > limit { Err(Error::Limit { setting, limit }) } else { Ok(()) }
}
