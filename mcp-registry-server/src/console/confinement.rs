//! What the registry enforces on a command.

use askama::Template;
use mcp_core::registry::{ConfinementReport, McpServer, Means, Protection, Sandbox};

use super::text;

#[derive(Template)]
#[template(path = "confinement.html")]
pub(super) struct Confinement {
    report: ConfinementReport,
    sandbox: Vec<String>,
}

impl askama::filters::HtmlSafe for Confinement {}

impl Confinement {
    /// `None` for a server at a URL.
    pub(super) fn of(record: &McpServer) -> Option<Self> {
        let sandbox = record.sandbox.iter().flat_map(describe_sandbox).collect();
        Some(Self { report: record.confinement.clone()?, sandbox })
    }

    fn groups(&self) -> impl Iterator<Item = (&'static str, &Vec<Protection>)> {
        let groups =
            [("Enforced", &self.report.enforced), ("Not enforced", &self.report.not_enforced)];
        groups.into_iter().filter(|(_, protections)| !protections.is_empty())
    }
}

/// What a sandbox leaves to a command, a line for each part.
pub(super) fn describe_sandbox(sandbox: &Sandbox) -> Vec<String> {
    let read = sandbox.read.iter().map(|path| format!("May read {path}"));
    let write = sandbox.write.iter().map(|path| format!("May read and write {path}"));
    let network = (!sandbox.network).then(|| "No network".to_owned());
    read.chain(write).chain(network).map(|line| text::visible(&line)).collect()
}
