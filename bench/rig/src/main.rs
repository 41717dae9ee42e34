//! The benchmark's agent run, written with rig, with one pooled HTTP client for all runs.

#[path = "../../src/orders.rs"]
mod orders;

use anyhow::{Context, Result};
use rig_agent::AgentBuilder;
use rig_core::{providers::openai::OpenAI, tool::DynamicTool};
use rmcp::{
    ServiceExt,
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).context("give a URL")?;
    let http = reqwest::Client::new();
    let model = OpenAI::from_env()?.chat("gpt-4o");
    orders::obey(async |token, prompt| {
        let config = StreamableHttpClientTransportConfig::with_uri(&*url).auth_header(token);
        let session =
            ().serve(StreamableHttpClientTransport::with_client(http.clone(), config)).await?;
        let tools = rig_rmcp::tools_from_server(session.list_all_tools().await?, session.peer());
        let tools = tools.into_iter().map(DynamicTool::try_from).collect::<Result<_, _>>()?;
        let agent = AgentBuilder::new(model.clone()).dynamic_tools(tools).build();
        let answer = agent.prompt(prompt).max_turns(50).tool_concurrency(5).run().await?;
        session.cancel().await?;
        Ok(answer.output())
    })
    .await
}
