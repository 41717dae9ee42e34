//! The public handle on a registry. It puts the parts together, and forwards to them.

use std::sync::Arc;

use delegate::delegate;
use mcp_core::{
    Headers, Secret,
    registry::{
        ApiKey, ApiKeyRotation, ApiKeyUpdate, ApplyRequest, AuditLog, AuditQuery, CallCountQuery,
        CallCounts, CallLog, CallQuery, CreatedProject, Group, GroupInput, HistoryQuery, ListQuery,
        McpServerComparison, McpServerConnection, McpServerList, McpServerUpdate, NewApiKey,
        NewMcpServer, NewProject, Organization, Person, Plan, Project, ProjectDump, ProjectUpdate,
        ToolApproval, ToolCall, ToolCallReport, ToolHistory, ToolMatches, ToolQuery, ToolReview,
    },
};
use tokio::sync::broadcast;
use tokio_util::sync::DropGuard;

use crate::{
    Change, Config, Error, OpenError, Principal, Server,
    background::Background,
    calls::Calls,
    catalog::Catalog,
    identity::{Authorizations, Identity, Provider, check_operator_key},
    machine,
    metrics::Metrics,
    project_file::ProjectFiles,
    servers::Servers,
    store::{IfAbsent, Store},
    upstreams::Upstreams,
};

/// An open registry: its data and its rules. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Registry(Arc<Parts>);

/// What the doors call on.
#[doc(hidden)]
pub struct Parts {
    config: Config,
    pub(crate) max_connections: usize,
    pub(crate) background: Background,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) store: Arc<Store>,
    pub(crate) identity: Arc<Identity>,
    pub(crate) authorizations: Arc<Authorizations>,
    pub(crate) servers: Arc<Servers>,
    pub(crate) upstreams: Arc<Upstreams>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) calls: Arc<Calls>,
    project_files: ProjectFiles,
    _halt_on_drop: DropGuard,
}

#[doc(hidden)]
impl std::ops::Deref for Registry {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Registry {
    /// Opens the database, making it and the default project if this is the first start.
    ///
    /// It raises the process's soft limit on open files, and fits the gateway's limits to that.
    pub async fn open(config: Config) -> Result<Self, OpenError> {
        Self::open_with(config, IfAbsent::Create).await
    }

    pub(crate) async fn open_with(
        mut config: Config,
        if_absent: IfAbsent,
    ) -> Result<Self, OpenError> {
        check_operator_key(config.operator_key.as_ref())?;
        let oidc = config.sign_in.oidc.as_ref();
        let provider = oidc.map(|oidc| Provider::new(oidc, config.proxy_from_env)).transpose()?;
        let public_host = config.sign_in.public_url.iter().map(|it| it.url().host().to_owned());
        config.gateway.allow_hosts.extend(public_host);
        let max_connections = machine::fit_to_open_files(&mut config.gateway);
        let store = Arc::new(Store::open(&config, if_absent).await?);
        let (background, metrics) = (Background::default(), Arc::new(Metrics::new()));
        background.spawn_until_halted(store.clone().follow_changes());
        let identity = Identity::start(&store, provider, &config, &background);
        let servers = Servers::new(&store, &config);
        let connector = config.connector(&servers.commands.confinement);
        let authorizations = Authorizations::start(&identity, connector, &config, &background);
        background.spawn_until_halted(servers.clone().remove_unused_homes(store.changes()));
        let (upstreams, started) =
            Upstreams::start(&store, &servers, &metrics, &config, &background);
        let catalog =
            Catalog::start(&store, &servers, (upstreams.clone(), started), &config, &background);
        let calls =
            Calls::start(&store, &servers, (&catalog, &upstreams), &metrics, &config, &background);
        calls.rates.sync().await.unwrap_or_else(|error| error.log_cause());
        Ok(Self(Arc::new(Parts {
            _halt_on_drop: background.halted.clone().drop_guard(),
            project_files: ProjectFiles {
                store: store.clone(),
                identity: identity.clone(),
                servers: servers.clone(),
            },
            config,
            max_connections,
            background,
            metrics,
            store,
            identity,
            authorizations,
            servers,
            upstreams,
            catalog,
            calls,
        })))
    }

    /// Ends the event streams, for which an application's graceful shutdown would wait for ever.
    /// Call it when the application stops taking connections. Calls under way go on.
    pub fn begin_shut_down(&self) {
        self.background.stopping.cancel();
    }

    /// Ends the background work, waits for launched commands to exit, and closes the database.
    pub async fn shut_down(&self) {
        self.begin_shut_down();
        self.calls.rates.sync().await.unwrap_or_else(|error| error.log_cause());
        self.background.halt().await;
        self.calls.log.save().await;
        self.identity.save_key_uses().await;
        self.store.close().await;
    }

