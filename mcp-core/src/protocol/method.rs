//! The names of requests and notifications.
#![allow(missing_docs, reason = "each is named after its method")]

use rmcp::model::{self, ConstString};

pub const INITIALIZE: &str = model::InitializeResultMethod::VALUE;
pub const DISCOVER: &str = model::DiscoverRequestMethod::VALUE;
pub const PING: &str = model::PingRequestMethod::VALUE;
pub const TOOLS_LIST: &str = model::ListToolsRequestMethod::VALUE;
pub const TOOLS_CALL: &str = model::CallToolRequestMethod::VALUE;
pub const RESOURCES_LIST: &str = model::ListResourcesRequestMethod::VALUE;
pub const RESOURCE_TEMPLATES_LIST: &str = model::ListResourceTemplatesRequestMethod::VALUE;
pub const RESOURCES_READ: &str = model::ReadResourceRequestMethod::VALUE;
pub const RESOURCES_SUBSCRIBE: &str = model::SubscribeRequestMethod::VALUE;
pub const RESOURCES_UNSUBSCRIBE: &str = model::UnsubscribeRequestMethod::VALUE;
pub const PROMPTS_LIST: &str = model::ListPromptsRequestMethod::VALUE;
pub const PROMPTS_GET: &str = model::GetPromptRequestMethod::VALUE;
pub const COMPLETE: &str = model::CompleteRequestMethod::VALUE;
pub const SET_LOG_LEVEL: &str = model::SetLevelRequestMethod::VALUE;
pub const LISTEN: &str = model::SubscriptionsListenRequestMethod::VALUE;
pub const TASKS_GET: &str = model::GetTaskMethod::VALUE;
pub const TASKS_UPDATE: &str = model::UpdateTaskMethod::VALUE;
pub const TASKS_CANCEL: &str = model::CancelTaskMethod::VALUE;
/// In revision 2025-11-25 alone, whose tasks rmcp does not have.
pub(crate) const TASKS_RESULT: &str = "tasks/result";

pub(crate) const ELICIT: &str = model::ElicitationCreateRequestMethod::VALUE;
pub(crate) const CREATE_MESSAGE: &str = model::CreateMessageRequestMethod::VALUE;
pub(crate) const ROOTS_LIST: &str = model::ListRootsRequestMethod::VALUE;

pub(crate) const INITIALIZED: &str = model::InitializedNotificationMethod::VALUE;
pub const CANCELLED: &str = model::CancelledNotificationMethod::VALUE;
pub const PROGRESS: &str = model::ProgressNotificationMethod::VALUE;
pub const LOG: &str = model::LoggingMessageNotificationMethod::VALUE;
pub const LISTEN_ACKNOWLEDGED: &str = model::SubscriptionsAcknowledgedNotificationMethod::VALUE;
pub const TOOLS_CHANGED: &str = model::ToolListChangedNotificationMethod::VALUE;
pub const PROMPTS_CHANGED: &str = model::PromptListChangedNotificationMethod::VALUE;
pub const RESOURCES_CHANGED: &str = model::ResourceListChangedNotificationMethod::VALUE;
pub const RESOURCE_UPDATED: &str = model::ResourceUpdatedNotificationMethod::VALUE;
