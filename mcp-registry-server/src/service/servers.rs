use std::sync::Arc;

use mcp_core::{
    Tool,
    registry::{
        InvalidInput, ListQuery, McpServer, McpServerList, McpServerTool, McpServerUpdate,
        NewMcpServer, Role, ServerSettings,
    },
};

use super::{
    Change, Principal, Registry, Standing,
    standing::Sent,
    succession::{leave_name, take_name},
};
use crate::{Error, request_id, store::Selection};

pub(super) const NO_SUCH_SERVER: Error = Error::NotFound("MCP server in this project");
const MAX_SEARCH_BYTES: usize = 2000;

/// A registered server at one moment, secrets included.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Server {
    /// Made by the registry, and never used again.
    pub id: String,
    /// Its project.
    pub project_id: String,
    /// Rises with every change to `settings` or their trust. Sessions of an older one are outdated.
    pub revision: u64,
    /// Whether the last connection attempt succeeded, with no update since.
    pub connected: bool,
    /// Its configuration.
    pub settings: ServerSettings,
    /// The whole definitions from the last successful discovery.
    pub tools: Option<Arc<[Tool]>>,
    pub(crate) standing: Standing,
    pub(crate) review: super::Review,
}

impl Server {
    /// The server as an editor may read it.
    pub fn to_record(&self) -> McpServer {
        let mut record = self.settings.to_record(&self.id);
        record.connected = self.connected;
        record.available_tools =
            self.tools.as_ref().map(|tools| tools.iter().map(McpServerTool::from).collect());
        record.trusted = Some(self.standing.is_trusted());
        record.revision = Some(self.revision);
        record
    }

    pub(crate) fn change(&self) -> Change {
        Change::Server { project_id: self.project_id.clone(), id: self.id.clone() }
    }
}

impl Registry {
    /// One page of the project's servers. For editors.
    pub async fn list_servers(
        &self,
        who: &Principal,
        query: ListQuery,
    ) -> Result<Arc<McpServerList>, Error> {
        who.require(Role::Editor)?;
        let (page, page_size) = paging(&query)?;
        let selection = selection(&query)?;
        let (cache, project_id) = (&self.0.cache, who.project_id());
        // A lookup often follows a write through another replica, so only plain pages are held.
        let is_plain = matches!(selection, Selection::All);
        if is_plain
            && let Some(list) =
                cache.in_project(project_id, |p| p.pages.get(&(page, page_size)).cloned())
        {
            return Ok(list);
        }
        let generation = cache.generation();
        let offset = (page - 1).saturating_mul(page_size).min(i64::MAX as u64 / 2) as i64;
        let (mcp_servers, total) =
            self.0.store.server_page(project_id, selection, offset, page_size as i64).await?;
        let total_mcp_servers = total.cast_unsigned();
        let list = Arc::new(McpServerList { mcp_servers, total_mcp_servers, page, page_size });
        if is_plain {
            cache.keep_in_project(project_id, generation, |project| project.add_page(&list));
        }
        Ok(list)
    }

    /// Stores a server without connecting to it. For editors.
    pub async fn create_server(&self, who: &Principal, new: NewMcpServer) -> Result<Server, Error> {
        who.require(Role::Editor)?;
        let mut server = self.new_server(who, new)?;
        let mut write = self.0.store.begin().await?;
        take_name(&mut write, who, None, &mut server).await?;
        write.insert_server(&server).await?;
        self.commit(write, server.change()).await?;
        request_id::info!(server = server.id, by_key = who.key_id(), "server created");
        Ok(server)
    }

    /// A server as the database holds it now. For editors.
    pub async fn server(&self, who: &Principal, id: &str) -> Result<Server, Error> {
        who.require(Role::Editor)?;
        self.0.store.server(who.project_id(), id).await?.ok_or(NO_SUCH_SERVER)
    }

    /// Merges an update, resets `connected` and keeps the tools. For editors.
    ///
    /// An operator who sends every part of the target thereby trusts it, changed or not.
    pub async fn update_server(
        &self,
        who: &Principal,
        id: &str,
        update: McpServerUpdate,
    ) -> Result<Server, Error> {
        self.update_server_at(who, id, update, None).await
    }

