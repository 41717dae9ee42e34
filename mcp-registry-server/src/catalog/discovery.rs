//! Finding out what a server offers to a new session.

use std::{sync::Arc, time::Duration};

use mcp_core::{
    Headers, Tool,
    connect::Catalog as Kind,
    protocol::method::TOOLS_LIST,
    registry::{ConnectStage, McpServerConnection, McpServerTool, Role},
};
use tokio::time::{Instant, timeout_at};

use super::{
    Catalog,
    storing::{Discovered, StorePolicy},
};
use crate::{
    CallError, Error,
    conform::{self, Revision},
    identity::Principal,
    request_id,
    servers::{Client, ConnectFailure, Credentials, Features, Server},
    upstreams::{Listing, Unavailable, Upstream},
};

/// A longer list of prompts or resources is not stored.
const MAX_STORED_LIST_BYTES: usize = 1 << 20;
const MAX_STORED_SKIPPED_TOOLS: usize = 100;

impl Server {
    /// What `connect` would report if the server still had the tools that are stored.
    pub(crate) fn last_discovery(&self) -> McpServerConnection {
        let tools = self.stored_tools().iter().map(McpServerTool::from).collect();
        let mut report = McpServerConnection::succeeded(tools, self.features.skipped_tools.clone());
        report.connected = self.tools.is_some();
        report.mended_tools = self.mended_tools();
        report
    }

    /// A sentence for each change that the gateway makes to a stored tool.
    pub(crate) fn mended_tools(&self) -> Vec<String> {
        // Only the verdict is cached, so it picks the few tools that need explaining.
        let is_mended = |tool: &&Tool| {
            [Revision::WithLinks, Revision::Modern].into_iter().any(|revision| {
                let served = conform::definition(TOOLS_LIST, tool.definition().clone(), revision);
                served.as_ref() != Some(tool.definition())
            })
        };
        self.stored_tools().iter().filter(is_mended).flat_map(conform::changes_to).collect()
    }
}

impl Catalog {
    pub async fn connect(
        &self,
        who: &Principal,
        id: &str,
        user_headers: &Headers,
    ) -> Result<McpServerConnection, Error> {
        let server = Arc::new(self.servers.get(who, id).await?);
        server.check_settings()?;
        server.check_may_run_for(who)?;
        let credentials = Credentials::lent_by_editor(&server, user_headers)?;
        let credentials = match credentials.or_sign_in(who, &server) {
            Ok(credentials) => credentials,
            Err(failure) => return Ok(McpServerConnection::failed(failure.stage, failure.message)),
        };
        let _share =
            self.connects.take(who.id(), 1, "connection attempts at once").map_err(Error::Busy)?;
        self.upstreams.reset_backoff(&server.id);
        let outcome = match server.is_command() {
            true => self.connect_to_command(&server).await?,
            false => self.connect_to_url(&server, &credentials).await,
        };
        let failure = outcome.as_ref().err();
        if failure.is_none_or(|it| it.stage != ConnectStage::Starting && !credentials.is_personal())
        {
            self.upstreams.note(&server, failure);
        }
        match outcome {
            Ok((listing, found)) => {
                self.store_discovery(&server, found, Some(true)).await?;
                let tools = listing.tools.iter().map(McpServerTool::from);
                let mut verdict =
                    McpServerConnection::succeeded(tools.collect(), listing.skipped.clone());
                verdict.mended_tools = listing.tools.iter().flat_map(conform::changes_to).collect();
                Ok(verdict)
            }
            Err(failure) => {
                let failure = self.upstreams.suggest_sign_in(&server, failure).await;
                self.store_discovery(&server, None, Some(false)).await?;
                request_id::info!(server = id, stage = %failure.stage, "connection attempt failed");
                Ok(McpServerConnection::failed(failure.stage, failure.message))
            }
        }
    }

