use std::io::{Read, stdin};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use mcp_core::{Content, Headers, Json, ToolResult};
use mcp_registry_client::ToolCall;

use crate::{
    context::{Context, find_server},
    fields::read_headers,
    output,
};

/// More than a registry takes unless it is told otherwise.
const MAX_INPUT_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub struct Call {
    /// The server's name or id
    server: String,
    /// The server's own name for the tool
    tool: String,
    /// The arguments, as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    user_headers: UserHeaders,
}

#[derive(Args)]
pub struct UserHeaders {
    /// Your own value for one of the server's user headers. Repeatable
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The same, with the value in this environment variable. Repeatable
    #[arg(long, value_name = "NAME=VARIABLE")]
    header_env: Vec<String>,
}

impl UserHeaders {
    pub fn read(&self) -> Result<Headers> {
        read_headers(&self.header, &self.header_env)
    }
}

impl Call {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (call, headers) =
            (ToolCall::new(&self.tool, self.arguments()?), self.user_headers.read()?);
        let servers = context.client().await?.mcp_servers();
        let server = match &*self.server {
            // No URL can hold these. Others are not looked up, which a caller's key may not do.
            "." | ".." => find_server(&servers, &self.server).await?.id,
            name => name.to_owned(),
        };
        let calling = servers.call_tool_with(&server, call, &headers);
        let report = match output::spin(&format!("Calling {}", self.tool), calling).await {
            Err(error) if error.is_not_found() => {
                Err(error).with_context(|| format!("cannot call a tool of {server:?}"))
            }
            report => Ok(report?),
        }?;
        let Some(result) = report.result else { bail!("{}", report.error.unwrap_or_default()) };
        context.show(&result, || text(&result))?;
        ensure!(!result.is_error(), "the tool reported a failure");
        Ok(())
    }

    fn arguments(&self) -> Result<Json> {
        let mut text = self.arguments.clone();
        if text == "-" {
            text.clear();
            let read = stdin().take(MAX_INPUT_BYTES).read_to_string(&mut text);
            read.context("cannot read the arguments from standard input")?;
        }
        let advice = r#"the arguments must be a JSON object, such as '{"a": 7}'"#;
        let arguments: Json = text.trim_start_matches('\u{feff}').parse().context(advice)?;
        ensure!(arguments.is_object(), advice);
        Ok(arguments)
    }
}

/// The text of a result, and a line for each block that is not text. `--json` has it all.
fn text(result: &ToolResult) -> String {
    let show = |block| match block {
        Content::Text(text) | Content::TextResource { text, .. } => text,
        Content::Image { mime_type, .. } | Content::Audio { mime_type, .. } => {
            format!("[{mime_type}]")
        }
        Content::ResourceLink { uri, .. } | Content::BlobResource { uri, .. } => format!("[{uri}]"),
        _ => "[a block of another kind; --json shows it]".into(),
    };
    let blocks = Vec::from_iter(result.content().map(show));
    match result.structured() {
        Some(structured) if blocks.is_empty() => structured.to_string(),
        _ => blocks.join("\n"),
    }
}