    /// Like [`Self::update_server`], but fails if the record has changed since `revision`.
    pub(crate) async fn update_server_at(
        &self,
        who: &Principal,
        id: &str,
        update: McpServerUpdate,
        revision: Option<u64>,
    ) -> Result<Server, Error> {
        who.require(Role::Editor)?;
        let mut write = self.0.store.begin().await?;
        let old = self.server(who, id).await?;
        if revision.is_some_and(|shown| shown != old.revision) {
            return Err(Error::StaleRevision);
        }
        let sent = Sent::new(who.role(), &update);
        let settings = old.settings.merge(update, &self.0.config.input_limits)?;
        let standing = old.standing.after(Some(&old.settings), &settings, &sent);
        let revision =
            old.revision + u64::from(settings != old.settings || standing != old.standing);
        let mut server = Server { revision, connected: false, settings, standing, ..old.clone() };
        take_name(&mut write, who, Some(&old), &mut server).await?;
        write.update_server(&server).await?;
        self.commit(write, server.change()).await?;
        request_id::info!(server = id, revision, by_key = who.key_id(), "server updated");
        Ok(server)
    }

    /// Deletes a server with its secrets and tools. For editors.
    pub async fn delete_server(&self, who: &Principal, id: &str) -> Result<(), Error> {
        who.require(Role::Editor)?;
        let mut write = self.0.store.begin().await?;
        // A record that can no longer be read must still be removable.
        match self.server(who, id).await {
            Ok(old) => leave_name(&mut write, &old).await?,
            Err(Error::Internal(_)) => {}
            Err(error) => return Err(error),
        }
        if !write.delete_server(who.project_id(), id).await? {
            return Err(NO_SUCH_SERVER);
        }
        let change = Change::Server { project_id: who.project_id().into(), id: id.into() };
        self.commit(write, change).await?;
        request_id::info!(server = id, by_key = who.key_id(), "server deleted");
        Ok(())
    }

    /// Lets a server's present target use the registry's host and network. For operators.
    ///
    /// With the `revision` that the operator was shown, it fails if the record has changed since.
    pub async fn trust_server(
        &self,
        who: &Principal,
        id: &str,
        revision: Option<u64>,
    ) -> Result<Server, Error> {
        who.require(Role::Operator)?;
        let mut write = self.0.store.begin().await?;
        let old = self.server(who, id).await?;
        if revision
            .is_some_and(|shown| shown != old.revision && !old.standing.was_trusted_at(shown))
        {
            return Err(Error::StaleRevision);
        }
        let standing = old.standing.trusting(&old.settings, old.revision);
        if standing == old.standing {
            return Ok(old);
        }
        let server = Server { revision: old.revision + 1, standing, ..old };
        write.update_server(&server).await?;
        self.commit(write, server.change()).await?;
        request_id::info!(
            server = id,
            revision = server.revision,
            by_key = who.key_id(),
            "server trusted"
        );
        Ok(server)
    }
}

fn paging(query: &ListQuery) -> Result<(u64, u64), InvalidInput> {
    let (page, size) =
        (query.page.unwrap_or(1), query.page_size.unwrap_or(ListQuery::DEFAULT_PAGE_SIZE));
    if page == 0 {
        return Err(InvalidInput::new("page", "must be 1 or more"));
    }
    if !(1..=ListQuery::MAX_PAGE_SIZE).contains(&size) {
        let problem = format!("must be from 1 to {}", ListQuery::MAX_PAGE_SIZE);
        return Err(InvalidInput::new("pageSize", problem));
    }
    Ok((page, size))
}

fn selection(query: &ListQuery) -> Result<Selection<'_>, InvalidInput> {
    let search = query.search.as_deref().map(str::trim).filter(|text| !text.is_empty());
    match (query.name.as_deref(), search) {
        (None, None) => Ok(Selection::All),
        (Some(name), None) => Ok(Selection::Named(name)),
        (Some(_), Some(_)) => Err(InvalidInput::new("search", "cannot be combined with `name`")),
        (None, Some(text)) if text.len() > MAX_SEARCH_BYTES || text.contains('\0') => {
            let problem =
                format!("must be at most {MAX_SEARCH_BYTES} bytes, with no NUL character");
            Err(InvalidInput::new("search", problem))
        }
        (None, Some(text)) => Ok(Selection::Containing(text)),
    }
}