    /// Through the pool, which lets a command go on starting and keeps two copies apart.
    async fn connect_to_command(&self, server: &Arc<Server>) -> Result<Attempt, Error> {
        self.upstreams.retire_unused(server);
        self.upstreams.check_processes(server);
        let lease = match self.upstreams.lease_for_discovery(server).await {
            Ok(lease) => lease,
            Err(Unavailable::Failed(failure)) => return Ok(Err(failure)),
            Err(Unavailable::Overloaded(refusal)) => return Err(Error::Busy(refusal)),
        };
        let listed = list_everything(&lease, server, self.deadline(server)).await;
        let found = |features| Discovered::of_slot(&lease.slot, false, Some(features));
        let attempt = listed.map(|(listing, features)| (listing, found(features)));
        self.upstreams.finish_discovery(lease);
        Ok(attempt)
    }

    /// In a session of its own, which tries the credentials anew.
    async fn connect_to_url(&self, server: &Server, credentials: &Credentials) -> Attempt {
        let deadline = self.deadline(server);
        let client = Client::answering_everything(false);
        let upstream = self.upstreams.open_session(server, credentials, &client, None).await?;
        let listed = list_everything(&upstream, server, deadline).await;
        let attempt = listed.map(|(listing, features)| {
            // Prompts and resources that were listed with an editor's own credentials are not for others.
            let features = Some(features).filter(|_| !credentials.is_personal());
            let found = Discovered::of_shared_session(&upstream, listing.tools.clone(), features);
            (listing, Some(found))
        });
        self.background.spawn(async move { upstream.session.close().await });
        attempt
    }

    /// The handshake and the listing share one deadline, which must end before a client's does.
    fn deadline(&self, server: &Server) -> Instant {
        Instant::now() + self.upstreams.limits_of(server).connect_timeout
    }

    /// Stores all that the server offers now. It waits for a command however long that takes to start.
    pub(super) async fn discover(&self, server: &Arc<Server>) -> Result<(), CallError> {
        let name = &server.settings.name;
        let lease = loop {
            match self.upstreams.lease_for_discovery(server).await {
                Err(Unavailable::Failed(failure)) if failure.stage == ConnectStage::Starting => {}
                outcome => break outcome.map_err(|error| error.into_call_error(name, false))?,
            }
        };
        let listed = list_everything(&lease, server, self.deadline(server)).await;
        self.upstreams.note(server, listed.as_ref().err());
        if let Ok((_, features)) = &listed {
            self.store_listing(&lease.slot, server, StorePolicy::Always, Some(features.clone()))
                .await;
        }
        self.upstreams.finish_discovery(lease);
        listed.map(drop).map_err(|failure| CallError::unreached(name, failure, false))
    }
}

type Attempt = Result<(Arc<Listing>, Option<Discovered>), ConnectFailure>;

async fn list_everything(
    upstream: &Upstream,
    server: &Server,
    deadline: Instant,
) -> Result<(Arc<Listing>, Features), ConnectFailure> {
    let failure = |message: &str| ConnectFailure::new(ConnectStage::Listing, message);
    let listed = timeout_at(deadline, upstream.list_tools(server, Duration::ZERO)).await;
    let listed = listed.map_err(|_| failure("listing the tools timed out"))?;
    let listing = listed.map_err(|error| failure(error.message(Role::Editor)))?;
    Ok((listing, features_of(upstream, server, deadline).await))
}

/// A list that fails is no reason to go without the tools.
pub(super) async fn features_of(
    upstream: &Upstream,
    server: &Server,
    deadline: Instant,
) -> Features {
    let info = upstream.session.server();
    let mut capabilities =
        upstream.masker.json(info.capabilities.clone()).to_object().unwrap_or_default();
    capabilities.retain(|name, _| info.offers(name));
    let list = async |kind| {
        let items = timeout_at(deadline, upstream.list(kind)).await.ok()?.ok()?;
        let bytes: usize = items.iter().map(|it| it.as_str().len()).sum();
        (bytes <= MAX_STORED_LIST_BYTES).then_some(items)
    };
    let (prompts, resources, templates) =
        tokio::join!(list(Kind::Prompts), list(Kind::Resources), list(Kind::ResourceTemplates));
    let listing = upstream.listings.latest();
    let skipped = listing.iter().flat_map(|it| &it.skipped).take(MAX_STORED_SKIPPED_TOOLS);
    Features {
        discovered_at: server.revision,
        capabilities,
        prompts,
        resources,
        templates,
        skipped_tools: skipped.cloned().collect(),
        ..Features::default()
    }
}
