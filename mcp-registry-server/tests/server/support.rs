//! A registry of a test's own, on either database, and a plain HTTP client for it.

use std::{ops::Deref, path::Path, time::Duration};

use http::{HeaderMap, Method};
use mcp_registry_server::{Config, EncryptionKey, Listening, Registry};
use mcp_testkit::FakeServer;
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tempfile::TempDir;

pub const OPERATOR_KEY: &str = "an-operator-key-for-tests-0123456789";
pub const SERVERS: &str = "/v2/mcp-servers";
const POSTGRES_VARIABLE: &str = "MCP_REGISTRY_TEST_POSTGRES_URL";

/// Runs each named `async fn(Storage)` as two tests, one on each database.
macro_rules! on_both_databases {
    ($(#[$attribute:meta])* $test:ident $(, $($rest:tt)*)?) => {
        mod $test {
            #[tokio::test]
            $(#[$attribute])*
            async fn sqlite() {
                super::$test($crate::support::Storage::sqlite()).await;
            }

            #[tokio::test]
            $(#[$attribute])*
            async fn postgres() {
                if let Some(storage) = $crate::support::Storage::postgres().await {
                    super::$test(storage).await;
                }
            }
        }
        $(on_both_databases!($($rest)*);)?
    };
    () => {};
}

/// An empty database, which is removed afterwards.
pub struct Storage {
    directory: TempDir,
    /// Opens it, with [`OPERATOR_KEY`]. Change it before starting a registry.
    pub config: Config,
    postgres_schema: Option<(String, String)>,
}

impl Storage {
    pub fn sqlite() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let config = Config::new(directory.path().join("data")).operator_key(OPERATOR_KEY);
        Self { directory, config, postgres_schema: None }
    }

    /// A schema of its own on the server that the environment names, if it names one.
    pub async fn postgres() -> Option<Self> {
        let Ok(admin) = std::env::var(POSTGRES_VARIABLE) else {
            // Unlike `eprintln!`, this is not captured by the test harness.
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let notice = format!("skipped {test}: {POSTGRES_VARIABLE} is not set\n");
            std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
            return None;
        };
        let schema = format!("test_{}", uuid::Uuid::new_v4().simple());
        execute(&admin, &format!("CREATE SCHEMA {schema}")).await.unwrap();
        let mut url = reqwest::Url::parse(&admin).unwrap();
        url.query_pairs_mut().append_pair("options", &format!("-csearch_path={schema}"));
        let mut storage = Self::sqlite();
        storage.config = storage.config.clone().postgres(url.as_str(), EncryptionKey::generate());
        storage.postgres_schema = Some((admin, schema));
        Some(storage)
    }

    /// A directory for the test's other files. The data directory is `data` in it.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Starts a registry on a free port. Start two for replicas.
    pub async fn start(&self) -> TestRegistry {
        let registry = Registry::open(self.config.clone()).await.unwrap();
        let listening = Listening::start(registry, "127.0.0.1:0").await.unwrap();
        TestRegistry { operator: Api::new(&listening.url(), OPERATOR_KEY), listening }
    }

    /// Runs SQL behind the registry's back.
    pub async fn execute(&self, sql: &str) {
        let file = format!("sqlite:{}", self.config.data_dir.join("registry.db").display());
        let url = self.config.database_url.as_ref().map_or(&*file, |url| url.expose());
        execute(url, sql).await.unwrap();
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let Some((admin, schema)) = self.postgres_schema.take() else { return };
        let sql = format!("SET lock_timeout = '2s'; DROP SCHEMA {schema} CASCADE");
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let clean_up = move || runtime().unwrap().block_on(execute(&admin, &sql));
        // A schema that is left behind must not hide the test's own verdict.
        let _ = std::thread::spawn(clean_up).join();
    }
}

async fn execute(url: &str, sql: &str) -> sqlx::Result<()> {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await?;
    connection.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await?;
    connection.close().await
}

/// A registry that is serving. It derefs to a client with the operator's key.
pub struct TestRegistry {
    pub listening: Listening,
    operator: Api,
}

impl Deref for TestRegistry {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.operator
    }
}

/// A client with one key.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub key: String,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Api {
    pub fn new(url: &str, key: &str) -> Self {
        // Loading the system's certificates is slow, and no test needs them.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url: url.into(), key: key.into(), http }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    /// A request with no key.
    pub fn anonymous(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.key)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// Registers a server. The result is its path, `/v2/mcp-servers/{id}`.
    pub async fn create(&self, server: Value) -> String {
        format!("{SERVERS}/{}", self.post(SERVERS, server).await.data()["id"].as_str().unwrap())
    }

    /// The verdict on the server at this path.
    pub async fn connect(&self, path: &str) -> Value {
        Reply::to(self.request(Method::POST, &format!("{path}/connect"))).await.data()
    }

    /// The path of the default project's keys.
    pub async fn keys_path(&self) -> String {
        let projects = self.get("/v2/projects").await.data()["projects"].take();
        let default = projects.as_array().unwrap().iter().find(|p| p["isDefault"] == true).unwrap();
        format!("/v2/projects/{}/api-keys", default["id"].as_str().unwrap())
    }

    /// Issues a key in the default project: a client that has it, and the key's path.
    pub async fn issue(&self, key: Value) -> (Self, String) {
        let keys = self.keys_path().await;
        let key = self.post(&keys, key).await.data();
        (self.with_key(key["value"].as_str().unwrap()), format!("{keys}/{}", key["id"]))
    }

    /// A client with a new key of this role.
    pub async fn as_role(&self, role: &str) -> Self {
        self.issue(json!({"name": role, "role": role})).await.0
    }
}

impl Reply {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, text: response.text().await.unwrap() }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// The result, after checking that this is a success.
    #[track_caller]
    pub fn data(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        assert_eq!(self.json()["success"], true);
        self.json()["data"].take()
    }

    /// The message, after checking that this is an enveloped error of this status.
    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text);
        let body = self.json();
        assert_eq!(body["success"], false);
        assert_eq!(body["requestId"], self.headers["x-request-id"].to_str().unwrap());
        body["error"].as_str().unwrap().to_owned()
    }
}

/// The input for a server at a URL, with the keys of `more` added.
pub fn http_server(name: &str, url: &str, more: Value) -> Value {
    with(json!({"name": name, "transport": "HTTP", "url": url}), more)
}

/// The input for a server that is launched.
pub fn stdio_server(name: &str, server: &FakeServer) -> Value {
    let child = server.stdio();
    let env: serde_json::Map<_, _> = child.env.into_iter().map(|(k, v)| (k, v.into())).collect();
    json!({"name": name, "transport": "STDIO", "command": child.command, "args": child.args, "env": env})
}

/// `object` with the keys of `more` set.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// Asks until the answer is yes, for what another process or replica does in its own time.
pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let limit = Duration::from_secs(60);
    tokio::time::timeout(limit, wait).await.unwrap_or_else(|_| panic!("never true: {what}"));
}
