//! Listings, followed to their last page.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet, map::Entry};

use super::{
    Error, ErrorKind, Request, RpcError, Session, Stage, mirrored, patience::Patience,
    tolerant::shapes::page,
};
use crate::{Json, Tool, UnusableTool};

/// All pages together may be this many times the size of one message.
const MESSAGES_PER_LISTING: usize = 4;

/// A server's tools.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolList {
    /// The usable ones, each name once, in the server's order.
    pub tools: Vec<Tool>,
    /// The others, with the reason.
    pub skipped: Vec<UnusableTool>,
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
        let definitions = self.list_all("tools/list", "tools").await?;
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
        Ok(ToolList { tools: tools.into_values().collect(), skipped })
    }

    /// Asks the server for a whole catalog, with each item as it came. Nothing is cached.
    pub async fn list(&self, catalog: Catalog) -> Result<Vec<Json>, Error> {
        let (method, key) = match catalog {
            Catalog::Resources => ("resources/list", "resources"),
            Catalog::ResourceTemplates => ("resources/templates/list", "resourceTemplates"),
            Catalog::Prompts => ("prompts/list", "prompts"),
        };
        Ok(self.list_all(method, key).await?.into_iter().collect())
    }

    async fn list_all(&self, method: &str, key: &str) -> Result<IndexSet<Json>, Error> {
        self.operation(method, Stage::Listing, Box::pin(self.read_pages(method, key))).await
    }

    async fn read_pages(&self, method: &str, key: &str) -> Result<IndexSet<Json>, Error> {
        let limits = self.context().settings.limits;
        let max_bytes = limits.max_message_bytes.saturating_mul(MESSAGES_PER_LISTING);
        let beyond = |limit: usize, unit: &str| {
            Err(Error::new(
                ErrorKind::TooLarge,
                format!("the list goes beyond the limit of {limit} {unit}"),
            ))
        };
        let mut items = IndexSet::new();
        let mut cursors = HashSet::new();
        let mut cursor = None::<Json>;
        let mut bytes = 0;
        let mut patience = Patience::new(limits.connect_timeout);
        for _ in 0..limits.max_pages {
            let params = cursor.iter().map(|cursor| ("cursor".to_owned(), cursor.clone()));
            let result =
                match self.send(Request::with_params(method, params.collect()), false).await {
                    Ok(result) => result,
                    Err(error) if self.means_no_more(&error, method, cursor.as_ref()) => {
                        return Ok(items);
                    }
                    Err(error) => {
                        patience.wait_out(error).await?;
                        continue;
                    }
                };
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
                return Ok(items);
            }
        }
        beyond(limits.max_pages, "pages")
    }

    /// A server with none of something need not know the method, and one that ends its list with an
    /// empty cursor need not accept that cursor back.
    fn means_no_more(&self, error: &Error, method: &str, cursor: Option<&Json>) -> bool {
        let capability = method.split('/').next().unwrap_or_default();
        error.rpc().is_some_and(|rpc| match cursor {
            Some(cursor) => cursor.as_str() == r#""""#,
            None => {
                rpc.code == RpcError::METHOD_NOT_FOUND
                    && (capability != "tools" || !self.server().offers(capability))
            }
        })
    }
}
