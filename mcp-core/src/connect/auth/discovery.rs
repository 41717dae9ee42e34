//! Finds an MCP server's authorization server: RFC 9728, then RFC 8414 or OpenID metadata.
//!
//! rmcp's own discovery cannot serve here. Given our HTTP client it refuses every private address,
//! and it skips an issuer that has no authorization endpoint, as one for machines need not.

use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use url::Url;

use super::{
    Server,
    challenge::Challenge,
    challenge_of,
    fetch::{Fetcher, describe, forbidden, resolve_url},
};
use crate::connect::{Error, Stage};

const MAX_ISSUERS: usize = 8;

/// An authorization server, as one MCP server uses it.
#[cfg_attr(not(feature = "sign-in"), allow(dead_code, reason = "partly read by sign-in alone"))]
pub struct Provider {
    pub issuer: String,
    /// The name that tokens for the MCP server are asked for by.
    pub resource: String,
    /// The scopes that the MCP server lists.
    pub scopes: Vec<String>,
    /// Where `metadata` came from.
    pub source: Url,
    pub metadata: Map<String, Value>,
    pub is_guessed: bool,
}

impl Provider {
    /// Where revision 2025-03-26 puts the endpoints of a server that publishes nothing.
    #[cfg(feature = "sign-in")]
    pub(super) fn guess(server: &Server, pinned: Option<&str>) -> Result<Self, Error> {
        let issuer = server.http.url.origin();
        if let Some(pinned) = pinned.filter(|pinned| !is_same_issuer(pinned, &issuer)) {
            return Err(issuer_changed(&issuer, pinned));
        }
        let endpoints = [
            ("authorization_endpoint", "/authorize"),
            ("token_endpoint", "/token"),
            ("registration_endpoint", "/register"),
        ];
        Ok(Self {
            source: Url::parse(&issuer).expect("an origin is a URL"),
            issuer,
            resource: server.resource(),
            scopes: Vec::new(),
            metadata: endpoints.into_iter().map(|(key, path)| (key.into(), path.into())).collect(),
            is_guessed: true,
        })
    }

    /// The URL under `key`, if it is fit to use.
    pub fn endpoint(&self, key: &str) -> Result<Url, Error> {
        let missing = || Error::token(format!("the issuer {} has no `{key}`", self.issuer));
        let reference = self.metadata.get(key).and_then(Value::as_str).ok_or_else(missing)?;
        resolve_url(&self.source, reference)
    }

    /// Whether the list under `key` has `value`, or `None` if there is no such list.
    pub fn lists(&self, key: &str, value: &str) -> Option<bool> {
        Some(self.metadata.get(key)?.as_array()?.iter().any(|it| it == value))
    }

    /// Whether the flag under `key` is set.
    #[cfg(feature = "sign-in")]
    pub fn has_flag(&self, key: &str) -> bool {
        self.metadata.get(key) == Some(&Value::Bool(true))
    }

    /// Whether the client's secret goes in the form. Basic is the default.
    pub fn wants_secret_in_form(&self) -> bool {
        self.lists("token_endpoint_auth_methods_supported", "client_secret_basic") == Some(false)
    }
}

#[derive(Default, Deserialize)]
struct ResourceMetadata {
    resource: Option<String>,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// Asks the server, without a token, how to get one.
pub(super) async fn request_challenge(
    server: &Server,
    fetcher: &Fetcher,
) -> Result<Challenge, Error> {
    let headers = HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    ]);
    let url = server.http.url.expose_url();
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let mut response = match fetcher.send(url, headers.clone(), Some(ping.into())).await {
        // A proxy that sends strangers to its login page may still let the metadata through.
        Err(error) if error.stage() == Stage::Token => return Ok(Challenge::default()),
        response => response?,
    };
    if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
        // An HTTP+SSE server takes only GET here.
        response = fetcher.send(url, headers, None).await?;
    }
    Ok(Challenge::parse(&challenge_of(response.headers()).unwrap_or_default()))
}

