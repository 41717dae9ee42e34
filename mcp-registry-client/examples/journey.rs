//! From an empty registry to an agent's tool call, with no network and no API key.
//!
//! Run it with `cargo run -p mcp-registry-client --example journey`.

use mcp_capability::{Agent, Api, BoxError, HttpProvider, Mcp};
use mcp_registry_client::{CallQuery, Client, NewMcpServer};
use mcp_registry_server::{Config, Listening, Registry};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, json};

const OPERATOR_KEY: &str = "an-operator-key-of-32-or-more-characters";

/// Takes the journey, and fails if any step does.
#[tokio::main]
pub async fn main() -> Result<(), BoxError> {
    // Stand-ins for your MCP server and your model provider, both on loopback.
    let sums = FakeServer::new().require_token("upstream-token").tool(FakeTool::add("add"));
    let model = ScriptedModel::new([
        Turn::call("add", json!({"a": 7, "b": 5})),
        Turn::from_fn(|request| Turn::text(format!("It is {}.", request.tool_results()[0]))),
    ]);

    // 1. Start a registry. `mcp-registry-server` does the same.
    let directory = tempfile::tempdir()?;
    let registry = Registry::open(Config::new(directory.path()).operator_key(OPERATOR_KEY)).await?;
    let listening = Listening::start(registry, "127.0.0.1:0").await?;
    println!("The registry is at {}.", listening.url());

    // 2. Register the server with its credentials.
    let client = Client::new(listening.url(), OPERATOR_KEY)?;
    let servers = client.mcp_servers();
    let new =
        NewMcpServer::http("sums", sums.url()).header("Authorization", "Bearer upstream-token");
    let id = servers.create(new).await?.id;

    // 3. Discover its tools.
    let connection = servers.connect(&id).await?;
    assert!(connection.connected, "{:?}", connection.error);
    for tool in &connection.available_tools {
        println!("It found the tool `{}`.", tool.name);
    }

    // 4. Give the agent the gateway. It gets the registry's key, and never the server's token.
    let capability = Mcp::from(client.gateway_for("sums")?);
    let provider = HttpProvider::new(Api::OpenAiChat, "scripted").base_url(model.base_url());
    let agent = Agent::builder(provider.api_key("unused")).capability(capability).build()?;

    let answer = agent.run("What is 7 plus 5?", ()).await?;
    println!("The agent says: {}", answer.output);
    assert_eq!(answer.output, "It is 12.");

    // 5. Find the call in the log.
    let call = &client.calls(CallQuery::default()).await?.calls[0];
    println!("The log has a call of `{}` that ended as `{}`.", call.tool, call.outcome);

    listening.stop().await;
    Ok(())
}
