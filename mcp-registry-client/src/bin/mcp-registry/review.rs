//! `diff`, `approve` and `withdraw`.

use std::fmt::Write;

use anyhow::{Result, ensure};
use clap::Args;
use mcp_core::text::{printable_line, revealed};
use mcp_registry_client::{HistoryQuery, ToolApproval, ToolChange, ToolEvent, ToolReview};
use serde::Serialize;

use crate::{
    context::Context,
    output::{self, Confirm, count, quoted},
};

#[derive(Args)]
pub struct Diff {
    /// The server's name or id
    server: String,
    /// Also show this many discoveries and approvals [default: the last, if nothing is pending]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "10")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=100))]
    history: Option<u64>,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    review: &'a ToolReview,
    history: &'a [ToolEvent],
}

impl Diff {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let (name, review) = (quoted(&server.name), servers.review_tools(&server.id).await?);
        let history = match self.history.or(review.pending.is_empty().then_some(1)) {
            None => Vec::new(),
            limit => {
                servers.tool_history(&server.id, HistoryQuery { before: None, limit }).await?.events
            }
        };
        context.show(&Shown { review: &review, history: &history }, || {
            let pending = match review.pending.len() {
                0 if history.is_empty() => {
                    Some(format!("No tools of {name} have been discovered.\n"))
                }
                0 => review.pinned.then(|| "Nothing awaits approval.\n".into()),
                _ => Some(format!("Awaiting approval:\n\n{}", changes(&review.pending))),
            };
            pending.into_iter().chain(history.iter().map(event)).collect::<Vec<_>>().join("\n")
        })?;
        if !review.pending.is_empty() {
            let revision = review.revision;
            context.hint(format!(
                "\nAccept these with `mcp-registry approve {name} --revision {revision}`."
            ));
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Approve {
    /// The server's name or id
    server: String,
    /// Approve only the changes to these tools
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,
    /// Approve nothing if the tools have changed since `diff` showed this revision
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    #[command(flatten)]
    confirm: Confirm,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let (name, mut review) = (quoted(&server.name), servers.review_tools(&server.id).await?);
        ensure!(review.pinned, "{name} is not pinned, so its tools need no approval");
        review.pending.retain(|change| self.tools.is_empty() || self.tools.contains(&change.tool));
        let amount = count(review.pending.len(), "change");
        if !review.pending.is_empty() {
            // On standard error, so that the question never comes without it.
            output::note(changes(&review.pending));
            self.confirm.ask(&format!("Approve {amount} to {name}?"))?;
        }
        let tools = Some(self.tools).filter(|tools| !tools.is_empty());
        let approval = ToolApproval { tools, revision: self.revision.or(Some(review.revision)) };
        let left = servers.approve_tools(&server.id, approval).await?;
        context.show(&left, || match (review.pending.len(), left.pending.len()) {
            (0, 0) => "Nothing awaits approval.".into(),
            (_, 0) => format!("Approved {amount}."),
            (_, left) => format!("Approved {amount}; {left} more to review."),
        })
    }
}

#[derive(Args)]
pub struct Withdraw {
    /// The server's name or id
    server: String,
    /// The server's own names for the tools
    #[arg(value_name = "TOOL", required = true)]
    tools: Vec<String>,
}

impl Withdraw {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (servers, server) = context.server(&self.server).await?;
        let review = servers.withdraw_approval(&server.id, &self.tools).await?;
        let tools = Vec::from_iter(self.tools.iter().map(|name| quoted(name))).join(", ");
        context.show(&review, || format!("Held for review again: {tools}."))
    }
}

fn event(event: &ToolEvent) -> String {
    let what = match (&event.approved_by, &event.withdrawn_by) {
        (Some(key), _) => format!("Approved by {}", quoted(key)),
        (_, Some(key)) => format!("Approval withdrawn by {}", quoted(key)),
        _ => "Discovered".into(),
    };
    format!("{what} at {}:\n\n{}", event.time, changes(&event.changes))
}

/// Each value is whole and on one line, so that no text of a tool's can pass for part of the diff.
fn changes(changes: &[ToolChange]) -> String {
    let mut text = String::new();
    for change in changes {
        let _ = writeln!(text, "{} {}", change.kind, quoted(&change.tool));
        for field in change.fields.iter().filter(|field| field.path != "name") {
            let _ = writeln!(text, "  {}", revealed(&printable_line(&field.path)));
            for (sign, value) in [('-', &field.before), ('+', &field.after)] {
                if let Some(value) = value {
                    let value = Vec::from_iter(value.as_str().lines().map(str::trim)).join(" ");
                    let _ = writeln!(text, "  {sign} {}", revealed(&printable_line(&value)));
                }
            }
        }
    }
    text
}
