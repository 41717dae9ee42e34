//! A fake authorization server: how a test declares, changes and questions it.

mod endpoints;
mod token;

use std::{collections::HashMap, fmt, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::{Gate, HttpRequest, listener::Listener, runtime::wait};

/// How a client proves its secret to a token endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    /// In a Basic header, with id and secret form-encoded first.
    Basic,
    /// In the form fields `client_id` and `client_secret`.
    Form,
    /// In one of those ways, but never both at once.
    #[default]
    Either,
}

/// A fake OAuth authorization server on loopback.
///
/// It has RFC 8414 metadata, dynamic registration, and the grants for client credentials,
/// authorization codes with PKCE, and refresh tokens. Its authorization endpoint signs the user
/// in at once and redirects, so any HTTP client can play the browser.
///
/// Tokens are `access-token-1`, `access-token-2` and so on, and are valid until revoked.
///
/// ```
/// use mcp_testkit::{ClientAuth, FakeOAuth, FakeServer, FakeTool};
///
/// let oauth = FakeOAuth::new().client("app", "p:a+s%s").accepts(ClientAuth::Form).expires_in("60");
/// let server = FakeServer::new().require_oauth(&oauth).tool(FakeTool::add("add"));
/// assert!(oauth.issued().is_empty());
/// ```
#[derive(Clone)]
pub struct FakeOAuth {
    listener: Arc<Listener>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    azure_tenant: Option<String>,
    issuer_path: String,
    openid_only: bool,
    accepts: ClientAuth,
    advertises: Option<ClientAuth>,
    expires_in: Value,
    scopes: Vec<String>,
    no_registration: bool,
    no_refresh: bool,
    client_documents: bool,
    denies_sign_in: bool,
    metadata: serde_json::Map<String, Value>,
    gate: Option<Gate>,
    failure: Option<(u16, String)>,

    clients: HashMap<String, Client>,
    codes: HashMap<String, Code>,
    access_tokens: HashMap<String, Grant>,
    refresh_tokens: HashMap<String, Grant>,
    sign_ins: usize,
    issued: Vec<String>,
    requests: Vec<HttpRequest>,
}

#[derive(Clone, Default)]
struct Client {
    secret: Option<String>,
    /// Empty for a client that the test declared, which may use any.
    redirect_uris: Vec<String>,
}

struct Code {
    grant: Grant,
    challenge: String,
    redirect_uri: String,
}

/// What a token allows.
#[derive(Clone)]
pub(crate) struct Grant {
    client: String,
    pub scope: Option<String>,
    pub resource: Option<String>,
}

impl Default for FakeOAuth {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for FakeOAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FakeOAuth").field(&self.issuer()).finish()
    }
}

/// Declaring a server.
impl FakeOAuth {
    /// Starts a server that knows no clients yet.
    pub fn new() -> Self {
        let shared = Arc::<Shared>::default();
        let serving = shared.clone();
        let listener =
            Listener::start(0, move |request| endpoints::serve(serving.clone(), request));
        Self { listener: Arc::new(listener.expect("loopback has a free port")), shared }
            .expires_in(3600)
    }

    /// Starts the Azure AD v2 token endpoint of one tenant, whose authority is [`Self::origin`].
    /// It refuses a `resource`, wants a scope ending in `/.default`, and gives `AADSTS` codes.
    pub fn azure(tenant: &str) -> Self {
        Self::new()
            .issuer_path(format!("/{tenant}/v2.0"))
            .openid_discovery()
            .without_registration()
            .with(|state| state.azure_tenant = Some(tenant.to_owned()))
    }

    /// Adds a client with a secret, or replaces its secret.
    pub fn client(self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        let client = Client { secret: Some(secret.into()), ..Client::default() };
        self.with(|state| drop(state.clients.insert(id.into(), client)))
    }

    /// Adds a client that has no secret.
    pub fn public_client(self, id: impl Into<String>) -> Self {
        self.with(|state| drop(state.clients.insert(id.into(), Client::default())))
    }

    /// Sets how it accepts a secret.
    pub fn accepts(self, method: ClientAuth) -> Self {
        self.with(|state| state.accepts = method)
    }

    /// Makes its metadata claim this method, whatever it accepts.
    pub fn advertises(self, method: ClientAuth) -> Self {
        self.with(|state| state.advertises = Some(method))
    }

