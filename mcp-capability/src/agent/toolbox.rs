//! Everything that the model may call in one run.

use std::{collections::HashMap, fmt::Write};

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::json;

use super::Definition;
use crate::{
    Abilities, Approval, ConfigError, Error, Mcp, Message, NativeCall, NativeServer, Reply,
    Resolved, RunContext, ToolCall, ToolDefinition, ToolReturn, Warning,
    durable::Steps,
    message::push_paragraph,
    tool::{OUTCOME_UNKNOWN, ResultLimits, unknown_tool},
};

const LOAD_TOOL: &str = "load_capability";

pub(super) struct Toolbox<'a, D> {
    agent: &'a Definition<D>,
    context: &'a RunContext<D>,
    slots: Vec<Slot<'a, D>>,
    pub instructions: String,
    pub definitions: Vec<ToolDefinition>,
    pub native_servers: Vec<NativeServer>,
    /// What has yet to be reported.
    pub warnings: Vec<Warning>,
}

struct Slot<'a, D> {
    capability: &'a Mcp<D>,
    id: String,
    side: Resolved,
    is_loaded: bool,
}

impl<D> Slot<'_, D> {
    fn loaded(&self) -> Option<&Resolved> {
        self.is_loaded.then_some(&self.side)
    }

    fn is_deferred(&self) -> bool {
        self.capability.settings().is_deferred && !matches!(self.side, Resolved::NoTools)
    }

    /// Lists its tools, and returns the warnings about them or about a tolerated failure.
    async fn load(&mut self, steps: Steps<'_>) -> Result<Vec<Warning>, Error> {
        let settings = self.capability.settings();
        // Once loaded, a capability keeps the tools it has if a new listing fails.
        let may_fail = settings.is_optional || settings.is_deferred || self.is_loaded;
        if let Err(reason) = self.side.load(steps, may_fail).await? {
            return Ok(vec![Warning::Unavailable { id: self.id.clone(), reason }]);
        }
        Ok(match (std::mem::replace(&mut self.is_loaded, true), &self.side) {
            #[cfg(feature = "local")]
            (false, Resolved::Local(tools)) => tools.warnings().to_vec(),
            _ => Vec::new(),
        })
    }
}

