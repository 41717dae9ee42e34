use anyhow::{Context as _, Result};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use mcp_registry_client::{CallOutcome, CallQuery, LoggedCall};

use crate::{context::Context, output::table};

#[derive(Args)]
pub struct Log {
    /// Only calls to the server with this name or id
    server: Option<String>,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only calls by the key with this id
    #[arg(long, value_name = "ID")]
    key: Option<i64>,
    /// Only calls that ended so
    #[arg(long, value_parser = outcomes())]
    outcome: Option<CallOutcome>,
    /// Only calls that failed
    #[arg(long)]
    failed: bool,
    /// How many to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
}

fn outcomes() -> impl TypedValueParser<Value = CallOutcome> {
    PossibleValuesParser::new(CallOutcome::ALL.map(CallOutcome::as_str)).try_map(|it| it.parse())
}

impl Log {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let Self { server, tool, key: key_id, outcome, failed, limit } = self;
        let failed = failed.then_some(true);
        let mut query = CallQuery { server, tool, key_id, outcome, failed, ..Default::default() };
        let mut calls = Vec::new();
        while calls.is_empty() || query.before.is_some() && (calls.len() as u64) < limit {
            query.limit = Some(CallQuery::MAX_LIMIT.min(limit - calls.len() as u64));
            let page = client.calls(query.clone()).await.context("cannot read the call log")?;
            if page.calls.is_empty() {
                break;
            }
            query.before = page.next;
            calls.extend(page.calls);
        }
        context.show(&calls, || match calls.is_empty() {
            true => "No such calls are in the log.".into(),
            false => table(
                &["TIME", "KEY", "SERVER", "TOOL", "OUTCOME", "DURATION"],
                calls.iter().map(row),
            ),
        })
    }
}

fn row(call: &LoggedCall) -> [String; 6] {
    [
        call.time.clone(),
        call.key_name.clone(),
        call.server_name.clone().unwrap_or("-".into()),
        call.tool.clone(),
        call.outcome.to_string(),
        format!("{:.1} ms", call.duration_ms),
    ]
}
