//! rmcp's client, on each way into a fake server.

use std::process::Stdio;

use mcp_testkit::{Era, FakeServer, Value};
use rmcp::{
    ClientHandler, ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::{CallToolRequestParams, ProtocolVersion},
    service::RunningService,
    transport::StreamableHttpClientTransport,
};
use tokio::process::{Child, Command};

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Pipe,
    Http,
    Stdio,
}

pub fn every_way() -> impl Iterator<Item = (Way, Era)> {
    [Way::Pipe, Way::Http, Way::Stdio]
        .into_iter()
        .flat_map(|way| [(way, Era::Legacy), (way, Era::Modern)])
}

pub fn launch(server: &FakeServer) -> Child {
    let stdio = server.stdio();
    let mut command = Command::new(stdio.command);
    command.args(stdio.args).env_clear().envs(stdio.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub async fn connect<H: ClientHandler>(
    server: &FakeServer,
    way: Way,
    handler: H,
) -> RunningService<RoleClient, H> {
    let mode = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    match way {
        Way::Pipe => handler.serve_with_lifecycle(server.pipe(), mode).await,
        Way::Http => {
            handler
                .serve_with_lifecycle(StreamableHttpClientTransport::from_uri(server.url()), mode)
                .await
        }
        Way::Stdio => {
            let child = launch(server);
            handler.serve_with_lifecycle((child.stdout.unwrap(), child.stdin.unwrap()), mode).await
        }
    }
    .unwrap()
}

pub async fn call<H: ClientHandler>(
    client: &RunningService<RoleClient, H>,
    tool: &str,
    arguments: Value,
) -> String {
    let params = CallToolRequestParams::new(tool.to_owned())
        .with_arguments(arguments.as_object().unwrap().clone());
    client.call_tool(params).await.unwrap().content[0].as_text().unwrap().text.clone()
}
