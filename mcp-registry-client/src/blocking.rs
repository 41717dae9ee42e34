//! The same client without `async`. Each method runs its async twin to the end.
//!
//! ```no_run
//! let servers = mcp_registry_client::blocking::Client::from_env()?.mcp_servers();
//! for server in servers.all() {
//!     println!("{}", server?.name);
//! }
//! # Ok::<(), mcp_registry_client::Error>(())
//! ```

use std::sync::Arc;

use futures_util::StreamExt;

use crate::{
    ApiKey, ApiKeyRef, ApiKeyRotation, ApiKeyUpdate, ApplyRequest, AuditLog, AuditQuery,
    CallCountQuery, CallCounts, CallLog, CallQuery, ClientBuilder, CreatedProject, Error, Group,
    GroupInput, GroupRef, Headers, HistoryQuery, ListQuery, McpServer, McpServerComparison,
    McpServerConnection, McpServerList, McpServerRef, McpServerSummary, McpServerUpdate, NewApiKey,
    NewMcpServer, NewProject, Organization, Person, Plan, Project, ProjectDump, ProjectRef,
    ProjectUpdate, Result, Secret, ServerEntry, SignInLink, ToolApproval, ToolCall, ToolCallReport,
    ToolHistory, ToolMatches, ToolQuery, ToolReview,
};

/// Declares the blocking twin of each async type, from the signatures of its methods.
macro_rules! twins {
    ($($name:ident { $($method:ident($($arg:ident: $type:ty),*) -> $output:ty;)* })*) => {$(
        #[doc = concat!("[`crate::", stringify!($name), "`], blocking.")]
        #[derive(Debug, Clone)]
        pub struct $name(crate::$name, Arc<Runtime>);

        impl $name {$(
            #[doc = concat!("See [`crate::", stringify!($name), "::", stringify!($method), "`].")]
            pub fn $method(&self, $($arg: $type),*) -> Result<$output> {
                self.1.wait(self.0.$method($($arg),*))
            }
        )*}
    )*};
}

twins! {
    Client {
        organization() -> Organization;
        people() -> Vec<Person>;
        set_person_disabled(person: &str, disabled: bool) -> Person;
        dump() -> ProjectDump;
        apply(request: &ApplyRequest) -> Plan;
        audit(query: AuditQuery) -> AuditLog;
        search_tools(query: ToolQuery) -> ToolMatches;
        calls(query: CallQuery) -> CallLog;
        call_counts(query: CallCountQuery) -> CallCounts;
    }
    McpServers {
        list(query: ListQuery) -> McpServerList;
        create(server: NewMcpServer) -> McpServerRef;
        create_many(servers: Vec<NewMcpServer>) -> Vec<McpServerRef>;
        get(id: &str) -> McpServer;
        find(name_or_id: &str) -> Option<McpServer>;
        update(id: &str, update: McpServerUpdate) -> McpServer;
        compare(id: &str, update: McpServerUpdate) -> McpServerComparison;
        delete(id: &str) -> McpServerRef;
        connect(id: &str) -> McpServerConnection;
        connect_with(id: &str, user_headers: &Headers) -> McpServerConnection;
        trust(id: &str, revision: Option<u64>) -> McpServer;
        call_tool(server: &str, call: ToolCall) -> ToolCallReport;
        call_tool_with(server: &str, call: ToolCall, user_headers: &Headers) -> ToolCallReport;
        sign_in_link(server: &str) -> SignInLink;
        review_tools(id: &str) -> ToolReview;
        tool_history(id: &str, query: HistoryQuery) -> ToolHistory;
        approve_tools(id: &str, approval: ToolApproval) -> ToolReview;
        withdraw_approval(id: &str, tools: &[String]) -> ToolReview;
        last_discovery(id: &str) -> McpServerConnection;
    }
    Projects {
        list() -> Vec<Project>;
        create(project: NewProject) -> CreatedProject;
        get(id: &str) -> Project;
        find(name_or_id: &str) -> Option<Project>;
        update(id: &str, update: ProjectUpdate) -> Project;
        delete(id: &str) -> ProjectRef;
    }
    ApiKeys {
        list() -> Vec<ApiKey>;
        create(key: NewApiKey) -> ApiKey;
        get(id: i64) -> ApiKey;
        update(id: i64, update: ApiKeyUpdate) -> ApiKey;
        rotate(id: i64, rotation: ApiKeyRotation) -> ApiKey;
        delete(id: i64) -> ApiKeyRef;
    }
    Groups {
        list() -> Vec<Group>;
        create(group: GroupInput) -> Group;
        get(name_or_id: &str) -> Group;
        find(name_or_id: &str) -> Option<Group>;
        update(name_or_id: &str, update: GroupInput) -> Group;
        delete(name_or_id: &str) -> GroupRef;
    }
}

impl ClientBuilder {
    /// Like [`Self::build`], for a blocking client.
    pub fn build_blocking(self) -> Result<Client> {
        Ok(Client(self.build()?, Arc::new(Runtime::new()?)))
    }
}

impl Client {
    /// See [`crate::Client::new`].
    pub fn new(base_url: impl AsRef<str>, api_key: impl Into<Secret>) -> Result<Self> {
        crate::Client::builder().base_url(base_url).api_key(api_key).build_blocking()
    }

    /// See [`crate::Client::from_env`].
    pub fn from_env() -> Result<Self> {
        crate::Client::builder().build_blocking()
    }

    /// See [`crate::Client::mcp_servers`].
    pub fn mcp_servers(&self) -> McpServers {
        McpServers(self.0.mcp_servers(), self.1.clone())
    }

    /// See [`crate::Client::groups`].
    pub fn groups(&self) -> Groups {
        Groups(self.0.groups(), self.1.clone())
    }

    /// See [`crate::Client::projects`].
    pub fn projects(&self) -> Projects {
        Projects(self.0.projects(), self.1.clone())
    }

    /// See [`crate::Client::api_keys`].
    pub fn api_keys(&self, project_id: impl Into<String>) -> ApiKeys {
        ApiKeys(self.0.api_keys(project_id), self.1.clone())
    }

    /// See [`crate::Client::gateway`].
    pub fn gateway(&self) -> ServerEntry {
        self.0.gateway()
    }

    /// See [`crate::Client::gateway_for`].
    pub fn gateway_for(&self, name_or_id: &str) -> Result<ServerEntry> {
        self.0.gateway_for(name_or_id)
    }
}

impl McpServers {
    /// See [`crate::McpServers::all`].
    pub fn all(&self) -> impl Iterator<Item = Result<McpServerSummary>> + use<> {
        self.matching(ListQuery::new())
    }

    /// See [`crate::McpServers::matching`].
    pub fn matching(
        &self,
        query: ListQuery,
    ) -> impl Iterator<Item = Result<McpServerSummary>> + use<> {
        let (mut rows, runtime) = (self.0.matching(query), self.1.clone());
        std::iter::from_fn(move || runtime.wait(rows.next()))
    }
}

/// A runtime that can be used and dropped even inside another, where tokio's own would panic.
#[derive(Debug)]
struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    /// The worker notices between calls that the registry has closed an idle connection.
    fn new() -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self(Some(runtime.map_err(|error| Error::Setup(error.into()))?)))
    }

    fn wait<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("only `drop` takes it");
        if tokio::runtime::Handle::try_current().is_err() {
            return runtime.block_on(future);
        }
        std::thread::scope(|scope| scope.spawn(|| runtime.block_on(future)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
