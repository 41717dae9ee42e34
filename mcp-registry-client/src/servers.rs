use std::{collections::HashSet, future::ready};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use mcp_core::registry::{McpServerRefs, NewMcpServers, TrustRequest};
use reqwest::Method;

use crate::{
    Client, Error, ErrorCode, Headers, ListQuery, McpServer, McpServerComparison,
    McpServerConnection, McpServerList, McpServerRef, McpServerSummary, McpServerUpdate,
    NewMcpServer, Result,
};

pub(crate) const SERVERS: &str = "mcp-servers";

/// The MCP servers of one project.
#[derive(Debug, Clone)]
pub struct McpServers(pub(crate) Client);

impl McpServers {
    /// One page, ordered by name.
    pub async fn list(&self, query: ListQuery) -> Result<McpServerList> {
        self.0.request(Method::GET, &[SERVERS])?.query(&query).send().await
    }

    /// Every server, ordered by name. Pages are fetched as they are needed.
    pub fn all(&self) -> BoxStream<'static, Result<McpServerSummary>> {
        self.matching(ListQuery::new())
    }

    /// Every server that fits the name or search text of `query`, from its page on.
    pub fn matching(&self, query: ListQuery) -> BoxStream<'static, Result<McpServerSummary>> {
        let page_size = query.page_size.unwrap_or(ListQuery::MAX_PAGE_SIZE);
        let start = (self.clone(), Some(query.clone().page_size(page_size)), HashSet::new());
        let pages = stream::try_unfold(start, |(servers, query, mut seen)| async move {
            let Some(mut query) = query else { return Ok::<_, Error>(None) };
            let page = query.page.unwrap_or(1);
            let mut list = servers.list(query.clone()).await?;
            // Going on from a name is quicker than skipping rows, and a deletion makes it miss none.
            // Only a registry that reports a status knows how.
            let is_whole_list = query.name.is_none() && query.search.is_none();
            let last = list.mcp_servers.last().filter(|it| is_whole_list && it.status.is_some());
            let is_last_page = match last {
                Some(_) => (list.mcp_servers.len() as u64) < list.page_size,
                None => page.saturating_mul(list.page_size.max(1)) >= list.total_mcp_servers,
            };
            let has_more = list.page == page && !is_last_page && !list.mcp_servers.is_empty();
            query.after = last.map(|server| server.name.clone());
            // A server that is renamed meanwhile can come again, as can rows that a new one pushes on.
            list.mcp_servers.retain(|server| seen.insert(server.id.clone()));
            let rows = stream::iter(list.mcp_servers.into_iter().map(Ok));
            Ok(Some((rows, (servers, has_more.then(|| query.page(page + 1)), seen))))
        });
        pages.try_flatten().try_filter(move |server| ready(fits(server, &query))).boxed()
    }

    /// Registers a server. It does not connect.
    pub async fn create(&self, server: NewMcpServer) -> Result<McpServerRef> {
        self.0.request(Method::POST, &[SERVERS])?.json(&server).send().await
    }

    /// Registers up to 100 servers in one write, all or none, and returns their ids in order.
    pub async fn create_many(&self, servers: Vec<NewMcpServer>) -> Result<Vec<McpServerRef>> {
        let request = self.0.request(Method::POST, &["mcp-server-batches"])?;
        let created: McpServerRefs =
            request.json(&NewMcpServers { mcp_servers: servers }).send().await?;
        Ok(created.mcp_servers)
    }

    /// The server with this id.
    pub async fn get(&self, id: &str) -> Result<McpServer> {
        self.0.request(Method::GET, &[SERVERS, id])?.send().await
    }

    /// The server with this id, or else with this name, or `None`.
    pub async fn find(&self, name_or_id: &str) -> Result<Option<McpServer>> {
        match self.get(name_or_id).await {
            Err(Error::Invalid(_)) => {}
            Err(e) if matches!(e.code(), Some(ErrorCode::NotFound | ErrorCode::InvalidInput)) => {}
            found => return found.map(Some),
        }
        let named = self.matching(ListQuery::new().name(name_or_id)).try_next().await?;
        let Some(summary) = named else { return Ok(None) };
        match self.get(&summary.id).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Changes the fields that `update` sets, and resets `connected`.
    pub async fn update(&self, id: &str, update: McpServerUpdate) -> Result<McpServer> {
        self.0.request(Method::PUT, &[SERVERS, id])?.json(&update).send().await
    }

    /// What `update` would change, write-only secrets included. It stores nothing.
    pub async fn compare(&self, id: &str, update: McpServerUpdate) -> Result<McpServerComparison> {
        let request = self.0.request(Method::POST, &[SERVERS, id, "compare"])?;
        request.json(&update).repeatable().send().await
    }

    /// Removes a server and its secrets for good.
    pub async fn delete(&self, id: &str) -> Result<McpServerRef> {
        self.0.request(Method::DELETE, &[SERVERS, id])?.send().await
    }

    /// Has the registry connect to the server and store its tools.
    ///
    /// A failed attempt is `Ok`, with `connected` false and the reason in `error`.
    pub async fn connect(&self, id: &str) -> Result<McpServerConnection> {
        self.connect_with(id, &Headers::new()).await
    }

    /// Likewise, with your own values for the `userHeaders` that the server requires.
    pub async fn connect_with(
        &self,
        id: &str,
        user_headers: &Headers,
    ) -> Result<McpServerConnection> {
        let request = self.0.request(Method::POST, &[SERVERS, id, "connect"])?;
        // The server's own `connectTimeoutSeconds` may be longer than our usual wait.
        request.user_headers(user_headers).with_call_timeout().repeatable().send().await
    }

    /// Lets the registry launch the server's command or reach its private address. Operators only.
    ///
    /// With the `revision` of the record that was reviewed, it fails if that has changed since.
    /// A command with [`McpServer::env_to_review`] cannot be trusted without one.
    pub async fn trust(&self, id: &str, revision: Option<u64>) -> Result<McpServer> {
        let request = self.0.request(Method::POST, &[SERVERS, id, "trust"])?;
        request.json(&TrustRequest { revision }).send().await
    }
}

/// The hosted service ignores both filters.
fn fits(server: &McpServerSummary, query: &ListQuery) -> bool {
    let holds = |wanted: &String| {
        let mut texts = server.description.iter().chain([&server.name]);
        texts.any(|text| text.to_lowercase().contains(&wanted.to_lowercase()))
    };
    query.name.iter().all(|name| *name == server.name) && query.search.iter().all(holds)
}
