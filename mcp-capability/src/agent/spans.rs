//! Spans with the names and attributes of OpenTelemetry's GenAI conventions.

use mcp_core::{
    Json,
    trace::{self, fail, shortened},
};
use serde_json::{Value, json};
use tracing::{Span, field::Empty, info_span};

use super::run::Setup;
use crate::{Error, Message, ModelRequest, Reply, Stop, ToolCall, ToolReturn, Usage};

impl<D> Setup<D> {
    fn provider_name(&self) -> &str {
        match self.provider.name() {
            "openai-chat" => "openai",
            "google" => "gcp.gemini",
            "xai" => "x_ai",
            name => name,
        }
    }

    pub fn run_span(&self) -> Span {
        info_span!(
            "invoke_agent",
            otel.name = format_args!("invoke_agent {}", self.options().name),
            otel.kind = "internal",
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = self.options().name,
            gen_ai.agent.call.id = &*self.context.run_id,
            gen_ai.provider.name = self.provider_name(),
            gen_ai.request.model = self.provider.model(),
            gen_ai.aggregated_usage.input_tokens = Empty,
            gen_ai.aggregated_usage.output_tokens = Empty,
        )
    }

    pub fn chat_span(&self, request: &ModelRequest<'_>) -> Span {
        let span = info_span!(
            "chat",
            otel.name = format_args!("chat {}", self.provider.model()),
            otel.kind = "client",
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.agent.name = self.options().name,
            gen_ai.agent.call.id = &*self.context.run_id,
            gen_ai.provider.name = self.provider_name(),
            gen_ai.request.model = self.provider.model(),
            gen_ai.request.max_tokens = request.settings.max_output_tokens.map(i64::from),
            gen_ai.request.temperature = request.settings.temperature,
            gen_ai.request.stream = request.on_text.is_some().then_some(true),
            server.address = Empty,
            server.port = Empty,
            gen_ai.response.model = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.tool.definitions = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
        );
        if self.records_content(&span) {
            let messages: Value = request.messages.iter().filter_map(message_form).collect();
            let instructions = json!([text_part(request.instructions)]);
            span.record("gen_ai.system_instructions", instructions.to_string());
            span.record("gen_ai.tool.definitions", Json::of(request.tools).as_str());
            span.record("gen_ai.input.messages", messages.to_string());
        }
        span
    }

    pub fn end_chat_span(&self, span: &Span, reply: Result<&Reply, &Error>) {
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => return fail(span, error_type(error)),
        };
        span.record("gen_ai.response.model", reply.model.as_deref());
        span.record("gen_ai.usage.input_tokens", count(reply.usage.input_tokens));
        span.record("gen_ai.usage.output_tokens", count(reply.usage.output_tokens));
        let (read, written) = (reply.usage.cached_input_tokens, reply.usage.cache_write_tokens);
        span.record("gen_ai.usage.cache_read.input_tokens", (read > 0).then(|| count(read)));
        span.record(
            "gen_ai.usage.cache_creation.input_tokens",
            (written > 0).then(|| count(written)),
        );
        trace::record_list(span, "gen_ai.response.finish_reasons", &[finish_reason(reply)]);
        if self.records_content(span) {
            let mut message = reply_form(reply);
            message["finish_reason"] = finish_reason(reply).into();
            span.record("gen_ai.output.messages", json!([message]).to_string());
        }
    }

    pub fn tool_span(&self, call: &ToolCall) -> Span {
        info_span!(
            "execute_tool",
            otel.name = format_args!("execute_tool {}", shortened(&call.name)),
            otel.kind = "internal",
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.agent.name = self.options().name,
            gen_ai.agent.call.id = &*self.context.run_id,
            gen_ai.tool.name = shortened(&call.name),
            gen_ai.tool.type = "function",
            gen_ai.tool.call.id = call.id,
            gen_ai.tool.call.arguments = self.options().records_content.then_some(&*call.arguments),
            gen_ai.tool.call.result = Empty,
        )
    }

    pub fn end_tool_span(&self, span: &Span, result: Result<&ToolReturn, &Error>) {
        match result {
            Err(error) => fail(span, error_type(error)),
            Ok(result) if result.is_error => fail(span, trace::TOOL_ERROR),
            Ok(result) if self.records_content(span) => {
                span.record("gen_ai.tool.call.result", &*result.text);
            }
            Ok(_) => {}
        }
    }

    fn records_content(&self, span: &Span) -> bool {
        self.options().records_content && !span.is_disabled()
    }
}

pub(super) fn end_run(span: &Span, usage: Usage, error: Option<&Error>) {
    span.record("gen_ai.aggregated_usage.input_tokens", count(usage.input_tokens));
    span.record("gen_ai.aggregated_usage.output_tokens", count(usage.output_tokens));
    if let Some(error) = error.filter(|error| !matches!(error, Error::Paused(_))) {
        fail(span, error_type(error));
    }
}

/// Exporters turn an unsigned number into a string.
fn count(tokens: u64) -> i64 {
    i64::try_from(tokens).unwrap_or(i64::MAX)
}

fn finish_reason(reply: &Reply) -> &str {
    match &reply.stop {
        Stop::CutOff(reason) => shortened(reason),
        Stop::Paused => "pause_turn",
        Stop::Finished if reply.tool_calls.is_empty() => "stop",
        Stop::Finished => "tool_call",
    }
}

fn error_type(error: &Error) -> &'static str {
    match error {
        Error::Config(_) => "config",
        Error::Credentials { .. } => "credentials",
        Error::Unauthorized { .. } => "unauthorized",
        #[cfg(feature = "local")]
        Error::Server(_) => "mcp_server",
        Error::UnknownTool { .. } => "unknown_tool",
        Error::Hook { .. } => "hook",
        Error::Provider(_) => "provider",
        Error::CutOff { .. } => "cut_off",
        Error::Limit { .. } => "limit",
        Error::Cancelled => "cancelled",
        Error::Paused(_) | Error::NeedsApproval { .. } => "needs_approval",
        Error::OtherOwner => "other_owner",
        Error::Instructions(_) => "instructions",
        Error::InvalidOutput { .. } => "invalid_output",
        Error::Panicked { .. } => "panic",
        Error::Durable { .. } => "durable",
    }
}

fn message_form(message: &Message) -> Option<Value> {
    Some(match message {
        Message::User(text) | Message::Prompt(crate::Prompt { text, .. }) => {
            json!({"role": "user", "parts": [text_part(text)]})
        }
        Message::Assistant(reply) => reply_form(reply),
        Message::Tool(result) => {
            let part = json!({"type": "tool_call_response", "id": result.call_id, "response": result.text});
            json!({"role": "tool", "parts": [part]})
        }
        Message::Approval(_) => return None,
    })
}

fn reply_form(reply: &Reply) -> Value {
    let text = (!reply.text.is_empty()).then(|| text_part(&reply.text));
    let calls = reply.tool_calls.iter().map(|call| {
        json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
    });
    json!({"role": "assistant", "parts": text.into_iter().chain(calls).collect::<Value>()})
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "content": text})
}
