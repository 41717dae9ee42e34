//! Runs this project and its peers side by side on loopback, and prints the figures as Markdown.
//!
//! Every reply is checked, and a wrong one ends the run. Linux only: memory is read from `/proc`.

mod agents;
mod contextforge;
mod gateways;
mod load;
mod mcp_client;
mod mcp_proxy;
mod measure;
mod nginx;
mod oauth_client;
mod process;
mod registry;
mod report;
mod scenarios;
mod upstream;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::{report::Report, scenarios::Scenario, upstream::Upstream};

/// `cargo xtask bench` supplies the paths. A peer with none is skipped.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench [--skip PEER,..] --")]
struct Options {
    /// What to time [default: everything]
    scenarios: Vec<Scenario>,
    /// Time only the cases with this in their title
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// How many rounds each figure is the median of
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Make each round this many times as long
    #[arg(long, default_value_t = 1.0, value_name = "FACTOR")]
    stretch: f64,
    #[arg(long, hide = true, env = "BENCH_RIG")]
    rig: Option<PathBuf>,
    #[arg(long, hide = true, env = "BENCH_PYDANTIC_AI")]
    pydantic_ai: Option<PathBuf>,
    #[arg(long, hide = true, env = "BENCH_CONTEXTFORGE")]
    contextforge: Option<PathBuf>,
    #[arg(long, hide = true, env = "BENCH_MCP_PROXY")]
    mcp_proxy: Option<PathBuf>,
    #[arg(long, hide = true, env = "BENCH_NGINX")]
    nginx: Option<PathBuf>,
    #[arg(long, hide = true, env = "BENCH_POSTGRES")]
    postgres: Option<String>,
}

/// What the scenarios share.
struct Bench {
    options: Options,
    upstream: Upstream,
    report: Report,
}

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some(upstream::SERVE_HTTP) => return upstream::serve_http(),
        Some(upstream::SERVE_STDIO) => return upstream::serve_stdio(),
        _ => {}
    }
    let options = Options::parse();
    let chosen = match &*options.scenarios {
        [] => Scenario::value_variants().to_vec(),
        some => some.to_vec(),
    };
    let bench = Bench { options, upstream: Upstream::start()?, report: Report::default() };
    chosen.into_iter().try_for_each(|scenario| scenario.run(&bench))?;
    bench.report.print_goals();
    Ok(())
}
