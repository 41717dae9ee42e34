//! The lists that the gateway writes itself, in pages.

use indexmap::IndexMap;
use mcp_core::{Json, connect::Catalog, protocol::method};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    CallError,
    calls::{Calls, ClientRequest, Context},
    catalog::ServedTools,
    conform::{self, Revision},
};

/// Many clients read only the first page, so a list is split only when it must be.
const PAGE_BYTES: usize = 8 << 20;

/// A page of tools, or of prompts, resources or templates on the merged route.
pub(super) async fn list(
    calls: &Calls,
    context: &Context,
    request: ClientRequest,
    revision: Revision,
) -> Result<Json, CallError> {
    let cursor = request.param::<Option<String>>("cursor")?.filter(|cursor| !cursor.is_empty());
    let first = cursor.map_or(Ok(0), |cursor| cursor.parse());
    let first =
        first.map_err(|_| CallError::Refused("`cursor` is not one of the gateway's".into()))?;
    let (key, kind) = match &*request.method {
        method::PROMPTS_LIST => ("prompts", Some(Catalog::Prompts)),
        method::RESOURCES_LIST => ("resources", Some(Catalog::Resources)),
        method::RESOURCE_TEMPLATES_LIST => ("resourceTemplates", Some(Catalog::ResourceTemplates)),
        _ => ("tools", None),
    };
    let ServedTools { tools: items, unavailable } = match kind {
        None => calls.list_tools(context).await?,
        Some(kind) => ServedTools {
            tools: calls.list_merged_features(context, kind).await?,
            unavailable: Vec::new(),
        },
    };
    let accepted = |item| conform::definition(&request.method, item, revision);
    let items = Vec::from_iter(items.into_iter().filter_map(accepted));
    let rest = items.get(first..).unwrap_or_default();
    let sizes = rest.iter().scan(0, |bytes, item| {
        *bytes += item.as_str().len();
        Some(*bytes)
    });
    let (count, bytes) = (1..)
        .zip(sizes)
        .take_while(|&(count, bytes)| count == 1 || bytes <= PAGE_BYTES)
        .last()
        .unwrap_or_default();
    context.permit.reserve_reply(bytes).await;

    let report = |(server, error): &(String, CallError)| {
        let mut report = json!({"server": server, "error": error.message(context.who().role())});
        if let Some(reason) = error.reason() {
            report["reason"] = reason.into();
        }
        report
    };
    let reports = Vec::from_iter(unavailable.iter().map(report));
    Ok(Json::of(&Page {
        items: [(key, &rest[..count])].into(),
        next_cursor: (count < rest.len()).then(|| (first + count).to_string()),
        meta: (!reports.is_empty()).then(|| json!({"mcp-registry/unavailable": reports})),
    }))
}

#[derive(Serialize)]
struct Page<'a> {
    /// One member, which is named after the kind of item.
    #[serde(flatten)]
    items: IndexMap<&'a str, &'a [Json]>,
    #[serde(rename = "nextCursor", skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Value>,
}
