//! An agent that reaches its servers through a real registry.

use mcp_capability::{Agent, Api, ConfigError, Error, HttpProvider, Mcp, RunContext};
use mcp_registry_client::{Client, NewMcpServer};
use mcp_testkit::{FakeServer, FakeTool, Reply, ScriptedModel, Turn};

use crate::registry::Registry;

#[tokio::test]
async fn each_users_token_reaches_the_server_and_a_merged_name_cannot_dodge_approval() {
    let refund = FakeTool::from_fn("refund", |call| Reply::text(&call.token().unwrap()[..3]));
    let tickets =
        FakeServer::new().require_token("ada-t0ken").require_token("bob-t0ken").tool(refund);
    let registry = Registry::start();
    let client = Client::new(&registry.url, Registry::KEY).unwrap();
    let new = NewMcpServer::http("tickets", tickets.url()).user_headers(["Authorization"]);
    client.mcp_servers().create(new).await.unwrap();

    let call_first = Turn::from_fn(|request| Turn::call(&request.tool_names()[0], "{}"));
    let model = ScriptedModel::new([call_first, Turn::echo_tool_results()]);
    let agent = |mcp: Mcp<&'static str>| {
        let provider = HttpProvider::new(Api::OpenAi, "scripted").base_url(model.base_url());
        let token = |ctx: &RunContext<&str>| Some(format!("{}-t0ken", ctx.deps));
        Agent::builder(provider).capability(mcp.authorization_token_with(token)).build().unwrap()
    };
    for entry in [client.gateway_for("tickets").unwrap(), client.gateway()] {
        let agent = agent(entry.into());
        for user in ["ada", "bob"] {
            assert_eq!(agent.run("go", user).await.unwrap().output, user);
        }
    }

    let guarded = agent(Mcp::from(client.gateway()).require_approval(["refund"]));
    let failure = guarded.run("go", "ada").owner("ada").await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::UnknownApprovalTool { .. })));
    assert_eq!(tickets.calls().len(), 4);
}
