//! The one way to call a tool: find it, check it, send it, and record how it ended.

use std::{sync::Arc, time::Instant};

use mcp_core::{
    Headers, Json, JsonObject, Tool, ToolResult,
    protocol::{Interim, RpcError, mirrored},
    registry::{CallOutcome, InvalidInput, ToolCall, ToolCallReport},
    trace,
};

use super::{
    Ask, Caller, Fault, Scope,
    access::Access,
    pool::{Lease, Purpose},
    requests,
};
use crate::{Error, Principal, Registry, Server, service::CallRecord, store::now};

/// A call under way. Dropping it records it, so that one whose caller hangs up is recorded too.
struct Pending<'a> {
    registry: &'a Registry,
    who: &'a Principal,
    began: Instant,
    server: Option<Arc<Server>>,
    tool: String,
    outcome: CallOutcome,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        self.registry.record_call(CallRecord {
            started_at: now() - duration.as_millis() as i64,
            who: self.who.clone(),
            server: self.server.take(),
            tool: std::mem::take(&mut self.tool),
            outcome: self.outcome,
            duration,
        });
    }
}

impl Registry {
    /// Calls a tool of the server with this id or name, under the gateway's rules. For any role.
    ///
    /// `user_headers` are the caller's own values for the server's `userHeaders`. A call that is
    /// refused or fails is `Ok`, with the reason in the report.
    pub async fn call_tool(
        &self,
        who: &Principal,
        server: &str,
        call: ToolCall,
        user_headers: Headers,
    ) -> Result<ToolCallReport, Error> {
        let (began, _admission) = (Instant::now(), self.admit(who)?);
        let scope = self.scope(who, Some(server)).await?;
        if !call.arguments.is_object() {
            return Err(InvalidInput::new("arguments", "must be a JSON object").into());
        }
        let params = [("name".into(), Json::of(&call.name)), ("arguments".into(), call.arguments)];
        let ask = Ask {
            method: "tools/call".into(),
            params: JsonObject::from(params),
            is_modern: false,
            param_headers: None,
            log_level: None,
            sink: None,
        };
        let called = self.relay_call(Caller { who: who.clone(), user_headers }, scope, ask).await;
        Ok(ToolCallReport {
            outcome: called.as_ref().map_or_else(Fault::outcome, outcome_of),
            error: called.as_ref().err().map(|fault| fault.message(who.role()).to_owned()),
            result: called.ok().map(ToolResult::from),
            duration_ms: began.elapsed().as_micros() as f64 / 1000.0,
        })
    }

    /// A `tools/call`.
    pub(crate) async fn relay_call(
        &self,
        caller: Caller,
        scope: Scope,
        ask: Ask,
    ) -> Result<Json, Fault> {
        let name = ask.params.get("name").and_then(|name| name.parse().ok());
        let tool = name.ok_or_else(|| Fault::Refused("`name` must be a tool's name".into()))?;
        let who = caller.who.clone();
        let mut call = Pending {
            registry: self,
            who: &who,
            began: Instant::now(),
            server: None,
            tool,
            outcome: CallOutcome::Cancelled,
        };
        // It outlives the record, because shutdown waits for it and then saves the log.
        let mut upstream = None;
        let result = self.pass_call(&mut call, &mut upstream, caller, scope, ask).await;
        call.outcome = result.as_ref().map_or_else(Fault::outcome, outcome_of);
        if call.outcome == CallOutcome::ToolError {
            trace::fail(&tracing::Span::current(), trace::TOOL_ERROR);
        }
        drop(call);
        result
    }

    async fn pass_call(
        &self,
        call: &mut Pending<'_>,
        upstream: &mut Option<Lease>,
        mut caller: Caller,
        scope: Scope,
        mut ask: Ask,
    ) -> Result<Json, Fault> {
        let (server, is_merged) = match scope {
            Scope::Server(server) => (server, false),
            Scope::Merged => {
                let route = self.route(&caller, &call.tool).await?;
                call.server = Some(route.server.clone());
                let asked = std::mem::replace(&mut call.tool, route.tool.name().to_owned());
                if !caller.who.is_granted(&route.server, &call.tool)
                    || !route.server.settings.tools.admits(&call.tool)
                {
                    return Err(Fault::unknown_tool(&asked));
                }
                ask.params.insert("name".into(), Json::of(&call.tool));
                caller.user_headers = route.user_headers;
                (route.server, true)
            }
        };
        call.server = Some(server.clone());
        let access = Access::new(caller, server)?;
        if !access.admits_name(&call.tool) {
            return Err(Fault::unknown_tool(&call.tool));
        }
        let upstream = upstream.insert(self.lease(&access, Purpose::Request).await?);
        let tool = self.definition(&access, upstream, &call.tool).await?;
        if let (Some(headers), Some(tool)) = (&ask.param_headers, &tool)
            && let Err(mismatch) = mirrored::check_arguments(headers, &ask.params, tool)
        {
            return Err(Fault::HeaderMismatch(mismatch));
        }
        if is_merged || !access.is_whole() {
            requests::withhold_tasks(&mut ask.params);
        }
        self.record_content(&access, "gen_ai.tool.call.arguments", ask.params.get("arguments"));
        let result = requests::send(&access, upstream, ask, tool.as_ref()).await;
        self.record_content(&access, "gen_ai.tool.call.result", result.as_ref().ok());
        // Our definition of the tool must be out of date, so the caller's next try gets a new one.
        if matches!(&result, Err(Fault::Server(error)) if error.code == RpcError::HEADER_MISMATCH) {
            let _ = Box::pin(self.refresh(upstream, &access.server)).await;
        }
        result
    }

    /// The tool as this upstream defines it, if it may be called. Under any rule it must be listed
    /// by exactly this name, since a server may be lenient about spelling. Otherwise the server
    /// decides, as it may have tools that it does not list.
    async fn definition(
        &self,
        access: &Access,
        upstream: &Lease,
        name: &str,
    ) -> Result<Option<Tool>, Fault> {
        let server = &access.server;
        if !server.settings.pinned
            && let Some(tool) = upstream.listings.latest().and_then(|it| it.get(name).cloned())
        {
            return Ok(Some(tool));
        }
        let age = self.gateway_config().pin_check_interval;
        let listed = self.listing(upstream, server, age).await.map(|it| it.get(name).cloned());
        match listed {
            Ok(Some(tool)) if server.holds(&tool) => Err(Fault::Refused(format!(
                "the tool `{name:.255}` is new or has changed, and is held until an editor runs \
                 `mcp-registry approve {}`",
                server.id
            ))),
            Ok(Some(tool)) => Ok(Some(tool)),
            _ if access.is_unguarded() => Ok(None),
            Ok(None) => Err(Fault::unknown_tool(name)),
            Err(fault) => Err(fault),
        }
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
