//! Gives the capability to a rig agent. Rig runs the loop, and the capability supplies the tools,
//! with its credentials, hooks and limits.
//!
//! ```sh
//! export OPENAI_API_KEY=... MCP_TOKEN=...
//! cargo run --manifest-path mcp-capability/examples/rig/Cargo.toml -- https://mcp.example.com/mcp 'What is new?'
//! ```

use std::{env, sync::Arc};

use mcp_capability::{
    Api, BoxError, Decision, LocalTools, Mcp, Resolved, RunContext, ToolCall, ToolDefinition,
};
use rig_agent::AgentBuilder;
use rig_core::{
    providers::openai::OpenAI,
    tool::{DynamicTool, ToolExecutionError, ToolOutput},
};

struct User {
    token: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let mut arguments = env::args().skip(1);
    let (url, prompt) = arguments.next().zip(arguments.next()).ok_or("give a URL and a prompt")?;

    // Build this once, and share it among all users.
    let capability = Mcp::url(url)
        .authorization_token_with(|ctx: &RunContext<User>| ctx.deps.token.clone())
        .on_tool_call(|_ctx, call| async move {
            Ok(match call.is_read_only() {
                true => Decision::Approve,
                false => Decision::Refuse("This agent may only read.".into()),
            })
        });

    // Resolve it for each run. That opens a session with the user's own token.
    let context = RunContext::new(User { token: env::var("MCP_TOKEN").ok() });
    let Resolved::Local(tools) = capability.resolve(&context, Api::OpenAiChat.abilities()).await?
    else {
        return Err("the server has no tools to offer".into());
    };
    let tools = Arc::new(tools);
    let rig_tools = tools.definitions().iter().map(|definition| rig_tool(&tools, definition));
    let agent = AgentBuilder::new(OpenAI::from_env()?.chat("gpt-6.1-sol"))
        .preamble(tools.instructions().unwrap_or("Be helpful."))
        .dynamic_tools(rig_tools.collect::<Result<_, _>>()?)
        .build();

    let answer = agent.prompt(prompt).max_turns(10).run().await;
    tools.close().await;
    println!("{}", answer?.output());
    Ok(())
}

fn rig_tool(tools: &Arc<LocalTools>, definition: &ToolDefinition) -> Result<DynamicTool, BoxError> {
    let (tools, name) = (tools.clone(), definition.name().to_owned());
    Ok(DynamicTool::new(
        name.clone().try_into()?,
        definition.description().unwrap_or_default(),
        definition.parameters().parse()?,
        move |arguments: serde_json::Value| {
            let (tools, call) = (tools.clone(), ToolCall::new("", &name, arguments.to_string()));
            Box::pin(async move {
                match tools.call(&call).await.map_err(ToolExecutionError::from_error)? {
                    result if result.is_error => Err(ToolExecutionError::other(result.text)),
                    result => Ok(ToolOutput::text(result.text)),
                }
            })
        },
    ))
}
