//! Pages of a project's servers, for editors.

use std::sync::Arc;

use mcp_core::registry::{InvalidInput, ListQuery, McpServerList, Role};

use super::{Server, Servers};
use crate::{
    Error,
    identity::Principal,
    store::{Selection, ServerRow, bounded},
};

const MAX_SEARCH_BYTES: usize = 2000;

pub(crate) struct Page {
    pub list: McpServerList,
    /// Those of its rows, without their tools.
    pub servers: Vec<Server>,
}

impl Servers {
    pub async fn list(&self, who: &Principal, query: ListQuery) -> Result<Arc<Page>, Error> {
        who.require(Role::Editor)?;
        let page = query.page.unwrap_or(1);
        if page == 0 {
            return Err(InvalidInput::new("page", "must be 1 or more").into());
        }
        let (default, most) = (ListQuery::DEFAULT_PAGE_SIZE, ListQuery::MAX_PAGE_SIZE);
        let page_size = bounded("pageSize", query.page_size, default, most)?.cast_unsigned();
        let selection = selection(&query)?;
        // A lookup often follows a write through another replica, so only plain pages are kept.
        let key = matches!(selection, Selection::All)
            .then(|| (*self.cache.generation.read(), who.project_id().to_owned(), page, page_size));
        if let Some(list) = key.as_ref().and_then(|key| self.cache.pages.get(key)) {
            return Ok(list);
        }
        let offset = (page - 1).saturating_mul(page_size).min(i64::MAX as u64 / 2) as i64;
        let (rows, total) =
            self.store.server_page(who.project_id(), selection, offset, page_size as i64).await?;
        let summary = |row: ServerRow| {
            let tool_count = row.tool_count;
            let server = self.server_from(row);
            (server.to_summary(tool_count), server)
        };
        let (mcp_servers, servers) = rows.into_iter().map(summary).unzip();
        let total_mcp_servers = total.cast_unsigned();
        let list = Arc::new(Page {
            list: McpServerList { mcp_servers, total_mcp_servers, page, page_size },
            servers,
        });
        if let Some(key) = key {
            self.cache.pages.insert(key, list.clone());
        }
        Ok(list)
    }
}

fn selection(query: &ListQuery) -> Result<Selection<'_>, InvalidInput> {
    let search = query.search.as_deref().map(str::trim).filter(|text| !text.is_empty());
    match (query.name.as_deref(), search) {
        (None, None) => Ok(query.after.as_deref().map_or(Selection::All, Selection::After)),
        _ if query.after.is_some() => {
            Err(InvalidInput::new("after", "cannot be combined with `name` or `search`"))
        }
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
