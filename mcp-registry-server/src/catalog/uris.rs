//! The URIs of resources on the merged route.
//!
//! A URI that leads to one server alone stays as it is. Any other gets its server's id in front,
//! so that every replica can tell where to read it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Bound,
    sync::Arc,
};

use mcp_core::{Json, JsonObject, connect::Catalog as Kind};

use super::{
    Catalog,
    snapshot::{ProjectSnapshot, ServerSet},
};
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
/// How many servers the refusal of an ambiguous URI names.
const MAX_CHOICES: usize = 10;

/// Which servers of a project had which resources at their last discovery.
#[derive(Default)]
pub(super) struct ResourceOwners {
    all: ServerSet,
    /// Those that have resources, or are not discovered yet.
    possible: ServerSet,
    by_uri: BTreeMap<String, ServerSet>,
    /// By what each template has before its first variable.
    by_template: BTreeMap<String, ServerSet>,
    template_lengths: BTreeSet<usize>,
}

impl ResourceOwners {
    fn of(project: &ProjectSnapshot) -> Self {
        let mut owners = Self::default();
        for server in project.servers() {
            owners.all.insert(server);
            let features = &server.features;
            if features.discovered_at != 0 && !features.offers(Kind::Resources) {
                continue;
            }
            let field = |kind, key| {
                let items = features.list(kind).unwrap_or_default().iter();
                items.filter_map(move |item| item.to_object()?.get(key)?.parse::<String>().ok())
            };
            owners.possible.insert(server);
            for uri in field(Kind::Resources, "uri") {
                owners.by_uri.entry(uri).or_default().insert(server);
            }
            for template in field(Kind::ResourceTemplates, "uriTemplate") {
                owners.by_template.entry(fixed_part(&template).into()).or_default().insert(server);
            }
        }
        owners.template_lengths = owners.by_template.keys().map(String::len).collect();
        owners
    }

    /// The owners of each resource and template that a URI or a template could match.
    fn matching<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = &'a ServerSet> {
        let fixed = fixed_part(uri);
        let is_template = fixed.len() < uri.len();
        let beginning_alike = move |table: &'a BTreeMap<String, ServerSet>| {
            let later = table.range::<str, _>((Bound::Included(fixed), Bound::Unbounded));
            later.map_while(move |(it, owners)| {
                (is_template && it.starts_with(fixed)).then_some(owners)
            })
        };
        let lengths = self.template_lengths.range(..=fixed.len());
        (self.by_uri.get(uri).into_iter())
            .chain(lengths.filter_map(|&end| self.by_template.get(fixed.get(..end)?)))
            .chain(beginning_alike(&self.by_uri))
            .chain(beginning_alike(&self.by_template))
    }
}

fn fixed_part(template: &str) -> &str {
    template.split('{').next().unwrap_or_default()
}

/// The resources of a project, as far as one caller may read them.
pub(super) struct Uris<'a> {
    project: &'a ProjectSnapshot,
    caller: &'a Caller,
}

impl<'a> Uris<'a> {
    pub fn new(project: &'a ProjectSnapshot, caller: &'a Caller) -> Self {
        Self { project, caller }
    }

    pub fn qualify_in(&self, server: &Server, json: Json) -> Json {
        map_uris(json, 0, &|uri| self.for_caller(server, uri))
    }

    /// A tool's `_meta` may name the page that shows its results.
    pub fn qualify_in_tool(&self, server: &Server, definition: Json) -> Json {
        let has_page = memchr::memmem::find(definition.as_str().as_bytes(), b"\"ui:").is_some();
        if has_page { self.qualify_in(server, definition) } else { definition }
    }

    fn owners(&self) -> &'a ResourceOwners {
        self.project.resource_owners.get_or_init(|| ResourceOwners::of(self.project))
    }

    fn access(&self, server: &Arc<Server>) -> Option<Access> {
        self.project.access(self.caller, server).ok().filter(Access::has_full_grant)
    }

    /// The servers that a URI or a template with no id in front could be meant for: those that
    /// have a match, or else all that may have resources. One may come more than once.
    fn candidates<'b>(&'b self, uri: &'b str) -> impl Iterator<Item = Access> {
        let readable = |servers| {
            ServerSet::usable_by(servers, &self.caller.who).filter_map(|it| self.access(it))
        };
        let mut matching = self.owners().matching(uri).flat_map(readable).peekable();
        let possible = matching.peek().is_none().then(|| readable(&self.owners().possible));
        matching.chain(possible.into_iter().flatten())
    }

    /// The form in which the caller is given a URI of this server.
    fn for_caller(&self, server: &Server, uri: String) -> String {
        let is_readable =
            self.owners().possible.get(&server.id).and_then(|it| self.access(it)).is_some();
        let is_ambiguous = || {
            self.candidates(&uri).any(|it| it.server.id != server.id) || self.split(&uri).is_some()
        };
        if is_readable && is_ambiguous() { qualify(server, &uri) } else { uri }
    }

    /// The server and its own URI, if `uri` has an id in front.
    fn split(&self, uri: &str) -> Option<(Access, String)> {
        let (scheme, rest) = match uri.strip_prefix(APP_SCHEME) {
            Some(rest) => (APP_SCHEME, rest),
            None => ("", uri.strip_prefix(SCHEME)?),
        };
        let (id, rest) = rest.split_once('/')?;
        Some((self.access(self.owners().all.get(id)?)?, format!("{scheme}{rest}")))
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
        let project = self.index.snapshot(caller.who.project_id()).await?;
        let uris = Uris::new(&project, caller);
        if let Some(found) = uris.split(uri) {
            return Ok(found);
        }
        let mut seen = HashSet::new();
        let candidates = uris.candidates(uri).filter(|it| seen.insert(it.server.id.clone()));
        let mut candidates = Vec::from_iter(candidates.take(MAX_CHOICES));
        candidates.sort_by_cached_key(|it| it.server.settings.name.to_lowercase());
        match &candidates[..] {
            [only] => Ok((only.clone(), uri.to_owned())),
            [] => Err(CallError::Refused(format!(
                "unknown resource `{uri:.255}`, or not one that this key may read"
            ))),
            several => {
                let choice = |it: &Access| {
                    format!("`{:.320}` for `{}`", qualify(&it.server, uri), it.server.settings.name)
                };
                let choices = Vec::from_iter(several.iter().map(choice)).join(" or ");
                Err(CallError::Refused(format!(
                    "nothing says which server has this resource; use {choices}"
                )))
            }
        }
    }

    /// A result of this server, with each resource that it names in a form that the merged route
    /// can read. `asked` is a URI as the caller gave it, and as the server got it.
    pub async fn qualify_uris(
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
        let project = self.index.snapshot(caller.who.project_id()).await.ok();
        map_uris(result, 0, &|uri| match (asked, &project) {
            (Some((given, own)), _) if own == uri => given.to_owned(),
            (_, Some(project)) => Uris::new(project, caller).for_caller(server, uri),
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
