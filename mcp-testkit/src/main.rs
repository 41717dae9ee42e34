//! Serves one of the fakes on loopback until it is interrupted.

use std::{io::Write, thread};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};
use mcp_testkit::{Era, FakeTool, ScriptedModel, Turn, fixture};

/// Serves a fake on loopback and prints its URL.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    fake: Fake,
    /// The port to listen on [default: a free one]
    #[arg(long, global = true)]
    port: Option<u16>,
}

#[derive(Subcommand)]
enum Fake {
    /// The MCP server that the conformance suite expects, plus the tools `add` and `echo`.
    /// Legacy HTTP+SSE is at `/sse`.
    Fixture {
        /// Speak only this era of the protocol
        #[arg(long)]
        era: Option<OnlyEra>,
        /// Require this bearer token
        #[arg(long)]
        token: Option<String>,
    },
    /// A model provider for Chat Completions, Responses and Anthropic Messages. It makes the
    /// calls, one a turn, and then answers.
    Model {
        /// Call a tool, as in: --call add '{"a": 7, "b": 5}'
        #[arg(long, num_args = 2, value_names = ["TOOL", "JSON"])]
        call: Vec<String>,
        /// The answer [default: the tools' results]
        #[arg(long)]
        text: Option<String>,
    },
}

#[derive(Clone, ValueEnum)]
enum OnlyEra {
    Legacy,
    Modern,
}

fn main() -> Result<()> {
    let Arguments { fake, port } = Arguments::parse();
    let port = port.unwrap_or(0);
    let cannot_listen = || format!("cannot listen on port {port}");
    match fake {
        Fake::Fixture { era, token } => {
            let mut server =
                fixture::server().tools([FakeTool::add("add"), FakeTool::echo("echo")]);
            server = server.without_recording().era(match era {
                Some(OnlyEra::Legacy) => Era::Legacy,
                Some(OnlyEra::Modern) => Era::Modern,
                None => Era::Both,
            });
            if let Some(token) = token {
                server = server.require_token(token);
            }
            let server = server.on_port(port).with_context(cannot_listen)?;
            serve(&server.url())
        }
        Fake::Model { call, text } => {
            let calls = call.chunks(2).map(|pair| Turn::call(&pair[0], &pair[1]));
            let turns = calls.chain([text.map_or_else(Turn::echo_tool_results, Turn::text)]);
            let model = ScriptedModel::on_port(port, turns).with_context(cannot_listen)?;
            let model = model.repeat_last().without_recording();
            serve(&model.base_url())
        }
    }
}

fn serve(url: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{url}")?;
    loop {
        thread::park();
    }
}
