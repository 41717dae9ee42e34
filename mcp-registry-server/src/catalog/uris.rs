//! The URIs of resources on the merged route.
//!
//! A URI that leads to one server alone stays as it is. Any other gets its server's id in front,
//! so that every replica can tell where to read it.

use std::sync::Arc;

use mcp_core::{Json, JsonObject, connect::Catalog as Kind};

use super::{Catalog, merged::Reach};
use crate::{
    CallError,
    servers::{Access, Caller, Server},
};

const SCHEME: &str = "mcp-registry://";
/// A host shows an MCP App only from this scheme, so that stays in front.
const APP_SCHEME: &str = "ui://";
/// The keys under which lists, results and tools' `_meta` name a resource.
const URI_KEYS: [&str; 5] =
    ["uri", "uriTemplate", "resourceUri", "ui/resourceUri", "openai/outputTemplate"];
/// The keys that lead to those. Nothing else is looked into, such as a tool's own output.
const CONTAINER_KEYS: [&str; 6] = ["content", "contents", "messages", "resource", "_meta", "ui"];
const MAX_DEPTH: usize = 6;

/// The resources that a server had at its last discovery.
#[derive(Default)]
pub(crate) struct Claims {
    uris: std::collections::BTreeSet<String>,
    /// What each template has before its first variable.
    prefixes: Vec<String>,
}

impl Claims {
    fn of(server: &Server) -> Self {
        let field = |kind, key| {
            let items = server.features.list(kind).unwrap_or_default().iter();
            items.filter_map(move |item| item.to_object()?.get(key)?.parse::<String>().ok())
        };
        let prefixes =
            field(Kind::ResourceTemplates, "uriTemplate").map(|it| fixed_part(&it).to_owned());
        Self { uris: field(Kind::Resources, "uri").collect(), prefixes: prefixes.collect() }
    }

    /// Whether the URI, or one that the template gives, could be this server's.
    fn overlap(&self, uri: &str) -> bool {
        let fixed = fixed_part(uri);
        let is_template = fixed.len() < uri.len();
        let next = self
            .uris
            .range::<str, _>((std::ops::Bound::Included(fixed), std::ops::Bound::Unbounded))
            .next();
        next.is_some_and(|it| it == uri || is_template && it.starts_with(fixed))
            || self
                .prefixes
                .iter()
                .any(|it| fixed.starts_with(it) || is_template && it.starts_with(fixed))
    }
}

fn fixed_part(template: &str) -> &str {
    template.split('{').next().unwrap_or_default()
}

impl Reach {
    /// Those whose resources the caller may read. One that is not discovered yet may have some.
    fn with_resources(&self) -> impl Iterator<Item = &Access> {
        let may_have = |server: &Server| {
            server.features.discovered_at == 0 || server.features.offers(Kind::Resources)
        };
        self.servers.iter().filter(move |it| it.is_whole() && may_have(&it.server))
    }

    /// The servers that a URI with no id in front could be meant for.
    fn claimants(&self, uri: &str) -> Vec<&Access> {
        let claims = |it: &&Access| {
            self.claims
                .lock()
                .entry(it.server.id.clone())
                .or_insert_with(|| Claims::of(&it.server))
                .overlap(uri)
        };
        match Vec::from_iter(self.with_resources().filter(claims)) {
            none if none.is_empty() => self.with_resources().collect(),
            claimants => claimants,
        }
    }

    /// The form in which a caller is given a URI of this server.
    fn readable(&self, server: &Server, uri: String) -> String {
        let can_be_read = self.with_resources().any(|it| it.server.id == server.id);
        let is_plain = matches!(self.claimants(&uri)[..], [only] if only.server.id == server.id);
        if !can_be_read || is_plain && self.qualified(&uri).is_none() {
            uri
        } else {
            qualify(server, &uri)
        }
    }

    /// The server and its own URI, if `uri` has an id in front.
    fn qualified(&self, uri: &str) -> Option<(&Access, String)> {
        let (scheme, rest) = match uri.strip_prefix(APP_SCHEME) {
            Some(rest) => (APP_SCHEME, rest),
            None => ("", uri.strip_prefix(SCHEME)?),
        };
        let (id, rest) = rest.split_once('/')?;
        let access = self.servers.iter().find(|it| it.server.id == id && it.is_whole())?;
        Some((access, format!("{scheme}{rest}")))
    }

