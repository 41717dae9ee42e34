//! Our own server and its command line, with their default settings.

use std::{cell::OnceCell, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method, RequestBuilder};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    load,
    process::{Process, free_port, isolated, sibling},
};

pub const OPERATOR_KEY: &str = "the-benchmark-operator-key-of-32-or-more";
/// What the gateways send upstream, and what ours looks for in every reply.
pub const UPSTREAM_SECRET: &str = "sk-live-7Qw2Zr9LbT4mXc8VnK3pYd6Hs1Fg5Ja0";
const ENCRYPTION_KEY: &str = "dGhlIGJlbmNobWFyaydzIHRocm93YXdheSBrZXkuLi4=";
pub const PAGE_SIZE: usize = 25;

pub struct Registry {
    pub process: Process,
    pub url: String,
    /// The id of the default project.
    project: OnceCell<String>,
    home: Option<TempDir>,
}

impl Registry {
    /// A new one, on SQLite unless there is a database URL.
    pub fn new(database: Option<&str>) -> Result<Self> {
        let home = TempDir::new()?;
        let mut registry = Self::start(home.path(), database)?;
        registry.home = Some(home);
        Ok(registry)
    }

    pub fn start(home: &Path, database: Option<&str>) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = isolated(sibling("mcp-registry-server")?, home);
        command.args(["--listen", &address, "--data-dir"]).arg(home.join("data"));
        command.env("MCP_REGISTRY_OPERATOR_KEY", OPERATOR_KEY);
        command.stderr(std::fs::File::create(home.join("log"))?);
        if let Some(url) = database {
            command.env("MCP_REGISTRY_DATABASE_URL", url);
            command.env("MCP_REGISTRY_ENCRYPTION_KEY", ENCRYPTION_KEY);
        }
        let (mut process, url) = (Process::start(&mut command)?, format!("http://{address}"));
        let ready = process
            .read_line()
            .and_then(|_| process.wait_until(|| load::answers(&format!("{url}/readyz"))));
        ready.with_context(|| std::fs::read_to_string(home.join("log")).unwrap_or_default())?;
        Ok(Self { process, url, project: OnceCell::new(), home: None })
    }

    pub fn request(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        client.request(method, format!("{}/v2/{path}", self.url)).bearer_auth(OPERATOR_KEY)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(load::fetch(|client| self.request(client, Method::GET, path))?["data"].take())
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        Ok(load::fetch(|client| self.request(client, Method::POST, path).json(body))?["data"]
            .take())
    }

    /// Registers a server and discovers its tools. It is a URL, or a command and its arguments.
    /// The result is its id.
    pub fn add(&self, name: &str, server: &[&str]) -> Result<String> {
        let headers = json!({"Authorization": format!("Bearer {UPSTREAM_SECRET}")});
        let server = match server {
            [url] => json!({"name": name, "transport": "HTTP", "url": url, "headers": headers}),
            _ => {
                json!({"name": name, "transport": "STDIO", "command": server[0], "args": server[1..]})
            }
        };
        let id = text(&self.post("mcp-servers", &server)?["id"])?;
        let verdict = self.post(&format!("mcp-servers/{id}/connect"), &json!({}))?;
        ensure!(verdict["connected"] == true, "cannot connect to {name}: {verdict}");
        Ok(id)
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        let path = format!("mcp-servers/{id}");
        load::fetch(|client| self.request(client, Method::DELETE, &path)).map(drop)
    }

    /// A key of the least role, limited by `grants` unless that is null.
    pub fn caller_key(&self, grants: Value) -> Result<String> {
        self.issue(&json!({"name": "bench", "role": "caller", "servers": grants}))
    }

    /// A key that gets `grants` from a group. Both have a rate, which is too high to refuse a call.
    pub fn member_key(&self, grants: Value) -> Result<String> {
        let rate = "100000000/min";
        self.post("groups", &json!({"name": "bench", "servers": grants, "rate": rate}))?;
        self.issue(&json!({"name": "member", "groups": ["bench"], "rate": rate}))
    }

    fn project(&self) -> Result<&str> {
        if let Some(id) = self.project.get() {
            return Ok(id);
        }
        let id = text(&self.get("projects")?["projects"][0]["id"])?;
        Ok(self.project.get_or_init(|| id))
    }

    pub fn issue(&self, key: &Value) -> Result<String> {
        let project = self.project()?;
        text(&self.post(&format!("projects/{project}/api-keys"), key)?["value"])
    }

    /// The cookie of a browser that is signed in with this key.
    pub fn sign_in(&self, key: &str) -> Result<String> {
        let request = load::client()?.post(format!("{}/sign-in", self.url));
        let request = request.header("sec-fetch-site", "same-origin").form(&[("key", key)]);
        let response = load::block_on(async { request.send().await })?;
        let cookie = response.headers().get("set-cookie").context("cannot sign in")?.to_str()?;
        Ok(cookie.split(';').next().unwrap_or_default().into())
    }

    /// Asks for a page of the default project's console again and again.
    pub fn browse(
        &self,
        cookie: &str,
        path: &str,
        expected: &str,
        length: Duration,
    ) -> Result<Vec<Duration>> {
        let url = format!("{}/p/{}{path}", self.url, self.project()?);
        load::run(1, length, async |client, _, _| {
            let request = client.get(&url).header("cookie", cookie);
            let page = load::send(request).await?.text().await?;
            ensure!(page.contains(expected), "{path} does not show {expected}");
            Ok(())
        })
    }

    /// Asks for one full page again and again.
    pub fn list(&self, page: usize, connections: usize, length: Duration) -> Result<Vec<Duration>> {
        #[derive(Deserialize)]
        struct Reply {
            data: Page,
        }
        #[derive(Deserialize)]
        struct Page {
            #[serde(rename = "mcpServers")]
            rows: Vec<IgnoredAny>,
        }
        let path = format!("mcp-servers?page={page}");
        load::run(connections, length, async |client, _, _| {
            let response = load::send(self.request(client, Method::GET, &path)).await?;
            let rows = response.json::<Reply>().await?.data.rows.len();
            ensure!(rows == PAGE_SIZE, "the page has {rows} rows");
            Ok(())
        })
    }

    /// `mcp-registry`, signed in.
    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = isolated(sibling("mcp-registry")?, &std::env::temp_dir());
        command.env("MCP_REGISTRY_URL", &self.url).env("MCP_REGISTRY_API_KEY", OPERATOR_KEY);
        command.args(arguments);
        Ok(command)
    }
}

pub fn text(value: &Value) -> Result<String> {
    Ok(value.as_str().with_context(|| format!("{value} is not text"))?.into())
}
