//! The client that the official conformance suite runs: `cargo xtask conformance`.
//!
//! It signs in if it is asked to, and then uses everything that the server offers.

use std::{env, error::Error};

use futures_util::future::try_join_all;
use mcp_core::{
    ClientCredentials, HttpTransport, Json, Secret, Tool,
    connect::{Catalog, Connector, Question, Request, Session, SignIn},
};
use serde::Deserialize;
use serde_json::{Value, json};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// What the suite tells a client in `MCP_CONFORMANCE_CONTEXT`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    client_id: Option<String>,
    client_secret: Option<Secret>,
    #[serde(rename = "toolCalls")]
    tool_calls: Vec<ToolCall>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    arguments: Value,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let url = env::args().nth(1).ok_or("usage: conformance_client URL")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_else(|_| "{}".into());
    let context: Context = serde_json::from_str(&context)?;

    let mut transport = HttpTransport::new(url.parse()?);
    // The suite's authorization servers consent at once, so following redirects is a whole visit.
    let mut sign_in = SignIn::loopback(async |prompt| {
        let browser = reqwest::Client::builder().no_proxy().build().map_err(|it| it.to_string())?;
        browser.get(prompt.url.expose()).send().await.map(drop).map_err(|error| error.to_string())
    })
    .client_metadata_url("https://conformance-test.local/client-metadata.json".parse()?);
    match (context.client_id, context.client_secret) {
        (Some(id), Some(secret)) if scenario.starts_with("auth/client-credentials") => {
            transport = transport.client_credentials(ClientCredentials::new(id, secret));
        }
        (Some(id), secret) => sign_in = sign_in.client(id, secret),
        (None, _) => {}
    }

    let answer = |answer: Value| move |_| std::future::ready(Ok(Json::of(&answer)));
    let text = json!({"type": "text", "text": "Hello."});
    let session = Connector::shared()
        .session(transport)
        .sign_in(sign_in)
        .answer(Question::Elicitation, answer(json!({"action": "accept", "content": {}})))
        .answer(
            Question::Sampling,
            answer(json!({"role": "assistant", "model": "none", "content": text})),
        )
        .answer(Question::Roots, answer(json!({"roots": []})))
        .connect()
        .await?;
    let outcome = use_everything(&session, &context.tool_calls).await;
    session.close().await;
    outcome
}

async fn use_everything(session: &Session, given: &[ToolCall]) -> Result {
    let tools = session.list_tools().await?.tools;
    let calls = tools.iter().map(async |tool| -> Result {
        let arguments = match given.iter().find(|call| call.name == tool.name()) {
            Some(call) => call.arguments.clone(),
            None => make_up_arguments(tool, &tools)?,
        };
        session.call_tool(tool, Json::of(&arguments)).await?;
        Ok(())
    });
    try_join_all(calls).await?;

    for (capability, catalog, method, key) in [
        ("resources", Catalog::Resources, "resources/read", "uri"),
        ("prompts", Catalog::Prompts, "prompts/get", "name"),
    ] {
        if session.server().offers(capability) {
            for entry in session.list(catalog).await? {
                let name = Json::of(&entry.parse::<Value>()?[key]);
                session.request(Request::new(method).param(key, name)).await?;
            }
        }
    }
    Ok(())
}

/// Fills in the required arguments. A `schema` is the first tool's, which the suite wants echoed.
fn make_up_arguments(tool: &Tool, tools: &[Tool]) -> Result<Value> {
    let schema_of =
        |tool: &Tool| tool.definition().parse().map(|mut it: Value| it["inputSchema"].take());
    let schema = schema_of(tool)?;
    let mut arguments = json!({});
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        arguments[name] = match schema["properties"][name]["type"].as_str() {
            _ if name == "schema" => schema_of(&tools[0])?,
            Some("number" | "integer") => json!(7),
            Some("boolean") => json!(true),
            _ => json!("text"),
        };
    }
    Ok(arguments)
}