    pub(super) fn with_readable_uris(&self, server: &Server, json: Json) -> Json {
        map_uris(json, 0, &|uri| self.readable(server, uri))
    }

    /// A tool's definition, whose `_meta` may name the page that shows its results.
    pub(super) fn with_readable_view(&self, server: &Server, definition: Json) -> Json {
        let has_view = memchr::memmem::find(definition.as_str().as_bytes(), b"\"ui:").is_some();
        if has_view { self.with_readable_uris(server, definition) } else { definition }
    }
}

fn qualify(server: &Server, uri: &str) -> String {
    match uri.strip_prefix(APP_SCHEME) {
        Some(rest) => format!("{APP_SCHEME}{}/{rest}", server.id),
        None => format!("{SCHEME}{}/{uri}", server.id),
    }
}

impl Catalog {
    /// The server that a URI or a template leads to, and its own form of it.
    pub async fn resolve_uri(
        &self,
        caller: &Caller,
        uri: &str,
    ) -> Result<(Access, String), CallError> {
        let reach = self.reach(caller).await?;
        if let Some((access, own)) = reach.qualified(uri) {
            return Ok((access.clone(), own));
        }
        match reach.claimants(uri)[..] {
            [only] => Ok((only.clone(), uri.to_owned())),
            [] => Err(CallError::Refused(format!(
                "unknown resource `{uri:.255}`, or not one that this key may read"
            ))),
            ref several => {
                let choice = |it: &&Access| {
                    format!("`{:.320}` for `{}`", qualify(&it.server, uri), it.server.settings.name)
                };
                let choices = Vec::from_iter(several.iter().take(10).map(choice)).join(" or ");
                Err(CallError::Refused(format!(
                    "nothing says which server has this resource; use {choices}"
                )))
            }
        }
    }

    /// A result of this server, with each resource that it names in a form that the merged route
    /// can read. `asked` is a URI as the caller gave it, and as the server got it.
    pub async fn with_readable_uris(
        &self,
        caller: &Caller,
        server: &Arc<Server>,
        result: Json,
        asked: Option<(&str, &str)>,
    ) -> Json {
        let has = |word: &str| {
            memchr::memmem::find(result.as_str().as_bytes(), word.as_bytes()).is_some()
        };
        if !has("ri\"") || !has("\"uri\"") && !has("resourceUri\"") {
            return result;
        }
        // The call has run, so its result goes out even if the project cannot be read just now.
        let reach = Box::pin(self.reach(caller)).await.ok();
        map_uris(result, 0, &|uri| match (asked, &reach) {
            (Some((given, own)), _) if own == uri => given.to_owned(),
            (_, Some(reach)) => reach.readable(server, uri),
            (_, None) => qualify(server, &uri),
        })
    }
}

/// What has no URI to change stays byte for byte.
fn map_uris(json: Json, depth: usize, map: &dyn Fn(String) -> String) -> Json {
    if depth > MAX_DEPTH {
        return json;
    }
    let inner = |value: &Json| map_uris(value.clone(), depth + 1, map);
    if json.as_str().starts_with('[') {
        let items: Vec<Json> = json.parse().unwrap_or_default();
        let mapped = Vec::from_iter(items.iter().map(inner));
        return if mapped == items { json } else { Json::of(&mapped) };
    }
    let Some(members) = json.is_object().then(|| json.to_object()).flatten() else { return json };
    let member = |(key, value): (&String, &Json)| {
        let changed = |uri: String| {
            Some(map(uri.clone())).filter(|new| *new != uri).map(|new| Json::of(&new))
        };
        let value = match key.as_str() {
            key if URI_KEYS.contains(&key) => {
                value.parse().ok().and_then(changed).unwrap_or_else(|| value.clone())
            }
            key if CONTAINER_KEYS.contains(&key) => inner(value),
            _ => value.clone(),
        };
        (key.clone(), value)
    };
    let mapped = JsonObject::from_iter(members.iter().map(member));
    if mapped == members { json } else { Json::of(&mapped) }
}
