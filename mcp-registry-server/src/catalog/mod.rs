//! What servers offer: their stored tools, pins and review, and the merged names of a project.

mod background_listing;
mod definitions;
mod discovery;
mod index;
mod merged;
mod merged_features;
mod names;
mod one_server;
mod review;
mod search;
mod shortened;
mod snapshot;
mod status;
mod storing;
mod uris;
mod user_headers;
mod watch;

use std::sync::Arc;

use mcp_core::{Json, Limits};
use tokio::sync::{broadcast, mpsc};

use self::{background_listing::BackgroundListings, index::Index};
pub(crate) use self::{
    names::{SIGN_IN_TOOL, sign_in_tool_name},
    search::Inventory,
    watch::UpstreamNotice,
};
use crate::{
    CallError, Config, GatewayConfig,
    background::Background,
    quota::Quota,
    servers::Servers,
    store::Store,
    upstreams::{Slot, Upstreams},
};

pub(crate) struct Catalog {
    store: Arc<Store>,
    servers: Arc<Servers>,
    upstreams: Arc<Upstreams>,
    background: Background,
    config: GatewayConfig,
    limits: Limits,
    index: Arc<Index>,
    background_listings: BackgroundListings,
    connects: Arc<Quota>,
    notices: broadcast::Sender<Arc<UpstreamNotice>>,
}

/// The tools that a caller may call, and the servers whose tools are missing from them.
pub(crate) struct ServedTools {
    pub tools: Vec<Json>,
    pub unavailable: Vec<(String, CallError)>,
}

impl Catalog {
    pub fn start(
        store: &Arc<Store>,
        servers: &Arc<Servers>,
        (upstreams, started): (Arc<Upstreams>, mpsc::UnboundedReceiver<Arc<Slot>>),
        config: &Config,
        background: &Background,
    ) -> Arc<Self> {
        let catalog = Arc::new(Self {
            store: store.clone(),
            servers: servers.clone(),
            upstreams,
            background: background.clone(),
            config: config.gateway.clone(),
            limits: config.limits,
            index: Arc::new(Index::new(servers.clone())),
            background_listings: BackgroundListings::new(&config.gateway),
            connects: Quota::new(config.max_connects),
            notices: broadcast::Sender::new(256),
        });
        store.keep_current(&catalog.index);
        background.spawn_until_halted(catalog.clone().watch_upstreams(started));
        background.spawn_until_halted(catalog.clone().check_url_servers());
        catalog
    }
}
