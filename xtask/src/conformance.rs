//! `cargo xtask conformance`

use std::process::Command;

use anyhow::Result;

use crate::support::{Node, Report, Run, Server, build, build_binary, target_dir};

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

#[derive(clap::Args)]
pub struct Options {
    /// Run only this revision's required scenarios
    #[arg(long, value_parser = REVISIONS)]
    revision: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let node = Node::install()?;
    let mut fixture = Server::start(Command::new(build_binary("mcp-testkit")?).arg("fixture"))?;
    let fixture_url = fixture.next_line()?;
    let client = build("--workspace --all-features --example conformance_client")?;

    let mut report = Report::default();
    let is_chosen = |revision: &&str| options.revision.as_deref().is_none_or(|it| it == *revision);
    for revision in REVISIONS.into_iter().filter(is_chosen) {
        report.step(&format!("our client, {revision}"), || {
            // The suite hands the command to a shell.
            let command = format!("\"{}\"", client.display());
            suite(&node, "client", revision, "client").args(["--command", &command]).run()
        });
        report.step(&format!("the fixture server, {revision}"), || {
            suite(&node, "server", revision, "fixture").args(["--url", &fixture_url]).run()
        });
    }
    report.finish()
}

/// The suite's required scenarios for one side. Details go to `target/conformance/SUBJECT`.
fn suite(node: &Node, side: &str, revision: &str, subject: &str) -> Command {
    let mut command = node.on_loopback("conformance");
    command.args([side, "--requirements", revision, "--output-dir"]);
    command.arg(target_dir().join("conformance").join(subject).join(revision));
    command
}
