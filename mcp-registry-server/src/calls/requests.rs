//! The requests that are no tool call.

use std::sync::Arc;

use mcp_core::{Json, JsonObject, connect::RpcError};

use super::{Calls, ClientRequest, Context, Scope, send::send};
use crate::{
    CallError,
    catalog::ServedTools,
    identity::Principal,
    servers::{Access, Server},
    upstreams::Purpose,
};

/// Before revision 2026-07-28.
const RESOURCE_NOT_FOUND: i64 = -32002;

/// What a client is told about the server that it has addressed.
pub(crate) struct Description {
    pub identity: JsonObject,
    pub instructions: Option<String>,
    pub capabilities: JsonObject,
}

impl Calls {
    /// What a server says about itself, and its capabilities as far as this caller has them.
    pub async fn describe(
        &self,
        context: &Context,
        server: &Arc<Server>,
        is_modern: bool,
    ) -> Result<Description, CallError> {
        let access = context.access(server)?;
        context.permit.admit()?;
        let upstream =
            context.unless_revoked(self.upstreams.lease(&access, Purpose::Request)).await?;
        let (info, masker) = (upstream.session.server(), &upstream.masker);
        let masked = |object: Json| masker.json(object).to_object().unwrap_or_default();
        let mut capabilities = masked(info.capabilities.clone());
        capabilities.retain(|name, _| match name.as_str() {
            "tools" | "logging" => true,
            // An older server's tasks are seen through here, and an older client gets none.
            "tasks" => false,
            "extensions" => access.is_whole() && is_modern && info.is_modern(),
            _ => access.is_whole(),
        });
        // Approvals and edits change the list, even if the server never does.
        let mut tools = capabilities.get("tools").and_then(Json::to_object).unwrap_or_default();
        tools.insert("listChanged".into(), Json::of(&true));
        capabilities.insert("tools".into(), Json::of(&tools));
        let instructions = info.instructions.clone().map(|text| masker.text(text));
        Ok(Description { identity: masked(Json::of(&info.identity)), instructions, capabilities })
    }

    pub async fn list_tools(&self, context: &Context) -> Result<ServedTools, CallError> {
        context.permit.admit()?;
        let listing = async {
            match &context.scope {
                Scope::Merged => self.catalog.list_merged(&context.caller).await,
                Scope::Server(server) => self.catalog.list_one(&context.access(server)?).await,
            }
        };
        context.unless_revoked(listing).await
    }

    /// Any request that is not about tools.
    pub async fn pass_on(
        &self,
        context: &Context,
        request: ClientRequest,
    ) -> Result<Json, CallError> {
        let access = context.whole_access()?;
        let is_allowed = match &*request.method {
            "resources/list" | "resources/templates/list" | "resources/read" => true,
            "prompts/list" | "prompts/get" | "completion/complete" => true,
            "tasks/get" | "tasks/update" | "tasks/cancel" => request.is_modern,
            // A lenient server could take another spelling for a call, which nobody would log.
            other if other.to_uppercase().trim_start().starts_with("TOOLS") => false,
            // Nobody knows what it does, so it could be a way to a tool.
            _ => access.is_unguarded(),
        };
        if !is_allowed {
            return Err(CallError::NoMethod(
                "the gateway does not pass this method to this server",
            ));
        }
        context.permit.admit()?;
        let renumbers = request.is_modern && request.method == "resources/read";
        let sending = async {
            let upstream = self.upstreams.lease(&access, Purpose::Request).await?;
            send(context, &access, &upstream, request, None).await
        };
        let is_whole =
            |who: &Principal| who.grant(&access.server.id).is_some_and(|it| it.admits_all());
        context.while_allowed(is_whole, sending).await.map_err(|error| match error {
            CallError::Server(error) if renumbers && error.code == RESOURCE_NOT_FOUND => {
                CallError::Server(RpcError { code: RpcError::INVALID_PARAMS, ..error })
            }
            other => other,
        })
    }
}

impl Context {
    /// Access to the server that the caller has addressed by itself.
    pub(super) fn access(&self, server: &Arc<Server>) -> Result<Access, CallError> {
        Access::new(self.who(), server, self.caller.user_headers.clone())
    }

    /// Access to all of one server, as anything but tools needs.
    pub(super) fn whole_access(&self) -> Result<Access, CallError> {
        let Scope::Server(server) = &self.scope else {
            return Err(CallError::NoMethod(
                "`/mcp` serves tools alone; `/mcp/{server}` serves the rest",
            ));
        };
        let access = Some(self.access(server)?).filter(Access::is_whole);
        access.ok_or(CallError::NoMethod("this key is limited to some tools of this server"))
    }
}
