//! Project automation: `cargo xtask --help`. Each command has a file, and they share `support`.

mod bench;
mod codegen;
mod conformance;
mod imports;
mod install;
mod peers;
mod release;
mod support;
mod test;

use std::process::ExitCode;

use clap::Parser;

use crate::support::Features;

/// Project automation.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs the formatting, lint, documentation and layering checks, and the tests
    Test(test::Options),
    /// Writes the OpenAPI document and the command-line reference from the code
    Codegen(codegen::Options),
    /// Runs the official MCP conformance suite
    Conformance(conformance::Options),
    /// Times release builds beside rig, Pydantic AI, nginx and ContextForge
    Bench(bench::Options),
    /// Installs the Node, Python and Temporal peers of the interop tests, and prints where
    Peers,
    /// Checks, sets the version, builds the archive and tags. It publishes nothing
    Release(release::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test(options) => test::run(&options),
        Task::Codegen(options) => Features::usual().and_then(|it| codegen::run(&options, &it)),
        Task::Conformance(options) => conformance::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Peers => peers::run(),
        Task::Release(options) => release::run(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