    /// How it confines the commands that it launches.
    pub fn confinement(&self) -> &mcp_core::connect::Confinement {
        &self.servers.commands.confinement
    }

    /// What the registry was opened with, after fitting its limits to the machine.
    pub fn config(&self) -> &Config {
        &self.config
    }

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
        let context = self.calls.context(who.clone(), Some(server), user_headers).await?;
        self.calls.call_and_report(&context, call).await
    }

    delegate! {
        to self.store {
            /// Every change from now on. A receiver that lags should act as on [`Change::Everything`].
            #[call(subscribe)]
            pub fn changes(&self) -> broadcast::Receiver<Change>;
            /// Succeeds if every change older than a second has reached this replica.
            pub async fn check_ready(&self) -> Result<(), Error>;
        }

        to self.identity {
            /// Checks a key. An operator's acts in `project_id`, or else in the default project.
            ///
            /// A key that was seen before costs no query. Fails if the database has been out of
            /// reach for a second, since the key may have been revoked meanwhile.
            pub async fn authenticate(&self, key: &str, project_id: Option<&str>) -> Result<Principal, Error>;
            /// The owner of all projects. For operators.
            pub fn organization(&self, who: &Principal) -> Result<Organization, Error>;
            /// Every project, ordered by name. For operators.
            pub async fn list_projects(&self, who: &Principal) -> Result<Vec<Project>, Error>;
            /// One project. For operators.
            pub async fn project(&self, who: &Principal, id: &str) -> Result<Project, Error>;
            /// Creates a project with a first key, an editor's. For operators.
            pub async fn create_project(&self, who: &Principal, new: NewProject) -> Result<CreatedProject, Error>;
            /// Renames a project or changes its description. For operators.
            pub async fn update_project(&self, who: &Principal, id: &str, update: ProjectUpdate) -> Result<Project, Error>;
            /// Deletes a project with its servers and keys. For operators.
            pub async fn delete_project(&self, who: &Principal, id: &str) -> Result<(), Error>;
            /// A project's keys, newest first and masked. For operators.
            pub async fn list_keys(&self, who: &Principal, project_id: &str) -> Result<Vec<ApiKey>, Error>;
            /// One key, masked. For operators.
            pub async fn key(&self, who: &Principal, project_id: &str, id: i64) -> Result<ApiKey, Error>;
            /// Issues a key. This is the only time that its value is shown. For operators.
            pub async fn create_key(&self, who: &Principal, project_id: &str, new: NewApiKey) -> Result<ApiKey, Error>;
            /// Changes a key. Calls that it may no longer make are cancelled. For operators.
            pub async fn update_key(&self, who: &Principal, project_id: &str, id: i64, update: ApiKeyUpdate) -> Result<ApiKey, Error>;
            /// Gives a key a new value. This is the only time that it is shown. For operators.
            pub async fn rotate_key(&self, who: &Principal, project_id: &str, id: i64, rotation: ApiKeyRotation) -> Result<ApiKey, Error>;
            /// Revokes a key for good, and cancels its calls. For operators.
            pub async fn delete_key(&self, who: &Principal, project_id: &str, id: i64) -> Result<(), Error>;
            /// The project's groups, ordered by name. For editors.
            pub async fn list_groups(&self, who: &Principal) -> Result<Vec<Group>, Error>;
            /// One group. For editors.
            pub async fn group(&self, who: &Principal, id_or_name: &str) -> Result<Group, Error>;
            /// Creates a group. For operators.
            #[call(save_group)]
            pub async fn create_group(&self, who: &Principal, [None], input: GroupInput) -> Result<Group, Error>;
            /// Changes a group, and so what its members may do. For operators.
            #[call(save_group)]
            pub async fn update_group(&self, who: &Principal, #[into] id_or_name: &str, input: GroupInput) -> Result<Group, Error>;
            /// Deletes a group and returns its id. Its members lose what it gave them. For operators.
            pub async fn delete_group(&self, who: &Principal, id_or_name: &str) -> Result<String, Error>;
            /// One page of the audit log. Editors see the events about servers, and operators all.
            pub async fn audit_log(&self, who: &Principal, query: AuditQuery) -> Result<AuditLog, Error>;
            /// The people who have signed in to the project, ordered by name. For operators.
            pub async fn list_people(&self, who: &Principal) -> Result<Vec<Person>, Error>;
            /// Ends all that a person has in every project, or lets them sign in again. For operators.
            pub async fn set_person_disabled(&self, who: &Principal, id_or_name: &str, disabled: bool) -> Result<Person, Error>;
            /// Makes an operator key if there is none, neither configured nor stored. Show it: it is not kept.
            pub async fn first_operator_key(&self) -> Result<Option<Secret>, Error>;
            /// Revokes the operator key that the server made, and makes another. No route leads here.
            pub async fn replace_operator_key(&self) -> Result<Secret, Error>;
        }

        to self.servers {
            /// Stores a server without connecting to it. For editors.
            #[call(create)]
            pub async fn create_server(&self, who: &Principal, new: NewMcpServer) -> Result<Server, Error>;
            /// Stores all of these servers or none, and waits for the disk only once. For editors.
            #[call(create_all)]
            pub async fn create_servers(&self, who: &Principal, batch: Vec<NewMcpServer>) -> Result<Vec<Server>, Error>;
            /// A server as the database holds it now. For editors.
            #[call(get)]
            pub async fn server(&self, who: &Principal, id: &str) -> Result<Server, Error>;
            /// The server with this id or else this name, from memory, if it is granted. For any
            /// role, so its settings are for connecting and never for showing.
            #[call(granted)]
            pub async fn usable_server(&self, who: &Principal, id_or_name: &str) -> Result<Arc<Server>, Error>;
            /// Merges an update, resets `connected` and keeps the tools. For editors.
            ///
            /// An operator who sends every part of the target thereby trusts it, changed or not.
            #[call(update)]
            pub async fn update_server(&self, who: &Principal, id: &str, update: McpServerUpdate, [None]) -> Result<Server, Error>;
            /// What an update would change, write-only values included. It stores nothing. For editors.
            #[call(compare)]
            pub async fn compare_server(&self, who: &Principal, id: &str, update: McpServerUpdate) -> Result<McpServerComparison, Error>;
            /// Deletes a server with its secrets and tools. For editors.
            #[call(delete)]
            pub async fn delete_server(&self, who: &Principal, id: &str) -> Result<(), Error>;
            /// Lets a server's present target use the registry's host and network. For operators.
            ///
            /// With the `revision` that the operator was shown, it fails if the record has changed since.
            #[call(trust)]
            pub async fn trust_server(&self, who: &Principal, id: &str, revision: Option<u64>) -> Result<Server, Error>;
        }

        to self.catalog {
            /// One page of the project's servers. For editors.
            pub async fn list_servers(&self, who: &Principal, query: ListQuery) -> Result<Arc<McpServerList>, Error>;
            /// A server as an editor may read it, with its status.
            pub fn record(&self, who: &Principal, server: &Server) -> mcp_core::registry::McpServer;
            /// How a server is now, as this replica sees it.
            pub fn status(&self, server: &Server) -> mcp_core::registry::ServerStatus;
            /// Every server of a project, ordered by name, from memory. Apply [`Principal::grant`] to each.
            pub async fn project_servers(&self, who: &Principal) -> Result<Vec<Arc<Server>>, Error>;
            /// Connects, lists the tools and stores the outcome. A failed attempt is `Ok`. For editors.
            #[call(connect)]
            pub async fn connect_server(&self, who: &Principal, id: &str, [&Headers::new()]) -> Result<McpServerConnection, Error>;
            /// Likewise, with the editor's own values for the user headers that the server requires.
            #[call(connect)]
            pub async fn connect_server_with(&self, who: &Principal, id: &str, user_headers: &Headers) -> Result<McpServerConnection, Error>;
            /// The changes to a pinned server's tools that await approval. For editors.
            pub async fn review_tools(&self, who: &Principal, id: &str) -> Result<ToolReview, Error>;
            /// What discoveries have found and editors have approved, newest first. For editors.
            pub async fn tool_history(&self, who: &Principal, id: &str, query: HistoryQuery) -> Result<ToolHistory, Error>;
            /// Accepts pending changes, and returns those that remain. For editors.
            ///
            /// With the `revision` that was shown, it fails if the tools have changed since.
            pub async fn approve_tools(&self, who: &Principal, id: &str, approval: ToolApproval) -> Result<ToolReview, Error>;
            /// Holds these tools of a pinned server for review again. For editors.
            pub async fn withdraw_approval(&self, who: &Principal, id: &str, tools: &[String]) -> Result<ToolReview, Error>;
        }

        to self.project_files {
            /// The project's servers and groups as TOML, with variables in place of secrets. For editors.
            pub async fn dump(&self, who: &Principal) -> Result<ProjectDump, Error>;
            /// Makes the project match such a file, all or nothing. For editors, unless a group would change.
            pub async fn apply(&self, who: &Principal, request: ApplyRequest) -> Result<Plan, Error>;
        }
        to self.calls {
            /// Finds tools among those that this key may call. For any role.
            pub async fn search_tools(&self, who: &Principal, query: ToolQuery) -> Result<ToolMatches, Error>;
            /// The project's calls, newest first. For editors.
            pub async fn calls(&self, who: &Principal, query: CallQuery) -> Result<CallLog, Error>;
            /// The project's calls and errors in each bucket of time up to now. For editors.
            pub async fn call_counts(&self, who: &Principal, query: CallCountQuery) -> Result<CallCounts, Error>;
        }
    }
}
