//! The URIs of resources on the merged route.
//!
//! A URI that leads to one server alone stays as it is. Any other gets its server's id in front,
//! so that every replica can tell where to read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use indexmap::IndexMap;
use mcp_core::{Json, JsonObject, connect::Catalog as Kind};

use super::{Catalog, merged::UsableServers};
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

/// The resources that a caller's servers had at their last discovery. A server is known by its
/// place in the [`UsableServers`].
#[derive(Default)]
pub(crate) struct Claims {
    /// The servers whose resources the caller may read, by id.
    servers: IndexMap<String, usize>,
    uris: BTreeMap<String, Vec<usize>>,
    /// What each template has before its first variable.
    prefixes: BTreeMap<String, Vec<usize>>,
}

impl Claims {
    fn of(servers: &[Access]) -> Self {
        let mut claims = Self::default();
        for (place, access) in servers.iter().enumerate() {
            let features = &access.server.features;
            // One that is not discovered yet may have some.
            if !access.is_whole()
                || features.discovered_at != 0 && !features.offers(Kind::Resources)
            {
                continue;
            }
            let field = |kind, key| {
                let items = features.list(kind).unwrap_or_default().iter();
                items.filter_map(move |item| item.to_object()?.get(key)?.parse::<String>().ok())
            };
            claims.servers.insert(access.server.id.clone(), place);
            for uri in field(Kind::Resources, "uri") {
                claims.uris.entry(uri).or_default().push(place);
            }
            for template in field(Kind::ResourceTemplates, "uriTemplate") {
                claims.prefixes.entry(fixed_part(&template).into()).or_default().push(place);
            }
        }
        claims
    }

    /// The servers that a URI or a template with no id in front could be meant for: those that
    /// claim it, or else all. One may come more than once.
    fn claimants<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = usize> {
        let fixed = fixed_part(uri);
        let is_template = fixed.len() < uri.len();
        let later = self.uris.range::<str, _>((Bound::Included(fixed), Bound::Unbounded));
        let uris =
            later.take_while(move |(it, _)| *it == uri || is_template && it.starts_with(fixed));
        let prefixes = (self.prefixes.iter())
            .filter(move |(it, _)| fixed.starts_with(*it) || is_template && it.starts_with(fixed));
        let mut claimants = uris.chain(prefixes).flat_map(|(_, places)| places).peekable();
        let all = claimants.peek().is_none().then(|| self.servers.values());
        claimants.chain(all.into_iter().flatten()).copied()
    }
}

fn fixed_part(template: &str) -> &str {
    template.split('{').next().unwrap_or_default()
}

impl UsableServers {
    fn claims(&self) -> &Claims {
        self.claims.get_or_init(|| Claims::of(&self.servers))
    }

    /// The form in which a caller is given a URI of this server.
    fn readable(&self, server: &Server, uri: String) -> String {
        let Some(&own) = self.claims().servers.get(&server.id) else { return uri };
        let is_plain = self.claims().claimants(&uri).all(|place| place == own);
        if is_plain && self.qualified(&uri).is_none() { uri } else { qualify(server, &uri) }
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
        let usable = self.usable(caller).await?;
        if let Some((access, own)) = usable.qualified(uri) {
            return Ok((access.clone(), own));
        }
        let places = BTreeSet::from_iter(usable.claims().claimants(uri));
        match Vec::from_iter(places.into_iter().map(|place| &usable.servers[place]))[..] {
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
        let usable = Box::pin(self.usable(caller)).await.ok();
        map_uris(result, 0, &|uri| match (asked, &usable) {
            (Some((given, own)), _) if own == uri => given.to_owned(),
            (_, Some(usable)) => usable.readable(server, uri),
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
