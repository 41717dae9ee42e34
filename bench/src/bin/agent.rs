//! The benchmark's agent run, written with this project.

#[path = "../orders.rs"]
mod orders;

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use mcp_capability::{Agent, Error, Event, Mcp, RunContext, RunError, StdioTransport};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let variant = std::env::var("BENCH_VARIANT").unwrap_or_default();
    let mut arguments = std::env::args().skip(1);
    let server = arguments.next().context("give a URL or a command")?;
    let mcp = if server.starts_with("http") {
        Mcp::url(server)
            .authorization_token_with(|run: &RunContext<String>| Some(run.deps.to_string()))
    } else {
        Mcp::local(StdioTransport::new(server).args(arguments))
    };
    let mcp = match &*variant {
        // As the peers do, however large a result is.
        "whole results" => mcp.max_result_bytes(usize::MAX),
        "pausing" => mcp.require_approval(["echo0"]),
        _ => mcp,
    };
    let agent = Agent::builder("openai-chat:gpt-4o").capability(mcp);
    let agent = agent.owner_with(|_| "bench".into()).build()?;
    orders::obey(async |token, prompt| match &*variant {
        "streaming" => stream(&agent, prompt, token).await,
        "pausing" => pause_and_resume(&agent, prompt, token).await,
        _ => Ok(agent.run(prompt, token).await?.output),
    })
    .await
}

async fn stream(agent: &Agent<String>, prompt: String, token: String) -> Result<String> {
    let (mut events, mut answer) = (agent.run(prompt, token).stream(), String::new());
    while let Some(event) = events.try_next().await? {
        if let Event::Text(text) = event {
            answer += &text;
        }
    }
    Ok(answer)
}

/// The state goes through its stored form.
async fn pause_and_resume(agent: &Agent<String>, prompt: String, token: String) -> Result<String> {
    let Err(RunError { error: Error::Paused(state), .. }) = agent.run(prompt, token.clone()).await
    else {
        bail!("the run did not pause");
    };
    let id = state.pending().next().context("no call waits")?.id.clone();
    let state = serde_json::from_str(&serde_json::to_string(&state)?)?;
    Ok(agent.resume(state, token).approve(id).await?.output)
}
