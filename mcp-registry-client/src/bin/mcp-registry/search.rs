use anyhow::{Context as _, Result};
use clap::Args;
use mcp_registry_client::{FoundTool, ToolQuery};

use crate::{context::Context, output};

#[derive(Args)]
pub struct Search {
    /// What the tool should do, or its name
    #[arg(required = true, value_name = "WORDS")]
    query: Vec<String>,
    /// How many tools to show, at most 50
    #[arg(short = 'n', long, value_name = "N", default_value_t = ToolQuery::DEFAULT_LIMIT)]
    limit: usize,
}

impl Search {
    pub async fn run(self, context: &Context) -> Result<()> {
        let query = ToolQuery { query: self.query.join(" "), limit: Some(self.limit) };
        let client = context.client().await?;
        let found = client.search_tools(query).await.context("cannot search the tools")?;
        context.show(&found, || {
            let matches = match found.tools.is_empty() {
                true => "No tool matches.".into(),
                false => output::table(&["TOOL", "SERVER", "DESCRIPTION"], found.tools.iter().map(row)),
            };
            format!(
                "{}\n\nThis key's list has {}, and costs a model about {} tokens. With search it costs about {}.",
                matches.trim_end(),
                output::count(found.total_tools, "tool"),
                found.list_tokens,
                found.search_list_tokens,
            )
        })
    }
}

fn row(tool: &FoundTool) -> [String; 3] {
    [tool.name.clone(), tool.server_name.clone(), output::summary(tool.description.as_deref())]
}
