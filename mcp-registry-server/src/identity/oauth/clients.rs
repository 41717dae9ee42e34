//! Who an MCP client says it is: by a registration, or by a metadata document at a URL.
//!
//! A registration is written into the client id itself, so anonymous requests store nothing.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use mcp_core::{HttpUrl, text::revealed};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Authorizations, OAuthError, RedirectUri};
use crate::{
    Error,
    identity::Principal,
    store::{random_bytes, to_json},
};

const PREFIX: &str = "mcpc_";
/// It travels in URLs, which proxies limit.
const MAX_ID_BYTES: usize = 2048;
const MAX_NAME_CHARS: usize = 100;
const MAX_DOCUMENT_BYTES: usize = 16 << 10;
const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(5);

/// The part of RFC 7591's metadata that the registry acts on.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClientMetadata {
    pub client_name: Option<String>,
    pub redirect_uris: Vec<String>,
}

#[derive(Deserialize)]
struct Document {
    client_id: String,
    #[serde(flatten)]
    metadata: ClientMetadata,
    token_endpoint_auth_method: Option<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

pub(crate) struct Client {
    pub id: String,
    /// The client's own claim, cut short and with invisible characters written out.
    pub name: String,
    /// The host that serves its metadata document. Unlike the name, it cannot be made up.
    pub publisher: Option<String>,
    redirect_uris: Vec<String>,
}

impl Client {
    fn new(id: &str, metadata: ClientMetadata, publisher: Option<String>) -> Self {
        let name = metadata.client_name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let name = format!("{:.MAX_NAME_CHARS$}", name.unwrap_or("An unnamed client"));
        let name = revealed(&name).into_owned();
        Self { id: id.into(), name, publisher, redirect_uris: metadata.redirect_uris }
    }

    /// The URI that a request names, if it is the client's. A client that has only one may name none.
    pub fn redirect_uri(&self, named: Option<&str>) -> Result<RedirectUri, OAuthError> {
        let refuse =
            |problem| OAuthError::new("invalid_request", format!("the redirect URI {problem}"));
        let text = match (named, &self.redirect_uris[..]) {
            (Some(named), _) => named,
            (None, [only]) => only,
            (None, _) => return Err(refuse("is missing")),
        };
        let uri = RedirectUri::parse(text).map_err(refuse)?;
        match self.redirect_uris.iter().any(|registered| uri.matches(registered)) {
            true => Ok(uri),
            false => Err(refuse("is not one that this client registered")),
        }
    }
}

impl Authorizations {
    /// Returns the client's id.
    pub fn register(&self, metadata: &ClientMetadata) -> Result<String, OAuthError> {
        let refuse =
            |problem| OAuthError::new("invalid_redirect_uri", format!("a redirect URI {problem}"));
        if metadata.redirect_uris.is_empty() {
            return Err(refuse("is required"));
        }
        for uri in &metadata.redirect_uris {
            RedirectUri::parse(uri).map_err(refuse)?;
        }
        // No two registrations get the same id.
        let salt = hex::encode(random_bytes::<8>());
        let content =
            BASE64.encode(to_json(&(salt, &metadata.client_name, &metadata.redirect_uris)));
        let id = format!("{PREFIX}{content}.{}", self.checksum(&content));
        if id.len() > MAX_ID_BYTES {
            let problem =
                "the name and the redirect URIs together are over the limit of 1,400 bytes";
            return Err(OAuthError::new("invalid_client_metadata", problem));
        }
        Ok(id)
    }

    /// Only someone who is signed in can make the registry fetch a document.
    pub async fn client(&self, who: &Principal, id: &str) -> Result<Client, OAuthError> {
        let client = match id.parse::<HttpUrl>() {
            _ if id.len() > MAX_ID_BYTES => None,
            Ok(url) => return self.described_client(who, id, &url).await,
            Err(_) => self.registered_client(id),
        };
        client.ok_or_else(|| {
            let problem = "this client is not registered here; remove the server from the client and add it again";
            OAuthError::new("invalid_client", problem)
        })
    }

    fn registered_client(&self, id: &str) -> Option<Client> {
        let (content, checksum) = id.strip_prefix(PREFIX)?.split_once('.')?;
        let json = BASE64.decode(content).ok().filter(|_| checksum == self.checksum(content))?;
        let (_salt, client_name, redirect_uris): (String, _, _) =
            serde_json::from_slice(&json).ok()?;
        Some(Client::new(id, ClientMetadata { client_name, redirect_uris }, None))
    }

    /// Anyone may register anything, so a forger would gain nothing and no secret is needed. That
    /// lets ids outlast a rotation of the encryption key.
    fn checksum(&self, content: &str) -> String {
        let hash = Sha256::new().chain_update(&self.store.info.id).chain_update(content).finalize();
        BASE64.encode(&hash[..12])
    }

    async fn described_client(
        &self,
        who: &Principal,
        id: &str,
        url: &HttpUrl,
    ) -> Result<Client, OAuthError> {
        let refuse = |problem: &str| {
            OAuthError::new("invalid_client", format!("the client's metadata document {problem}"))
        };
        let parsed = url.expose_url();
        // The address guard lets loopback through only where the operator has allowed that network.
        let is_secure = parsed.scheme() == "https" || url.is_loopback();
        let is_plain = id
            == format!(
                "{}{}",
                url.origin(),
                &parsed[url::Position::BeforePath..url::Position::AfterQuery]
            );
        if !is_secure || !is_plain || parsed.path() == "/" {
            return Err(refuse(
                "must be at an HTTPS URL with a path, and no user, fragment or `..`",
            ));
        }
        let _share = self
            .document_fetches
            .take(who.id(), 1, "client lookups at once")
            .map_err(Error::Busy)?;
        let fetched =
            self.connector.fetch_document(url, MAX_DOCUMENT_BYTES, DOCUMENT_TIMEOUT).await;
        let body = fetched.map_err(|error| refuse(&format!("cannot be fetched: {error}")))?;
        let document: Document = serde_json::from_slice(&body)
            .map_err(|_| refuse("is not JSON with `client_id` and `redirect_uris`"))?;
        if document.client_id != id {
            return Err(refuse("has a `client_id` other than its own URL"));
        }
        let mut methods = document.token_endpoint_auth_methods_supported;
        methods.push(document.token_endpoint_auth_method.unwrap_or_else(|| "none".into()));
        if !methods.iter().any(|method| method == "none") {
            return Err(refuse(
                "asks for client authentication, and the registry offers only `none`",
            ));
        }
        Ok(Client::new(id, document.metadata, Some(url.host().into())))
    }
}
