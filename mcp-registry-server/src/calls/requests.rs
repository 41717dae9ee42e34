//! The requests that are no tool call.

use std::sync::Arc;

use mcp_core::{
    Json, JsonObject,
    connect::Catalog as Kind,
    names,
    protocol::{RpcError, method},
};
use serde_json::json;

use super::{
    Calls, ClientRequest, Context, Scope, ToolMode, search,
    send::{edit, param},
    sign_in_tools::with_sign_in_tools,
};
use crate::{
    CallError,
    catalog::ServedTools,
    identity::Principal,
    servers::{Access, Server},
    upstreams::Purpose,
};

/// What a client is told about what it has addressed.
pub(crate) struct Description {
    pub identity: JsonObject,
    pub instructions: Option<String>,
    pub capabilities: JsonObject,
}

impl Calls {
    /// With the capabilities as far as this caller has them.
    pub async fn describe(
        &self,
        context: &Context,
        is_modern: bool,
    ) -> Result<Description, CallError> {
        context.permit.admit()?;
        let describing = async {
            match &context.scope {
                Scope::Merged => self.describe_merged(context).await,
                Scope::Server(server) => {
                    self.describe_server(&context.access(server)?, is_modern).await
                }
            }
        };
        context.unless_revoked(describing).await
    }

    /// Everything is declared, since a server that has it may be added at any time.
    async fn describe_merged(&self, context: &Context) -> Result<Description, CallError> {
        let (instructions, extensions) = self.catalog.describe_merged(&context.caller).await?;
        let capabilities = Json::from(json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
        }));
        let mut capabilities = capabilities.to_object().unwrap_or_default();
        capabilities
            .extend((!extensions.is_empty()).then(|| ("extensions".into(), Json::of(&extensions))));
        Ok(Description { identity: JsonObject::new(), instructions, capabilities })
    }

    async fn describe_server(
        &self,
        access: &Access,
        is_modern: bool,
    ) -> Result<Description, CallError> {
        let upstream = self.upstreams.lease(access, Purpose::Request).await?;
        let (info, masker) = (upstream.session.server(), &upstream.masker);
        let masked = |object: Json| masker.json(object).to_object().unwrap_or_default();
        let mut capabilities = masked(info.capabilities.clone());
        // The gateway waits for an older server's tasks itself, and gives an older client none.
        capabilities.retain(|name, _| {
            matches!(&**name, "tools" | "logging") || name != "tasks" && access.has_full_grant()
        });
        if capabilities.contains_key("extensions") && !(is_modern && info.is_modern()) {
            edit(&mut capabilities, "extensions", |all| {
                all.shift_remove(mcp_core::protocol::TASKS_EXTENSION)
            });
            capabilities.retain(|name, value| name != "extensions" || value.as_str() != "{}");
        }
        // Approvals and edits change the list, even if the server never does.
        edit(&mut capabilities, "tools", |tools| {
            tools.insert("listChanged".into(), Json::of(&true))
        });
        let instructions = match access.server.settings.pinned {
            true => access.server.instructions().map(str::to_owned),
            false => info.instructions.clone().map(|text| masker.text(text)),
        };
        Ok(Description { identity: masked(Json::of(&info.identity)), instructions, capabilities })
    }

    pub async fn list_tools(&self, context: &Context) -> Result<ServedTools, CallError> {
        context.permit.admit()?;
        let listing = async {
            match &context.scope {
                Scope::Merged if context.tool_mode != ToolMode::Listed => {
                    let inventory = self.catalog.inventory(&context.caller).await?;
                    let tools = search::stand_in_tools(&inventory);
                    Ok(ServedTools { tools, unavailable: inventory.unavailable })
                }
                Scope::Merged => self.catalog.list_merged(&context.caller).await,
                Scope::Server(server) => self.catalog.list_one(&context.access(server)?).await,
            }
        };
        let mut served = with_sign_in_tools(&context.scope, context.unless_revoked(listing).await)?;
        if let Some(length) = context.max_name_length {
            served.tools.iter_mut().for_each(|definition| _ = shorten_name(definition, length));
        }
        Ok(served)
    }

    /// The prompts, resources or templates of the merged route.
    pub async fn list_merged_features(
        &self,
        context: &Context,
        kind: Kind,
    ) -> Result<Vec<Json>, CallError> {
        context.permit.admit()?;
        context.unless_revoked(self.catalog.list_merged_features(&context.caller, kind)).await
    }

    /// Any request that is about no tool, and no list of the merged route.
    pub async fn pass_on(
        &self,
        context: &Context,
        mut request: ClientRequest,
    ) -> Result<Json, CallError> {
        let renumbers = request.is_modern && request.method == method::RESOURCES_READ;
        let passing = async {
            let Scope::Server(server) = &context.scope else {
                context.permit.admit()?;
                let given = request.param::<String>("uri").ok();
                let access = self.resolve_merged(context, &mut request).await?;
                let own = request.param::<String>("uri").ok();
                request.withhold_tasks();
                let result = self.lease_and_send(context, &access, request).await?;
                let asked = given.as_deref().zip(own.as_deref());
                return Ok(self
                    .catalog
                    .qualify_uris(&context.caller, &access.server, result, asked)
                    .await);
            };
            let access = context.whole_access(server)?;
            if !may_pass(&request, &access) {
                return Err(CallError::NoMethod(
                    "the gateway does not pass this method to this server",
                ));
            }
            context.permit.admit()?;
            self.lease_and_send(context, &access, request).await
        };
        context.unless_revoked(passing).await.map_err(|error| match error {
            CallError::Server(error) if renumbers && error.code == RpcError::RESOURCE_NOT_FOUND => {
                CallError::Server(RpcError { code: RpcError::INVALID_PARAMS, ..error })
            }
            other => other,
        })
    }

    /// Access to a server by the route that the caller has taken.
    pub(super) async fn access(
        &self,
        context: &Context,
        server: &Arc<Server>,
    ) -> Result<Access, CallError> {
        match context.scope {
            Scope::Merged => self.catalog.merged_access(&context.caller, server).await,
            Scope::Server(_) => context.access(server),
        }
    }

    async fn lease_and_send(
        &self,
        context: &Context,
        access: &Access,
        request: ClientRequest,
    ) -> Result<Json, CallError> {
        let upstream = self.upstreams.lease(access, Purpose::Request).await?;
        let is_allowed = |who: &Principal| who.has_full_grant(&access.server.id);
        context
            .while_allowed(is_allowed, self.send(context, access, &upstream, request, None))
            .await
    }

    /// Finds the server that a request is for, and gives the request that server's own name or URI.
    async fn resolve_merged(
        &self,
        context: &Context,
        request: &mut ClientRequest,
    ) -> Result<Access, CallError> {
        let resolve = async |params: &mut JsonObject, key: &str| {
            let given: String = param(params, key)?;
            let (access, own) = match key {
                "name" => self.catalog.resolve_prompt(&context.caller, &given).await?,
                _ => self.catalog.resolve_uri(&context.caller, &given).await?,
            };
            params.insert(key.into(), Json::of(&own));
            Ok(access)
        };
        match &*request.method {
            method::PROMPTS_GET => resolve(&mut request.params, "name").await,
            method::RESOURCES_READ => resolve(&mut request.params, "uri").await,
            method::COMPLETE => {
                let mut reference: JsonObject = request.param("ref")?;
                let is_prompt =
                    param(&reference, "type").is_ok_and(|it: String| it == "ref/prompt");
                let access = resolve(&mut reference, if is_prompt { "name" } else { "uri" }).await;
                request.params.insert("ref".into(), Json::of(&reference));
                access
            }
            _ => Err(CallError::NoMethod(
                "nothing says which server this method is for; use `/mcp/{server}`",
            )),
        }
    }
}

