//! Our gateway and its compiled peers, in front of one server.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Bench,
    mcp_client::McpClient,
    mcp_proxy::{self, McpProxy},
    measure::{Contender, OURS},
    nginx::{self, Nginx},
    process::Process,
    registry::Registry,
    upstream::Shape,
};

/// The first tool of the server called `echo`, in the merged list.
pub const MERGED_TOOL: &str = "echo_echo0";

pub struct Gateways {
    pub registry: Registry,
    /// A key in a group that has a rate.
    pub key: String,
    nginx: Option<Nginx>,
    mcp_proxy: Option<McpProxy>,
}

impl Gateways {
    pub fn start(bench: &Bench, upstream: &str) -> Result<Self> {
        let (registry, options) = (Registry::new(None)?, &bench.options);
        registry.add("echo", &[upstream])?;
        let nginx = options.nginx.as_deref().map(|it| Nginx::start(it, upstream));
        let mcp_proxy = options.mcp_proxy.as_deref().map(|it| McpProxy::start(it, upstream));
        Ok(Self {
            key: registry.member_key(Self::grants())?,
            registry,
            nginx: nginx.transpose()?,
            mcp_proxy: mcp_proxy.transpose()?,
        })
    }

    pub fn grants() -> Value {
        json!([{"server": "echo", "tools": ["echo0", "echo1"]}])
    }

    pub fn ours(
        &self,
        name: &'static str,
        key: &str,
        connections: usize,
        shape: Shape,
    ) -> Result<Contender<'static>> {
        let client = McpClient::new(&format!("{}/mcp", self.registry.url), key, connections)?;
        Ok(calling(name, &self.registry.process, client, MERGED_TOOL, shape))
    }

    /// Ours comes first.
    pub fn all(&self, connections: usize, shape: Shape) -> Result<Vec<Contender<'static>>> {
        let mut all = vec![self.ours(OURS, &self.key, connections, shape)?];
        if let Some(Nginx { address, process, .. }) = &self.nginx {
            let url = format!("http://{address}/stateless/20/mcp");
            let client = McpClient::new(&url, &self.key, connections)?;
            all.push(calling(nginx::NAME, process, client, "echo0", shape));
        }
        if let Some(McpProxy { url, process, .. }) = &self.mcp_proxy {
            let client = McpClient::new(url, mcp_proxy::KEY, connections)?;
            all.push(calling(mcp_proxy::NAME, process, client, MERGED_TOOL, shape));
        }
        Ok(all)
    }
}

pub fn calling(
    name: &'static str,
    process: &Process,
    client: McpClient,
    tool: &'static str,
    shape: Shape,
) -> Contender<'static> {
    Contender::new(name, process.meter(), move |length| client.call(tool, shape, length))
}
