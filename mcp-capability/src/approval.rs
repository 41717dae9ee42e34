//! The application's say in each call: hooks, and rules for when a person must approve.

use std::sync::Arc;

use mcp_core::{Json, Tool};
use serde::{Deserialize, Serialize};

use crate::{Approval, ConfigError, Error, NativeCall, RunContext, ToolCall, context::Callback};

/// A call that the model wants to make, as a hook or an approval rule sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct McpCall {
    /// Tells this call from every other, even one with the same arguments. It stays the same when
    /// the run is resumed. In an agent loop of your own it is the model's id for the call.
    pub id: String,
    /// The server's own name for the tool, with no prefix.
    pub name: String,
    /// The arguments: a JSON object.
    pub arguments: Json,
    /// The server's hints, such as `readOnlyHint`. Native calls and your own tools have none.
    pub annotations: Option<Json>,
}

impl McpCall {
    pub(crate) fn of_tool(id: String, tool: &Tool, arguments: Json) -> Self {
        Self { id, name: tool.name().into(), arguments, annotations: tool.annotations().cloned() }
    }

    /// Whether the server says that the tool changes nothing. That is only the server's word.
    pub fn is_read_only(&self) -> bool {
        let hints = self.annotations.as_ref().and_then(Json::to_object).unwrap_or_default();
        hints.get("readOnlyHint").is_some_and(|hint| hint.as_str() == "true")
    }
}

/// What becomes of a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// It is made as it is.
    Approve,
    /// It is not made, and the model is told this reason.
    Refuse(String),
    /// It is made with these arguments. A provider cannot do that for a native call, so the call
    /// is refused and the model is told which arguments to use.
    Rewrite(Json),
    /// It waits for a person, and the run pauses.
    Ask,
}

impl Decision {
    /// Checks a person's decision for the call `id`.
    pub(crate) fn check(&self, id: &str) -> Result<(), ConfigError> {
        match self {
            Self::Rewrite(it) if !it.is_object() => Err(ConfigError::EditedArguments(id.into())),
            _ => Ok(()),
        }
    }
}

/// A call that waits for approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// What to pass to [`Run::approve`](crate::Run::approve). No other call has it.
    pub id: String,
    /// The model's id for the call, as in [`ToolCall::id`]. Some models repeat these.
    pub tool_call_id: String,
    /// The id of the capability, or `None` for one of your own tools.
    pub server: Option<String>,
    /// The server's own name for the tool, with no prefix.
    pub name: String,
    /// The arguments that the tool would get, as the text of a JSON object.
    pub arguments: String,
}

/// What the hook and the approval rules make of a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is made as it is.
    Approve,
    /// It is not made, for this reason.
    Refuse(String),
    /// It is made with these arguments.
    Rewrite(Json),
    /// It waits for a person, with these arguments.
    Hold(Json),
}

type Condition<D> = Arc<dyn Fn(&RunContext<D>, &McpCall) -> bool + Send + Sync>;

/// The hook and the approval rules of one capability, or of the agent's own tools.
pub(crate) struct Guard<D> {
    pub hook: Option<Callback<D, McpCall, Decision>>,
    /// Each has the tool that it is about, or `None` for all.
    rules: Vec<(Option<String>, Condition<D>)>,
}

impl<D> Guard<D> {
    pub fn add_rule(
        &mut self,
        tool: Option<String>,
        condition: impl Fn(&RunContext<D>, &McpCall) -> bool + Send + Sync + 'static,
    ) {
        self.rules.push((tool, Arc::new(condition)));
    }

    pub fn is_empty(&self) -> bool {
        self.hook.is_none() && !self.has_rules()
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    fn conditions_for(&self, tool: &str) -> impl Iterator<Item = &Condition<D>> {
        let applies = move |name: &Option<String>| name.as_ref().is_none_or(|name| name == tool);
        self.rules.iter().filter(move |(name, _)| applies(name)).map(|(_, condition)| condition)
    }

    /// Whether a call of `tool` must be [reviewed](Self::review) first.
    pub fn covers(&self, tool: &str) -> bool {
        self.hook.is_some() || self.conditions_for(tool).next().is_some()
    }

    /// Refuses a rule for a tool that does not exist, since the tool that was meant goes unguarded.
    pub fn check_names<'a>(
        &self,
        id: Option<&str>,
        tools: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<(), ConfigError> {
        let mut guarded = self.rules.iter().filter_map(|(name, _)| name.as_deref());
        let Some(name) = guarded.find(|name| !tools.clone().any(|tool| tool == *name)) else {
            return Ok(());
        };
        let similar = tools.clone().find(|tool| tool.ends_with(name) || name.ends_with(tool));
        let hint = match (similar, id) {
            (Some(similar), _) => format!("did you mean {similar:?}?"),
            (None, Some(_)) => "use the name under which the server lists it".into(),
            (None, None) => "for a server's tool, call `require_approval` on its `Mcp`".into(),
        };
        let owner = crate::tool::describe_owner(id);
        Err(ConfigError::UnknownApprovalTool { owner, tool: name.into(), hint })
    }

    /// Asks the hook, and then tries the rules on the arguments that the hook left.
    pub async fn review(
        &self,
        id: &str,
        context: &RunContext<D>,
        mut call: McpCall,
    ) -> Result<Verdict, Error> {
        let failed = |source| Error::Hook { id: id.into(), source };
        let decision = match &self.hook {
            Some(hook) => hook(context, call.clone()).await.map_err(failed)?,
            None => Decision::Approve,
        };
        let verdict = match decision {
            Decision::Approve => Verdict::Approve,
            Decision::Refuse(reason) => return Ok(Verdict::Refuse(reason)),
            Decision::Ask => return Ok(Verdict::Hold(call.arguments)),
            Decision::Rewrite(arguments) if arguments.is_object() => {
                call.arguments = arguments.clone();
                Verdict::Rewrite(arguments)
            }
            Decision::Rewrite(_) => {
                return Err(failed("rewritten arguments must be a JSON object".into()));
            }
        };
        let must_wait = self.conditions_for(&call.name).any(|applies| applies(context, &call));
        Ok(if must_wait { Verdict::Hold(call.arguments) } else { verdict })
    }
}

impl<D> Default for Guard<D> {
    fn default() -> Self {
        Self { hook: None, rules: Vec::new() }
    }
}

impl<D> Clone for Guard<D> {
    fn clone(&self) -> Self {
        Self { hook: self.hook.clone(), rules: self.rules.clone() }
    }
}

pub(crate) fn refused(call: &ToolCall, reason: &str) -> crate::ToolReturn {
    crate::ToolReturn::error(call, format!("The call was refused: {reason}"))
}

/// The arguments of a native call as a JSON object, or what to tell the model about them.
pub(crate) fn native_arguments(request: &NativeCall) -> Result<Json, String> {
    ToolCall::new("", "", &request.arguments).parsed_arguments()
}

/// Whether a native call has these arguments, whatever their order and spacing.
pub(crate) fn has_arguments(request: &NativeCall, wanted: &str) -> bool {
    let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
    native_arguments(request).is_ok_and(|actual| value(actual.as_str()) == value(wanted))
}

/// Approves a native call if it has these arguments. No provider lets us change them.
pub(crate) fn approve_only_with(request: &NativeCall, wanted: &str) -> Approval {
    if has_arguments(request, wanted) {
        return Approval::granted(&request.id);
    }
    let reason = format!("Call the tool again with exactly these arguments: {wanted}");
    Approval::refused(&request.id, reason)
}
