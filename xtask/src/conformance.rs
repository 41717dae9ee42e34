//! `cargo xtask conformance`

use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::support::{Features, Node, Report, Run, Server, build, build_binary, target_dir};

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];
const SUBJECTS: [&str; 3] = ["client", "fixture", "gateway"];
const OPERATOR_KEY: &str = "an-operator-key-for-the-conformance-suite";

#[derive(clap::Args)]
pub struct Options {
    /// Run only this revision's required scenarios
    #[arg(long, value_parser = REVISIONS)]
    revision: Option<String>,
    /// Run only the scenarios for this subject
    #[arg(long, value_parser = SUBJECTS)]
    only: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let (node, features) = (Node::install()?, Features::usual()?);
    let mut fixture =
        Server::start(Command::new(build_binary("mcp-testkit", &features)?).arg("fixture"))?;
    let fixture_url = fixture.next_line()?;

    let mut report = Report::default();
    let is_chosen = |choice: &Option<String>, name| choice.as_deref().is_none_or(|it| it == name);
    for revision in REVISIONS.into_iter().filter(|it| is_chosen(&options.revision, *it)) {
        if is_chosen(&options.only, "client") {
            report.step(&format!("our client, {revision}"), || {
                let client = build(&features.as_the_tests(), "conformance_client")?;
                // The suite hands the command to a shell.
                let command = format!("\"{}\"", client.display());
                suite(&node, "client", revision, "client").args(["--command", &command]).run()
            });
        }
        if is_chosen(&options.only, "fixture") {
            report.step(&format!("the fixture server, {revision}"), || {
                suite(&node, "server", revision, "fixture").args(["--url", &fixture_url]).run()
            });
        }
        if is_chosen(&options.only, "gateway") {
            report.step(&format!("the gateway, {revision}"), || {
                through_the_gateway(&node, &features, revision, &fixture_url)
            });
        }
    }
    report.finish()
}

fn through_the_gateway(
    node: &Node,
    features: &Features,
    revision: &str,
    fixture_url: &str,
) -> Result<()> {
    let data = TempDir::new()?;
    let mut registry = Command::new(build_binary("mcp-registry-server", features)?);
    registry.env_clear().env("MCP_REGISTRY_OPERATOR_KEY", OPERATOR_KEY);
    let mut registry =
        Server::start(registry.args(["--listen=127.0.0.1:0", "--data-dir"]).arg(data.path()))?;
    let welcome = registry.next_line()?;
    let url =
        welcome.split(' ').find(|word| word.starts_with("http://")).context("it printed no URL")?;

    let mut keyed = node.script("keyed_gateway.js");
    let mut keyed =
        Server::start(keyed.env("MCP_REGISTRY_API_KEY", OPERATOR_KEY).args([url, fixture_url]))?;
    let mut suite = suite(node, "server", revision, "gateway");
    suite.args(["--url", &keyed.next_line()?]).run()
}

/// The suite's required scenarios for one side. Details go to `target/conformance/SUBJECT`.
fn suite(node: &Node, side: &str, revision: &str, subject: &str) -> Command {
    let mut command = node.on_loopback("conformance");
    command.args([side, "--requirements", revision, "--output-dir"]);
    command.arg(target_dir().join("conformance").join(subject).join(revision));
    command
}
