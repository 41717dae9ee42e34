//! The benchmark's agent run, written with this project.

#[path = "../orders.rs"]
mod orders;

use anyhow::{Context, Result};
use mcp_capability::{Agent, Mcp, RunContext, StdioTransport};

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let server = arguments.next().context("give a URL or a command")?;
    let mcp = if server.starts_with("http") {
        Mcp::url(server)
            .authorization_token_with(|run: &RunContext<String>| Some(run.deps.to_string()))
    } else {
        Mcp::local(StdioTransport::new(server).args(arguments))
    };
    // The peers pass a result on whole, however large.
    let mcp = mcp.max_result_bytes(usize::MAX);
    let agent = Agent::builder("openai-chat:gpt-4o").capability(mcp).build()?;
    orders::obey(async |token, prompt| Ok(agent.run(prompt, token).await?.output)).await
}
