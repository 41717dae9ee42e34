//! The registry's wire types, and the rules that make a valid record of them.
//!
//! The types mirror the JSON of the REST API and read the replies of Confident AI's hosted service
//! too, which lack our extra keys. [`ServerSettings`] is the one place where input is merged,
//! normalised and checked.
//!
//! ```
//! use mcp_core::registry::{InputLimits, McpServerUpdate, NewMcpServer, ServerSettings};
//!
//! let limits = InputLimits::default();
//! let new = NewMcpServer::http("docs", "https://mcp.example.com/mcp").description("Manuals");
//! let stored = ServerSettings::new(new, &limits)?;
//!
//! let update = McpServerUpdate::new().stdio("npx").args(["-y", "docs-server"]);
//! let record = stored.merge(update, &limits)?.to_record("id");
//! assert_eq!(record.url, None);
//! assert_eq!(record.description.as_deref(), Some("Manuals"));
//! # Ok::<(), mcp_core::registry::InvalidInput>(())
//! ```

mod access;
mod audit;
mod auth_input;
mod batch;
mod body;
mod calls;
mod checks;
mod enum_names;
mod envelope;
pub(crate) mod exposed;
mod groups;
mod hide_secrets;
mod input;
mod invalid;
#[cfg(feature = "login")]
mod login;
mod patch;
mod people;
mod project_file;
mod rate;
mod review;
mod sandbox;
mod search;
mod server;
mod settings;
mod sign_in;
mod status;
mod tool;

pub use access::{
    ApiKey, ApiKeyList, ApiKeyRef, ApiKeyRotation, ApiKeyUpdate, CreatedProject, NewApiKey,
    NewProject, Organization, Project, ProjectList, ProjectRef, ProjectUpdate, Role, ServerGrant,
};
pub use audit::{AuditEvent, AuditLog, AuditQuery, Door};
pub use auth_input::AuthConfigInput;
pub use batch::{McpServerRefs, NewMcpServers};
pub use body::read_input;
pub use calls::{
    CallBucket, CallCountQuery, CallCounts, CallLog, CallOutcome, CallQuery, LoggedCall, ToolCall,
    ToolCallReport,
};
pub use envelope::{ErrorCode, Failure, Success, read_reply};
pub use groups::{Group, GroupInput, GroupList, GroupRef};
pub use input::{McpServerUpdate, NewMcpServer};
pub use invalid::{InputLimits, InvalidInput};
#[cfg(feature = "login")]
pub use login::{Login, LoginError, write_private_file};
pub use patch::Patch;
pub use people::{Person, PersonList, PersonUpdate};
pub use project_file::{ApplyRequest, Piece, Plan, PlanStep, ProjectDump};
pub use rate::{InvalidRate, Rate};
pub use review::{
    FieldChange, HistoryQuery, ToolApproval, ToolChange, ToolChangeKind, ToolEvent, ToolHistory,
    ToolReview,
};
pub use sandbox::{ConfinementReport, Means, Protection, Sandbox};
pub use search::{FoundTool, TOOLS_BY_SEARCH, TOOLS_PARAMETER, ToolMatches, ToolQuery};
pub use server::{
    AuthType, ConnectStage, ListQuery, MaskedAuthConfig, McpServer, McpServerComparison,
    McpServerConnection, McpServerList, McpServerRef, McpServerSummary, TransportKind,
    TrustRequest,
};
pub use settings::ServerSettings;
pub use sign_in::{SignInLink, SignInMode};
pub use status::{ServerState, ServerStatus, Sharing};
pub use tool::McpServerTool;

/// The header in which Confident AI's SDKs send the key. `Authorization: Bearer` works too.
pub const API_KEY_HEADER: &str = "confident_api_key";
/// The header by which an operator key acts in another project than the default one.
pub const PROJECT_HEADER: &str = "x-project-id";
/// Put before the name of one of a server's `userHeaders`, it carries the caller's own value.
pub const USER_HEADER_PREFIX: &str = "x-upstream-";
/// The header that carries a reply's request id.
pub const REQUEST_ID_HEADER: &str = "x-request-id";
/// Where a registry listens unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7300";
