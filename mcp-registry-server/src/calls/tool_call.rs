//! The one way to call a tool: resolve, authorize, admit, send, record.

use std::{pin::pin, sync::Arc, time::Instant};

use mcp_core::{
    Json, ToolResult,
    protocol::{Interim, RpcError, method, mirrored},
    registry::{CallOutcome, InvalidInput, ToolCall, ToolCallReport},
    trace,
};

use super::{Calls, ClientRequest, Context, Scope};
use crate::{
    CallError, Error,
    identity::Principal,
    servers::{Access, Server},
    store::{CallRow, now},
    upstreams::Lease,
};

/// Collectors refuse a whole batch that is too large.
const MAX_SPAN_CONTENT_BYTES: usize = 64 << 10;

/// A call under way. Dropping it records it, so that one whose caller hangs up is recorded too.
struct Call<'a> {
    calls: &'a Calls,
    who: &'a Principal,
    began: Instant,
    server: Option<Arc<Server>>,
    /// The name that was asked for, and then the server's own.
    tool: String,
    outcome: CallOutcome,
    /// It outlives the record, because shutdown waits for it and then saves the log.
    upstream: Option<Lease>,
}

impl Calls {
    /// A call from the API or the console, which is `Ok` even if it is refused or fails, unless
    /// the registry itself is too busy.
    pub async fn call_and_report(
        &self,
        context: &Context,
        call: ToolCall,
    ) -> Result<ToolCallReport, Error> {
        if !call.arguments.is_object() {
            return Err(InvalidInput::new("arguments", "must be a JSON object").into());
        }
        let began = Instant::now();
        let params = [("name".into(), Json::of(&call.name)), ("arguments".into(), call.arguments)];
        let (method, params) = (method::TOOLS_CALL.into(), params.into());
        let request = ClientRequest { method, params, ..Default::default() };
        let called = self.call_tool(context, request).await;
        let (error_code, error_data) = match called {
            Err(CallError::Overloaded(refusal)) if !context.permit.is_admitted() => {
                return Err(Error::Busy(refusal));
            }
            Err(CallError::RateLimited { message, seconds }) => {
                return Err(Error::RateLimited { message, seconds });
            }
            Err(CallError::Server(ref error)) => (Some(error.code), error.data.clone()),
            _ => (None, None),
        };
        let role = context.who().role();
        Ok(ToolCallReport {
            error_code,
            error_data,
            outcome: called.as_ref().map_or_else(CallError::outcome, outcome_of),
            error: called.as_ref().err().map(|error| error.message(role).to_owned()),
            result: called.ok().map(ToolResult::from),
            duration_ms: began.elapsed().as_micros() as f64 / 1000.0,
        })
    }

    /// A `tools/call`.
    pub async fn call_tool(
        &self,
        context: &Context,
        request: ClientRequest,
    ) -> Result<Json, CallError> {
        let name = request.params.get("name").and_then(|name| name.parse().ok());
        let mut call = Call {
            calls: self,
            who: context.who(),
            began: Instant::now(),
            server: None,
            tool: name.ok_or_else(|| CallError::Refused("`name` must be a tool's name".into()))?,
            outcome: CallOutcome::Cancelled,
            upstream: None,
        };
        let result = call.run(context, request).await;
        call.outcome = result.as_ref().map_or_else(CallError::outcome, outcome_of);
        if call.outcome == CallOutcome::ToolError {
            trace::fail(&tracing::Span::current(), trace::TOOL_ERROR);
        }
        result
    }
}

