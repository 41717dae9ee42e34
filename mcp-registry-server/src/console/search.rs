//! Searching all the tools that a key may call.

use askama::Template;
use mcp_core::registry::{ToolMatches, ToolQuery};

use super::{
    page::{Reply, Section},
    request::{ConsoleRequest, SignedIn},
    text,
};

/// A person skims more results than a model is given.
const RESULTS: usize = 20;

#[derive(Template)]
#[template(path = "search.html")]
struct Results<'a> {
    request: &'a ConsoleRequest,
    found: ToolMatches,
}

pub(super) async fn show(request: SignedIn) -> Reply {
    let query = ToolQuery { query: request.query.text("q").into(), limit: Some(RESULTS) };
    let found = request.registry.search_tools(&request.who, query).await?;
    Ok(request.page(Section::Tools, "Tools", &Results { request: &request, found }))
}