/// `None` if the server publishes nothing. With `pinned`, any other issuer is an error.
pub(super) async fn discover(
    server: &Server,
    fetcher: &Fetcher,
    challenge: &Challenge,
    pinned: Option<&str>,
) -> Result<Option<Provider>, Error> {
    let own = Url::parse(&server.resource()).expect("an origin and a path make a URL");
    let advertised = challenge.resource_metadata.iter().map(|url| resolve_url(&own, url));
    let mut places = advertised.collect::<Result<Vec<_>, _>>()?;
    let name = "oauth-protected-resource";
    places.extend([well_known(&own, name, own.path()), well_known(&own, name, "")]);

    let found = first_document::<ResourceMetadata>(fetcher, places, |it| {
        !it.authorization_servers.is_empty()
    });
    let (source, named) = match found.await? {
        Some(found) => found,
        // Before 2025-06-18 a server published its issuer's metadata itself. A copy of another's
        // is taken as a pointer, so that nobody speaks for an issuer but the issuer.
        None => {
            let root = own.join("/").expect("it has a host");
            let Some((source, metadata)) = issuer_metadata(fetcher, &root).await? else {
                return Ok(None);
            };
            let issuer = issuer_of(&metadata).map_or(server.http.url.origin(), str::to_owned);
            (source, ResourceMetadata { authorization_servers: vec![issuer], ..Default::default() })
        }
    };
    let resource = named.resource.unwrap_or_else(|| server.resource());
    if !covers(&resource, &own) {
        return Err(forbidden(format!(
            "its OAuth metadata is for another URL, {resource}; if that is the server, use it"
        )));
    }

    let mut issuers = named.authorization_servers;
    if let Some(pinned) = pinned {
        let first = issuers[0].clone();
        issuers.retain(|issuer| is_same_issuer(issuer, pinned));
        if issuers.is_empty() {
            return Err(issuer_changed(&first, pinned));
        }
    }
    let mut failure = None;
    for issuer in issuers.iter().take(MAX_ISSUERS) {
        match verified_metadata(fetcher, &source, issuer).await {
            Ok((source, metadata)) => {
                let claimed = issuer_of(&metadata).filter(|it| is_same_issuer(it, issuer));
                let issuer = claimed.unwrap_or(issuer).to_owned();
                let scopes = named.scopes_supported.unwrap_or_default();
                return Ok(Some(Provider {
                    issuer,
                    resource,
                    scopes,
                    source,
                    metadata,
                    is_guessed: false,
                }));
            }
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    Err(failure.expect("there was at least one issuer"))
}

fn issuer_changed(issuer: &str, pinned: &str) -> Error {
    forbidden(format!(
        "it now names the issuer {issuer}, but the client's credentials are for {pinned}; if the move is real, enter the client secret again"
    ))
}

type Document = (Url, Map<String, Value>);

async fn verified_metadata(
    fetcher: &Fetcher,
    source: &Url,
    issuer: &str,
) -> Result<Document, Error> {
    let url = resolve_url(source, issuer)?;
    let found = issuer_metadata(fetcher, &url).await?;
    let (source, metadata) = found
        .ok_or_else(|| Error::token(format!("the issuer {issuer} publishes no OAuth metadata")))?;
    match issuer_of(&metadata) {
        Some(claimed) if !is_same_issuer(claimed, issuer) && !is_tenant_of(claimed, issuer) => Err(
            forbidden(format!("the metadata of the issuer {issuer} belongs to another, {claimed}")),
        ),
        _ => Ok((source, metadata)),
    }
}

async fn issuer_metadata(fetcher: &Fetcher, issuer: &Url) -> Result<Option<Document>, Error> {
    let path = issuer.path().trim_end_matches('/');
    let mut appended = issuer.clone();
    appended.set_path(&format!("{path}/.well-known/openid-configuration"));
    let places = vec![
        well_known(issuer, "oauth-authorization-server", path),
        well_known(issuer, "openid-configuration", path),
        appended,
    ];
    first_document(fetcher, places, |it: &Map<_, _>| it.contains_key("token_endpoint")).await
}

/// The first usable document. An outage is an error, lest it be taken for "publishes nothing".
async fn first_document<T: DeserializeOwned>(
    fetcher: &Fetcher,
    mut places: Vec<Url>,
    is_usable: impl Fn(&T) -> bool,
) -> Result<Option<(Url, T)>, Error> {
    places.dedup();
    let mut outage = None;
    for url in places {
        let reply = fetcher.fetch("OAuth metadata", &url, HeaderMap::new(), None).await?;
        let status = reply.status;
        if let Some(document) = reply.json().filter(|it| status.is_success() && is_usable(it)) {
            return Ok(Some((url, document)));
        }
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            let place = describe("OAuth metadata", &url);
            outage = Some(Error::token(format!("{place} answered HTTP {status}")));
        }
    }
    outage.map_or(Ok(None), Err)
}

fn well_known(base: &Url, name: &str, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("/.well-known/{name}{}", path.trim_end_matches('/')));
    url
}

fn issuer_of(metadata: &Map<String, Value>) -> Option<&str> {
    metadata.get("issuer")?.as_str()
}

/// Providers and the servers that name them often differ by a final slash.
pub fn is_same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// Entra's issuers for many tenants, such as `…/common/v2.0`, call themselves by one tenant's id, or by
/// the literal `{tenantid}`.
pub fn is_tenant_of(claimed: &str, issuer: &str) -> bool {
    fn split(issuer: &str) -> Option<(&str, &str)> {
        issuer.trim_end_matches('/').strip_suffix("/v2.0")?.rsplit_once('/')
    }
    split(claimed).zip(split(issuer)).is_some_and(|((host, _), (own_host, tenant))| {
        host == own_host && matches!(tenant, "common" | "organizations" | "consumers")
    })
}

/// Whether `resource` is the server or a parent of it. Any other would get us someone else's token.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}
