//! The lists that the gateway writes itself, in pages.

use mcp_core::{Json, JsonObject, connect::Catalog};
use serde_json::json;

use crate::{
    CallError,
    calls::{Calls, ClientRequest, Context},
    catalog::ServedTools,
    conform::{self, Revision},
};

/// Many clients read only the first page, so a list is split only when it must be.
const PAGE_BYTES: usize = 8 << 20;

/// A page of tools, or of another `kind` on the merged route.
pub(super) async fn list(
    calls: &Calls,
    context: &Context,
    request: ClientRequest,
    kind: Option<Catalog>,
    revision: Revision,
) -> Result<Json, CallError> {
    let cursor = request.param::<Option<String>>("cursor")?.filter(|cursor| !cursor.is_empty());
    let first = cursor.map_or(Ok(0), |cursor| cursor.parse());
    let first =
        first.map_err(|_| CallError::Refused("`cursor` is not one of the gateway's".into()))?;
    let ServedTools { tools: items, unavailable } = match kind {
        None => super::sign_in::add_tools(context, calls.list_tools(context).await)?,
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

    let key = match kind {
        None => "tools",
        Some(Catalog::Prompts) => "prompts",
        Some(Catalog::Resources) => "resources",
        Some(Catalog::ResourceTemplates) => "resourceTemplates",
    };
    let report = |(server, error): &(String, CallError)| {
        let mut report = json!({"server": server, "error": error.message(context.who().role())});
        if let Some(reason) = error.reason() {
            report["reason"] = reason.into();
        }
        report
    };
    let reports = Vec::from_iter(unavailable.iter().map(report));
    let mut more = JsonObject::new();
    more.extend(
        (count < rest.len()).then(|| ("nextCursor".into(), Json::of(&(first + count).to_string()))),
    );
    more.extend(
        (!reports.is_empty())
            .then(|| ("_meta".into(), json!({"mcp-registry/unavailable": reports}).into())),
    );
    Ok(Json::of(&Page(key, &rest[..count], more)))
}

/// The items under their key, and the other members.
struct Page<'a>(&'static str, &'a [Json], JsonObject);

impl serde::Serialize for Page<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.0, self.1)?;
        self.2.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}
