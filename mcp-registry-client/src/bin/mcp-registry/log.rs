use anyhow::{Context as _, Result};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use mcp_registry_client::{CallOutcome, CallQuery, Client, Error, LoggedCall};

use crate::{
    context::Context,
    log_reader::{Cursor, LogReader, Source},
    output::table,
};

#[derive(Args)]
#[command(after_help = "In a name, * stands for any text, as in --tool '*delete*'.")]
pub struct Log {
    /// Only calls to the server with this name or id
    server: Option<String>,
    /// The same, as a flag
    #[arg(long = "server", value_name = "SERVER", conflicts_with = "server")]
    server_flag: Option<String>,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only calls by the key or person with this name or id
    #[arg(long)]
    key: Option<String>,
    /// Only calls that ended so. One that a rate refused is `overloaded`
    #[arg(long, value_parser = outcomes())]
    outcome: Option<CallOutcome>,
    /// Only calls that failed
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    reader: LogReader,
}

fn outcomes() -> impl TypedValueParser<Value = CallOutcome> {
    PossibleValuesParser::new(CallOutcome::ALL.map(CallOutcome::as_str)).try_map(|it| it.parse())
}

impl Log {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { server, server_flag, tool, key, outcome, failed, reader } = self;
        let (since, until) = (reader.since.clone(), reader.until.clone());
        let (server, failed) = (server.or(server_flag), failed.then_some(true));
        let query =
            CallQuery { server, tool, key, outcome, failed, since, until, ..Default::default() };
        let calls = Calls { client: context.client().await?, query };
        reader.read(context, calls).await.context("cannot read the call log")
    }
}

struct Calls {
    client: Client,
    query: CallQuery,
}

impl Source for Calls {
    type Entry = LoggedCall;
    const NOTHING: &str = "No such calls are in the log.";

    async fn page(
        &self,
        Cursor { before, after }: Cursor,
        limit: u64,
    ) -> Result<(Vec<LoggedCall>, bool), Error> {
        let query = CallQuery { before, after, limit: Some(limit), ..self.query.clone() };
        self.client.calls(query).await.map(|page| (page.calls, page.next.is_some()))
    }

    fn number(call: &LoggedCall) -> u64 {
        call.number
    }

    fn text(calls: &[LoggedCall], has_header: bool) -> String {
        let row = |call: &LoggedCall| {
            [
                call.time.clone(),
                call.key_name.clone(),
                call.server_name.clone().unwrap_or("-".into()),
                call.tool.clone(),
                call.outcome.to_string(),
                format!("{:.1} ms", call.duration_ms),
            ]
        };
        let header = ["TIME", "KEY", "SERVER", "TOOL", "OUTCOME", "DURATION"];
        table(if has_header { &header } else { &[] }, calls.iter().map(row))
    }
}