impl Call<'_> {
    async fn run(
        &mut self,
        context: &Context,
        mut request: ClientRequest,
    ) -> Result<Json, CallError> {
        let (server, merged_name) =
            context.unless_revoked(pin!(self.resolve(context, &mut request))).await?;
        let tool = self.tool.clone();
        let rest = pin!(async {
            server.authorize(self.who, &tool, merged_name.as_ref().unwrap_or(&tool))?;
            let access = self.calls.access(context, &server).await?;
            context.permit.admit()?;
            self.calls.rates.admit(self.who, &server).await?;
            let result = self.send(context, &access, request).await?;
            Ok(match context.scope {
                Scope::Merged => {
                    self.calls.catalog.qualify_uris(&context.caller, &server, result, None).await
                }
                Scope::Server(_) => result,
            })
        });
        let sign_in = context.who().upstream_sign_in(&server.id);
        let is_allowed = |who: &Principal| {
            server.allows_tool(who, &tool) && who.upstream_sign_in(&server.id) == sign_in
        };
        context.while_allowed(is_allowed, rest).await
    }

    /// The server, and the name that was asked for if it was a merged one.
    async fn resolve(
        &mut self,
        context: &Context,
        request: &mut ClientRequest,
    ) -> Result<(Arc<Server>, Option<String>), CallError> {
        if context.max_name_length.is_some_and(|length| self.tool.len() == length)
            && let Some(name) = Box::pin(self.full_name(context)).await?
        {
            request.params.insert("name".into(), Json::of(&name));
            self.tool = name;
        }
        let (server, merged_name) = match &context.scope {
            Scope::Server(server) => (server.clone(), None),
            Scope::Merged => {
                let (server, tool) =
                    self.calls.catalog.resolve(&context.caller, &self.tool).await?;
                request.params.insert("name".into(), Json::of(tool.name()));
                (server, Some(std::mem::replace(&mut self.tool, tool.name().to_owned())))
            }
        };
        self.server = Some(server.clone());
        Ok((server, merged_name))
    }

    /// The name of the tool, if it was listed under a shortened one.
    async fn full_name(&self, context: &Context) -> Result<Option<String>, CallError> {
        let catalog = &self.calls.catalog;
        match &context.scope {
            Scope::Merged => catalog.full_merged_name(&context.caller, &self.tool).await,
            Scope::Server(server) => Ok(catalog.full_name(&context.access(server)?, &self.tool)),
        }
    }

    async fn send(
        &mut self,
        context: &Context,
        access: &Access,
        mut request: ClientRequest,
    ) -> Result<Json, CallError> {
        let Calls { catalog, config, .. } = self.calls;
        let tool = catalog.callable_tool(access, &mut self.upstream, &self.tool).await?;
        context.tool_mode.check(tool.as_ref(), &self.tool)?;
        let upstream = self.upstream.as_ref().expect("a callable tool has an upstream");
        if let (Some(headers), Some(tool)) = (&request.param_headers, &tool) {
            mirrored::check_arguments(headers, &request.params, tool)
                .map_err(CallError::HeaderMismatch)?;
        }
        if matches!(context.scope, Scope::Merged) || !access.has_full_grant() {
            request.withhold_tasks();
        }
        let add_to_span = |field, content: Option<&Json>| {
            if let Some(content) = content.filter(|_| config.records_content) {
                let text = upstream.masker.json(content.clone());
                let end = text.as_str().floor_char_boundary(MAX_SPAN_CONTENT_BYTES);
                tracing::Span::current().record(field, &text.as_str()[..end]);
            }
        };
        add_to_span("gen_ai.tool.call.arguments", request.params.get("arguments"));
        let result = self.calls.send(context, access, upstream, request, tool.as_ref()).await;
        add_to_span("gen_ai.tool.call.result", result.as_ref().ok());
        // Our definition of the tool must be out of date, so the caller's next try gets a new one.
        if matches!(&result, Err(CallError::Server(error)) if error.code == RpcError::HEADER_MISMATCH)
        {
            let _ = Box::pin(catalog.refresh(&upstream.slot, &access.server)).await;
        }
        result
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        self.calls.log.record(CallRow {
            project_id: self.who.shared_project_id(),
            started_at: now() - duration.as_millis() as i64,
            subject_id: self.who.id(),
            subject_name: self.who.name().clone(),
            server: self.server.as_ref().map(|it| (it.id.clone(), it.settings.name.clone())),
            tool: std::mem::take(&mut self.tool),
            outcome: self.outcome,
            duration,
        });
    }
}

fn outcome_of(result: &Json) -> CallOutcome {
    match Interim::of(result) {
        Some(Interim::InputRequired) => CallOutcome::InputRequired,
        Some(Interim::Task) => CallOutcome::Task,
        None if ToolResult::reports_error(result) => CallOutcome::ToolError,
        None => CallOutcome::Ok,
    }
}