impl<'a, D: Send + Sync + 'static> Toolbox<'a, D> {
    pub fn new(agent: &'a Definition<D>, context: &'a RunContext<D>) -> Self {
        Self {
            agent,
            context,
            slots: Vec::new(),
            instructions: String::new(),
            definitions: Vec::new(),
            native_servers: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Chooses every capability's side, and only then connects to the local ones, all at once.
    pub async fn open(
        &mut self,
        added: &'a [Mcp<D>],
        history: &[Message],
        steps: Steps<'_>,
    ) -> Result<(), Error> {
        let abilities = self.agent.provider.abilities();
        let capabilities = || self.agent.capabilities.iter().chain(added);
        if steps.workflow.is_some()
            && let Some(nameless) = capabilities().find(|c| c.resolved_id().is_none())
        {
            return Err(nameless.settings().needs_id("a durable run").into());
        }
        let sides: Vec<_> = capabilities().map(|c| c.choose(self.context, abilities)).collect();
        for (capability, side) in capabilities().zip(join_all(sides).await) {
            let id = capability.settings().name();
            self.slots.push(Slot { capability, id, side: side?, is_loaded: false });
        }
        let asked_for = loaded_in(history);
        self.load_where(|slot| !slot.is_deferred() || asked_for.contains(&slot.id), steps).await
    }

    async fn load_where(
        &mut self,
        is_wanted: impl Fn(&Slot<'a, D>) -> bool,
        steps: Steps<'_>,
    ) -> Result<(), Error> {
        let mut loads = Vec::new();
        for slot in self.slots.iter_mut().filter(|slot| is_wanted(slot)) {
            loads.push(slot.load(steps));
        }
        for warnings in join_all(loads).await {
            self.warnings.extend(warnings?);
        }
        Ok(self.assemble()?)
    }

    /// Takes up new tools and renewed credentials between two model requests.
    pub async fn refresh(&mut self, reply: &Reply, steps: Steps<'_>) -> Result<(), Error> {
        let is_stale = |slot: &Slot<'a, D>| match &slot.side {
            #[cfg(feature = "local")]
            Resolved::Local(tools) => tools.is_stale(),
            _ => false,
        };
        let mut has_changed = self.slots.iter().any(is_stale);
        for slot in &mut self.slots {
            if let Resolved::Native(tools) = &mut slot.side {
                has_changed |= tools.renew_after(reply).await?;
            }
        }
        if has_changed { self.load_where(is_stale, steps).await } else { Ok(()) }
    }

    /// Works out what the next request offers.
    fn assemble(&mut self) -> Result<(), ConfigError> {
        let mut instructions = self.agent.options.instructions.clone();
        let loader = self.catalogue(&mut instructions);
        let own = self.agent.functions.iter().map(|function| &function.definition).chain(&loader);
        #[cfg_attr(not(feature = "local"), expect(unused_mut))]
        let mut tools: Vec<_> = own.map(|definition| (definition, None)).collect();
        let mut labels = HashMap::new();
        self.native_servers.clear();
        for slot in &self.slots {
            match slot.loaded() {
                Some(Resolved::Native(native)) => {
                    let server = native.server();
                    if let Some(first) = labels.insert(&server.label, &slot.id) {
                        let (label, first, second) =
                            (server.label.clone(), first.clone(), slot.id.clone());
                        return Err(ConfigError::DuplicateLabel { label, first, second });
                    }
                    self.native_servers.push(server.clone());
                }
                #[cfg(feature = "local")]
                Some(Resolved::Local(local)) => {
                    tools.extend(local.definitions().iter().map(|tool| (tool, Some(&*slot.id))));
                    if let Some(text) = local.instructions() {
                        let block = format!("Instructions from MCP server `{}`:\n{text}", slot.id);
                        push_paragraph(&mut instructions, &block);
                    }
                }
                _ => {}
            }
        }
        check_names(tools.iter().copied())?;
        self.definitions = tools.into_iter().map(|(definition, _)| definition.clone()).collect();
        self.instructions = instructions;
        Ok(())
    }

    /// Lists the deferred capabilities in `instructions`, and returns the tool that loads them.
    /// Both stay the same all through a run, so that the provider's prompt cache holds.
    fn catalogue(&self, instructions: &mut String) -> Option<ToolDefinition> {
        let deferred: Vec<_> = self.slots.iter().filter(|slot| slot.is_deferred()).collect();
        if deferred.is_empty() {
            return None;
        }
        let heading = format!(
            "To use the tools of one of these capabilities, first call `{LOAD_TOOL}` with its id:"
        );
        push_paragraph(instructions, &heading);
        for slot in &deferred {
            _ = match slot.capability.settings().catalogue_description() {
                Some(description) => write!(instructions, "\n- {}: {description}", slot.id),
                None => write!(instructions, "\n- {}", slot.id),
            };
        }
        let ids: Vec<_> = deferred.iter().map(|slot| &slot.id).collect();
        let schema =
            json!({"properties": {"id": {"type": "string", "enum": ids}}, "required": ["id"]});
        let description = "Makes a capability's tools available from your next step on.";
        Some(ToolDefinition::new(
            LOAD_TOOL,
            Some(description),
            &schema.into(),
            Abilities::default(),
        ))
    }

    pub fn is_load_call(&self, call: &ToolCall) -> bool {
        call.name == LOAD_TOOL && self.slots.iter().any(Slot::is_deferred)
    }

    pub async fn load(&mut self, call: &ToolCall, steps: Steps<'_>) -> Result<ToolReturn, Error> {
        let id = requested_id(call).unwrap_or_default();
        let Some(slot) = self.slots.iter_mut().find(|slot| slot.id == id && slot.is_deferred())
        else {
            return Ok(ToolReturn::error(call, format!("No capability has the id {id:?}.")));
        };
        if !slot.is_loaded {
            let warnings = slot.load(steps).await?;
            let failure = warnings.first().filter(|_| !slot.is_loaded).map(Warning::to_string);
            self.warnings.extend(warnings);
            if let Some(failure) = failure {
                return Ok(ToolReturn::error(call, failure));
            }
            self.assemble()?;
        }
        Ok(ToolReturn::text(call, format!("The tools of `{id}` are now available.")))
    }

    pub async fn call(&self, call: &ToolCall, steps: Steps<'_>) -> Result<ToolReturn, Error> {
        #[cfg(feature = "local")]
        for slot in &self.slots {
            if let Some(Resolved::Local(tools)) = slot.loaded()
                && tools.offers(&call.name)
            {
                return tools.call_in(call, steps).await;
            }
        }
        let Some(function) = self.agent.functions.iter().find(|f| f.definition.name() == call.name)
        else {
            return Ok(unknown_tool(call));
        };
        let work = Box::pin(async {
            let mut result = function.call(self.context, call).await;
            ResultLimits::default().cut(&mut result.text);
            Ok(result)
        });
        let interrupted = || ToolReturn::error(call, OUTCOME_UNKNOWN);
        steps.run(&["tool", &call.name], call, Some(&interrupted), work).await
    }

    pub async fn answer(&self, request: &NativeCall, steps: Steps<'_>) -> Result<Approval, Error> {
        for slot in &self.slots {
            if let Some(Resolved::Native(tools)) = slot.loaded()
                && tools.server().label == request.server
            {
                return tools.answer_in(request, steps).await;
            }
        }
        let refusal = Some("This server is not one of the application's.".into());
        Ok(Approval { request_id: request.id.clone(), refusal })
    }

    pub async fn close(&self) {
        let closings: Vec<_> = self.slots.iter().map(|slot| slot.side.close()).collect();
        join_all(closings).await;
    }
}

/// Refuses two tools of one name. Each comes with its capability's id, or none if it is the agent's.
pub(super) fn check_names<'a>(
    tools: impl ExactSizeIterator<Item = (&'a ToolDefinition, Option<&'a str>)>,
) -> Result<(), ConfigError> {
    let describe =
        |id: Option<&str>| id.map_or("the agent".into(), |id| format!("capability `{id}`"));
    let mut owners = HashMap::with_capacity(tools.len());
    for (tool, owner) in tools {
        if let Some(first) = owners.insert(tool.name(), owner) {
            let (first, second) = (describe(first), describe(owner));
            return Err(ConfigError::ToolClash { tool: tool.name().into(), first, second });
        }
    }
    Ok(())
}

fn requested_id(call: &ToolCall) -> Option<String> {
    #[derive(Deserialize)]
    struct Arguments {
        id: String,
    }
    serde_json::from_str(&call.arguments).ok().map(|Arguments { id }| id)
}

/// The capabilities that the model loaded earlier in the conversation, and expects to have.
fn loaded_in(history: &[Message]) -> Vec<String> {
    let calls = history.iter().flat_map(|message| match message {
        Message::Assistant(reply) => &reply.tool_calls[..],
        _ => &[],
    });
    calls.filter(|call| call.name == LOAD_TOOL).filter_map(requested_id).collect()
}
