//! Tells editors how each server is, and checks on URL servers in the background.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use mcp_core::registry::{ListQuery, McpServer, McpServerList, ServerStatus};

use super::Catalog;
use crate::{Error, identity::Principal, servers::Server};

/// Of a larger registry, each round checks the next so many.
const CHECKS_A_ROUND: i64 = 1000;
const CHECKS_AT_ONCE: usize = 16;

impl Catalog {
    pub fn status(&self, server: &Server) -> ServerStatus {
        self.upstreams.statuses([server]).swap_remove(0)
    }

    pub fn record(&self, who: &Principal, server: &Server) -> McpServer {
        let mut record = server.to_record_for(who);
        record.status = Some(self.status(server));
        record
    }

    pub async fn list_servers(
        &self,
        who: &Principal,
        query: ListQuery,
    ) -> Result<Arc<McpServerList>, Error> {
        let page = self.servers.list(who, query).await?;
        // A page has no tools, so only a server in memory can show that they are damaged.
        let known = Vec::from_iter(
            page.servers
                .iter()
                .map(|it| self.servers.peek(&it.id).filter(|it| it.damage.is_some())),
        );
        let servers = page
            .servers
            .iter()
            .zip(&known)
            .map(|(listed, known)| known.as_deref().unwrap_or(listed));
        let mut list = page.list.clone();
        for (row, status) in list.mcp_servers.iter_mut().zip(self.upstreams.statuses(servers)) {
            row.status = Some(status);
        }
        Ok(list.into())
    }

    pub(super) async fn check_url_servers(self: Arc<Self>) {
        let mut after = String::new();
        loop {
            tokio::time::sleep(self.config.refresh_interval).await;
            let Ok(servers) = self.servers.after(&after, CHECKS_A_ROUND).await else { continue };
            after = servers
                .get(CHECKS_A_ROUND as usize - 1)
                .map(|last| last.id.clone())
                .unwrap_or_default();
            let can_check = |it: &Server| {
                !it.is_command() && !it.settings.disabled && it.required_headers().next().is_none()
            };
            let check = async |listed: Server| {
                if let Ok(Some(server)) = self.servers.with_id(&listed.project_id, &listed.id).await
                    && server.damage.is_none()
                {
                    let _ = self.discover(&server).await;
                }
            };
            stream::iter(servers)
                .filter(|it| std::future::ready(can_check(it)))
                .for_each_concurrent(CHECKS_AT_ONCE, check)
                .await;
        }
    }
}
