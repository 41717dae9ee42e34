use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{
    Tool,
    registry::{
        InvalidInput, ListQuery, McpServer, McpServerComparison, McpServerList, McpServerTool,
        McpServerUpdate, NewMcpServer, Role, ServerSettings,
    },
};
use parking_lot::Mutex;

use super::{
    Change, Principal, Registry, Standing,
    standing::Sent,
    succession::{leave_name, take_name},
};
use crate::{Error, request_id, store::Selection};

const NO_SUCH_SERVER: Error = Error::NotFound("MCP server in this project");
const MAX_SEARCH_BYTES: usize = 2000;
/// With more servers than this to read, one query for the whole project is quicker.
const MAX_SINGLE_READS: usize = 32;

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
    pub async fn update_server_at(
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

    /// What an update would change, write-only values included. It stores nothing. For editors.
    pub async fn compare_server(
        &self,
        who: &Principal,
        id: &str,
        update: McpServerUpdate,
    ) -> Result<McpServerComparison, Error> {
        let old = self.server(who, id).await?;
        let sent = Sent::new(who.role(), &update);
        let settings = old.settings.merge(update, &self.0.config.input_limits)?;
        let changed_fields = old.settings.changed_fields(&settings);
        if sent.has_secret() {
            let wrong = changed_fields.iter().any(|field| field == "env" || field == "authConfig");
            self.0.wrong_guesses.admit(id, wrong)?;
        }
        Ok(McpServerComparison { changed_fields })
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

    /// The server with this id or else this name, from memory, if the key is granted it. For any role,
    /// so its settings are for connecting and never for showing.
    pub async fn usable_server(
        &self,
        who: &Principal,
        id_or_name: &str,
    ) -> Result<Arc<Server>, Error> {
        let server = self.held_server(who.project_id(), id_or_name).await?;
        server.filter(|server| who.grant(&server.id).is_some()).ok_or(NO_SUCH_SERVER)
    }

    /// Every server of a project, ordered by name, from memory. Apply [`Principal::grant`] to each.
    ///
    /// The slice stays the same allocation until one of them changes, and so does each server
    /// until it changes, so what is derived from them can be kept by pointer.
    pub async fn project_servers(&self, who: &Principal) -> Result<Arc<[Arc<Server>]>, Error> {
        let (cache, project_id) = (&self.0.cache, who.project_id());
        if let Some(all) = cache.in_project(project_id, |project| project.all.clone()) {
            return Ok(all);
        }
        let generation = cache.generation();
        let all = Box::pin(self.read_project_servers(project_id)).await?;
        cache.keep_in_project(project_id, generation, |project| project.add_all(&all));
        Ok(all)
    }

    async fn read_project_servers(&self, project_id: &str) -> Result<Arc<[Arc<Server>]>, Error> {
        let store = &self.0.store;
        let held = |id: &str| self.0.cache.in_project(project_id, |p| p.by_id.get(id).cloned());
        let ids = store.server_ids(project_id).await?;
        if ids.iter().filter(|id| held(id).is_none()).count() > MAX_SINGLE_READS {
            let servers = store.servers(project_id).await?.into_iter();
            return Ok(servers
                .map(|server| held(&server.id).unwrap_or_else(|| server.into()))
                .collect());
        }
        let mut all = Vec::with_capacity(ids.len());
        for id in &ids {
            all.extend(self.held_server(project_id, id).await?);
        }
        Ok(all.into())
    }

    pub(crate) async fn held_server(
        &self,
        project_id: &str,
        id_or_name: &str,
    ) -> Result<Option<Arc<Server>>, Error> {
        let cache = &self.0.cache;
        let held = cache.in_project(project_id, |project| {
            // A server that is named like another's id must not take that one's calls.
            let by_name =
                || project.by_name.get(id_or_name).filter(|_| !crate::store::is_id(id_or_name));
            project.by_id.get(id_or_name).or_else(by_name).cloned()
        });
        if held.is_some() {
            return Ok(held);
        }
        let generation = cache.generation();
        let server = Box::pin(self.read_server(project_id, id_or_name)).await?.map(Arc::new);
        if let Some(server) = &server {
            cache.keep_in_project(project_id, generation, |project| project.add_server(server));
        }
        Ok(server)
    }

    pub(super) async fn read_server(
        &self,
        project_id: &str,
        id_or_name: &str,
    ) -> Result<Option<Server>, Error> {
        match self.0.store.server(project_id, id_or_name).await? {
            None => self.0.store.server_named(project_id, id_or_name).await,
            found => Ok(found),
        }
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

/// Keeps comparisons from becoming a way to guess a write-only secret.
#[derive(Default)]
pub(super) struct WrongGuesses(Mutex<Option<(Instant, HashMap<String, u32>)>>);

impl WrongGuesses {
    const PER_MINUTE: u32 = 10;

    fn admit(&self, server_id: &str, is_wrong: bool) -> Result<(), Error> {
        let mut minute = self.0.lock();
        minute.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(60));
        let (_, counts) = minute.get_or_insert_with(|| (Instant::now(), HashMap::new()));
        if counts.get(server_id).is_some_and(|count| *count >= Self::PER_MINUTE) {
            let limit = Self::PER_MINUTE;
            return Err(Error::Busy(format!(
                "over the limit of {limit} differing secrets a minute for this server; wait a minute"
            )));
        }
        if is_wrong {
            *counts.entry(server_id.into()).or_default() += 1;
        }
        Ok(())
    }
}
