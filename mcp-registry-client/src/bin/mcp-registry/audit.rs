use anyhow::{Context as _, Result};
use clap::Args;
use mcp_core::text::printable_line;
use mcp_registry_client::{AuditEvent, AuditQuery, Client, Error, FieldChange};

use crate::{
    context::Context,
    log_reader::{Cursor, LogReader, Source},
};

#[derive(Args)]
#[command(after_help = "In a name or an action, * stands for any text, as in --action '*.delete'.")]
pub struct Audit {
    /// Only events about the server with this name or id
    #[arg(long)]
    server: Option<String>,
    /// Only events about the group with this name or id
    #[arg(long)]
    group: Option<String>,
    /// Only events by or about the key or person with this name or id
    #[arg(long)]
    key: Option<String>,
    /// Only events by the key or person with this name or id
    #[arg(long, value_name = "KEY", alias = "actor")]
    by: Option<String>,
    /// Only events with this action, such as `server.update` or `key.*`
    #[arg(long)]
    action: Option<String>,
    /// Those of every project, deleted ones included
    #[arg(long)]
    all_projects: bool,
    #[command(flatten)]
    reader: LogReader,
}

impl Audit {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { server, group, key, by: actor, action, all_projects, reader } = self;
        let (since, until) = (reader.since.clone(), reader.until.clone());
        let all_projects = all_projects.then_some(true);
        let query = AuditQuery {
            server,
            group,
            key,
            actor,
            action,
            since,
            until,
            all_projects,
            ..Default::default()
        };
        let events = Events { client: context.client().await?, query };
        reader.read(context, events).await.context("cannot read the audit log")
    }
}

struct Events {
    client: Client,
    query: AuditQuery,
}

impl Source for Events {
    type Entry = AuditEvent;
    const NOTHING: &str = "No such events are in the audit log.";

    async fn page(
        &self,
        Cursor { before, after }: Cursor,
        limit: u64,
    ) -> Result<(Vec<AuditEvent>, bool), Error> {
        let query = AuditQuery { before, after, limit: Some(limit), ..self.query.clone() };
        self.client.audit(query).await.map(|page| (page.events, page.next.is_some()))
    }

    fn number(event: &AuditEvent) -> u64 {
        event.number
    }

    fn text(events: &[AuditEvent], _: bool) -> String {
        let describe = |event: &AuditEvent| {
            let AuditEvent { time, action, target_name, actor_name, door, changes, .. } = event;
            let id = event.actor_id.map(|id| format!(" (id {id})")).unwrap_or_default();
            with_changes(
                &format!("{time}  {action} {target_name}  by {actor_name}{id} through {door}"),
                changes,
            )
        };
        events.iter().map(describe).collect()
    }
}

/// A heading, and under it a line for each field.
pub fn with_changes(heading: &str, changes: &[FieldChange]) -> String {
    let lines =
        changes.iter().map(|change| format!("    {}\n", printable_line(&change.to_string())));
    format!("{}\n{}", printable_line(heading), String::from_iter(lines))
}