fn may_pass(request: &ClientRequest, access: &Access) -> bool {
    use method::*;
    match &*request.method {
        RESOURCES_LIST
        | RESOURCE_TEMPLATES_LIST
        | RESOURCES_READ
        | PROMPTS_LIST
        | PROMPTS_GET
        | COMPLETE => true,
        TASKS_GET | TASKS_UPDATE | TASKS_CANCEL => request.is_modern,
        // A lenient server could take another spelling for a call, which nobody would log.
        other if other.to_uppercase().trim_start().starts_with("TOOLS") => false,
        // Nobody knows what it does, so it could be a way to a tool.
        _ => access.has_no_tool_restrictions(),
    }
}

fn shorten_name(definition: &mut Json, length: usize) -> Option<()> {
    let mut members = definition.to_object()?;
    let name = members.get("name")?.parse::<String>().ok().filter(|name| name.len() > length)?;
    members.insert("name".into(), Json::of(&names::shortened(&name, length)));
    *definition = Json::of(&members);
    Some(())
}

impl Context {
    /// Access to the server that the caller has addressed by itself.
    pub(super) fn access(&self, server: &Arc<Server>) -> Result<Access, CallError> {
        self.caller.access(server, self.caller.user_headers.clone())
    }

    /// Access to all of that server, as anything but tools needs.
    pub(super) fn whole_access(&self, server: &Arc<Server>) -> Result<Access, CallError> {
        let access = Some(self.access(server)?).filter(Access::has_full_grant);
        access.ok_or(CallError::NoMethod("this key is limited to some tools of this server"))
    }
}
