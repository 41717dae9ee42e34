//! Listings, followed to their last page.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet, map::Entry};

use super::{Request, Session, handshake::EarlyPage, retry::RetryBudget};
use crate::{
    Json, Tool, UnusableTool,
    connect::{Error, ErrorKind, Stage, tolerant::shapes::page},
    protocol::{method, mirrored},
};

/// All pages together may be this many times the size of one message.
const MESSAGES_PER_LISTING: usize = 4;

/// A server's tools.
#[derive(Debug, Clone, Default, Eq)]
#[non_exhaustive]
pub struct ToolList {
    /// The usable ones, each name once, in the server's order.
    pub tools: Vec<Tool>,
    /// The others, with the reason.
    pub skipped: Vec<UnusableTool>,
    /// The one page that it was read from, and whether headers were to mirror arguments.
    source: Option<(Json, bool)>,
}

impl PartialEq for ToolList {
    fn eq(&self, other: &Self) -> bool {
        (&self.tools, &self.skipped) == (&other.tools, &other.skipped)
    }
}

/// What a listing held.
struct Pages {
    /// Empty if the only page was one that the caller knows.
    items: IndexSet<Json>,
    only_page: Option<Json>,
}

/// Something beside tools that a server lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Catalog {
    /// `resources/list`.
    Resources,
    /// `resources/templates/list`.
    ResourceTemplates,
    /// `prompts/list`.
    Prompts,
}

impl Session {
    /// Asks the server for all of its tools. Nothing is cached.
    pub async fn list_tools(&self) -> Result<ToolList, Error> {
        self.list_tools_again(&ToolList::default()).await
    }

    /// Asks as [`list_tools`](Self::list_tools) does. If the server sends the very text that
    /// `earlier` was read from, the result is a copy of `earlier`, which saves reading it again.
    pub async fn list_tools_again(&self, earlier: &ToolList) -> Result<ToolList, Error> {
        self.read_tools(earlier, None).await
    }

    pub(super) async fn read_tools(
        &self,
        earlier: &ToolList,
        early_page: Option<EarlyPage>,
    ) -> Result<ToolList, Error> {
        let fits =
            earlier.tools.len() + earlier.skipped.len() <= self.0.settings.context.limits.max_tools;
        let known = earlier.source.as_ref().filter(|(_, did)| fits && *did != self.is_stateful());
        let known = known.map(|(page, _)| page);
        let reading = Box::pin(self.read_pages(method::TOOLS_LIST, "tools", known, early_page));
        let Pages { items: definitions, only_page } =
            self.operation(method::TOOLS_LIST, Stage::Listing, reading).await?;
        if known.is_some() && known == only_page.as_ref() {
            return Ok(earlier.clone());
        }
        let mirrors_arguments = !self.is_stateful();
        let mut tools = IndexMap::<String, Tool>::with_capacity(definitions.len());
        let mut skipped = Vec::new();
        for definition in definitions {
            let tool = match Tool::try_from(definition) {
                Ok(tool) => tool,
                Err(unusable) => {
                    skipped.push(unusable);
                    continue;
                }
            };
            let reason = match (tools.entry(tool.name().to_owned()), mirrored::marked(&tool)) {
                (Entry::Occupied(_), _) => "is listed again with another definition".to_owned(),
                (_, Err(why)) if mirrors_arguments => {
                    format!("has an invalid `x-mcp-header`: {why}")
                }
                (Entry::Vacant(slot), _) => {
                    slot.insert(tool);
                    continue;
                }
            };
            skipped.push(UnusableTool::new(Some(tool.name()), reason));
        }
        let source = only_page.map(|page| (page, mirrors_arguments));
        Ok(ToolList { tools: tools.into_values().collect(), skipped, source })
    }

    /// Asks the server for a whole catalog, with each item as it came. Nothing is cached.
    pub async fn list(&self, catalog: Catalog) -> Result<Vec<Json>, Error> {
        let (method, key) = match catalog {
            Catalog::Resources => (method::RESOURCES_LIST, "resources"),
            Catalog::ResourceTemplates => (method::RESOURCE_TEMPLATES_LIST, "resourceTemplates"),
            Catalog::Prompts => (method::PROMPTS_LIST, "prompts"),
        };
        let reading = Box::pin(self.read_pages(method, key, None, None));
        Ok(self.operation(method, Stage::Listing, reading).await?.items.into_iter().collect())
    }

    async fn read_pages(
        &self,
        method: &str,
        key: &str,
        known: Option<&Json>,
        early_page: Option<EarlyPage>,
    ) -> Result<Pages, Error> {
        let limits = self.0.settings.context.limits;
        let max_bytes = limits.max_message_bytes.saturating_mul(MESSAGES_PER_LISTING);
        let beyond = |limit: usize, unit: &str| {
            let reason = format!("the list goes beyond the limit of {limit} {unit}");
            Err(Error::new(ErrorKind::TooLarge, reason))
        };
        let mut items = IndexSet::new();
        let mut cursors = HashSet::new();
        let mut cursor = None::<Json>;
        let mut bytes = 0;
        let mut retries = RetryBudget::new(limits.connect_timeout);
        // One that failed is asked for again, like any other page.
        let mut early_page = match early_page {
            Some(page) => page.await.ok().flatten(),
            None => None,
        };
        for _ in 0..limits.max_pages {
            let params = cursor.iter().map(|cursor| ("cursor".to_owned(), cursor.clone()));
            let outcome = match early_page.take() {
                Some(page) => Ok(page),
                None => self.round_trip(&Request::with_params(method, params.collect())).await,
            };
            let result = match outcome {
                Ok(result) => result,
                Err(error) if self.means_no_more(&error, method, cursor.as_ref()) => {
                    return Ok(Pages { items, only_page: None });
                }
                Err(error) => {
                    retries.wait_out(error).await?;
                    continue;
                }
            };
            let is_first = cursor.is_none();
            if is_first && known == Some(&result) {
                return Ok(Pages { items, only_page: Some(result) });
            }
            let malformed = || Error::protocol(format!("the result has no list of {key}"));
            let (listed, next) = page(&result, key).ok_or_else(malformed)?;
            items.extend(listed);
            bytes += result.as_str().len();
            if items.len() > limits.max_tools {
                return beyond(limits.max_tools, key);
            }
            if bytes > max_bytes {
                return beyond(max_bytes, "bytes");
            }
            cursor = next.filter(|next| cursors.insert(next.clone()));
            if cursor.is_none() {
                return Ok(Pages { items, only_page: is_first.then_some(result) });
            }
        }
        beyond(limits.max_pages, "pages")
    }

    /// A server with none of something need not know the method, and one that ends its list with an
    /// empty cursor need not accept that cursor back.
    fn means_no_more(&self, error: &Error, method: &str, cursor: Option<&Json>) -> bool {
        let capability = method.split('/').next().unwrap_or_default();
        let may_lack_method = || capability != "tools" || !self.server().offers(capability);
        match cursor {
            Some(cursor) => error.rpc().is_some() && cursor.as_str() == r#""""#,
            None => error.is_method_not_found() && may_lack_method(),
        }
    }
}