    /// Sets the `expires_in` that it reports: a number, a string, or null to leave it out.
    pub fn expires_in(self, lifetime: impl Into<Value>) -> Self {
        self.with(|state| state.expires_in = lifetime.into())
    }

    /// Advertises these scopes, and refuses others.
    pub fn scopes(self, scopes: &[&str]) -> Self {
        self.with(|state| state.scopes = scopes.iter().map(ToString::to_string).collect())
    }

    /// Gives its issuer a path, such as `/realms/team`.
    pub fn issuer_path(self, path: impl Into<String>) -> Self {
        self.with(|state| state.issuer_path = path.into())
    }

    /// Serves its metadata only at `ISSUER/.well-known/openid-configuration`.
    pub fn openid_discovery(self) -> Self {
        self.with(|state| state.openid_only = true)
    }

    /// Sets any member of its metadata, or leaves it out if the value is null.
    pub fn metadata(self, key: &str, value: impl Into<Value>) -> Self {
        self.with(|state| drop(state.metadata.insert(key.to_owned(), value.into())))
    }

    /// Offers no dynamic registration.
    pub fn without_registration(self) -> Self {
        self.with(|state| state.no_registration = true)
    }

    /// Issues no refresh tokens. By default each sign-in gets one, which works once.
    pub fn without_refresh(self) -> Self {
        self.with(|state| state.no_refresh = true)
    }

    /// Takes any `https` URL as the id of a public client, without fetching its document.
    pub fn client_metadata_documents(self) -> Self {
        self.with(|state| state.client_documents = true)
    }

    /// Makes the user refuse every sign-in.
    pub fn denies_sign_in(self) -> Self {
        self.with(|state| state.denies_sign_in = true)
    }

    /// Holds token requests while the gate is closed.
    pub fn held_by(self, gate: &Gate) -> Self {
        self.with(|state| state.gate = Some(gate.clone()))
    }

    fn with(self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut self.shared.state.lock());
        self
    }
}

/// Reaching, changing and questioning a server.
impl FakeOAuth {
    /// `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> String {
        self.listener.origin()
    }

    /// Its issuer identifier.
    pub fn issuer(&self) -> String {
        self.origin() + &self.shared.state.lock().issuer_path
    }

    /// Its token endpoint.
    pub fn token_url(&self) -> String {
        self.origin() + &self.shared.state.lock().token_path()
    }

    /// Makes one access token invalid.
    pub fn revoke(&self, token: &str) {
        self.shared.state.lock().access_tokens.remove(token);
    }

    /// Makes every access token so far invalid, as if they had expired.
    pub fn revoke_access_tokens(&self) {
        self.shared.state.lock().access_tokens.clear();
    }

    /// Makes every refresh token so far invalid.
    pub fn revoke_refresh_tokens(&self) {
        self.shared.state.lock().refresh_tokens.clear();
    }

    /// Answers token requests with this status and exact body, until [`Self::mend`].
    pub fn answer_with(&self, status: u16, body: impl ToString) {
        self.shared.state.lock().failure = Some((status, body.to_string()));
    }

    /// Answers token requests as usual again.
    pub fn mend(&self) {
        self.shared.state.lock().failure = None;
    }

    /// The access tokens that it issued, in order.
    pub fn issued(&self) -> Vec<String> {
        self.shared.state.lock().issued.clone()
    }

    /// Every request, in order.
    pub fn http_requests(&self) -> Vec<HttpRequest> {
        self.shared.state.lock().requests.clone()
    }

    /// The requests to its token endpoint.
    pub fn token_requests(&self) -> Vec<HttpRequest> {
        self.http_requests()
            .into_iter()
            .filter(|request| request.path.ends_with("/token"))
            .collect()
    }

    /// Waits until this many token requests have come. Panics after a minute.
    pub async fn wait_for_token_requests(&self, count: usize) -> Vec<HttpRequest> {
        let enough = || Some(self.token_requests()).filter(|requests| requests.len() >= count);
        wait(&self.shared.changed, "token requests", enough).await
    }

    pub(crate) fn grant(&self, token: &str) -> Option<Grant> {
        self.shared.state.lock().access_tokens.get(token).cloned()
    }

    pub(crate) fn metadata_document(&self) -> Value {
        self.shared.state.lock().metadata_document(&self.origin())
    }
}
