//! What `log` and `audit` share: a period, paging, JSON lines, and following new entries.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use mcp_registry_client::Error;
use serde::Serialize;

use crate::{context::Context, output, times};

const DEFAULT_LIMIT: u64 = 50;
const MAX_PAGE: u64 = 1000;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct LogReader {
    /// Only from this time on: `7d` or `12h` ago, a local date, or a time in RFC 3339
    #[arg(long, value_name = "TIME", value_parser = times::moment)]
    pub since: Option<String>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = times::moment, conflicts_with = "follow")]
    pub until: Option<String>,
    /// Only the latest N [default: 50, or all with --since, --after or --jsonl]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Only entries with a higher number, so that a collector can go on where it stopped
    #[arg(long, value_name = "NUMBER", conflicts_with = "limit")]
    after: Option<u64>,
    /// Print one JSON object a line, oldest first
    #[arg(long)]
    jsonl: bool,
    /// Keep printing new entries. With --json, they are JSON lines
    #[arg(short, long)]
    follow: bool,
}

/// One of the two logs, with its filters.
pub trait Source {
    type Entry: Serialize;
    const NOTHING: &str;

    /// One page, and whether there is another. With `after`, the oldest come first.
    async fn page(&self, cursor: Cursor, limit: u64) -> Result<(Vec<Self::Entry>, bool), Error>;
    fn number(entry: &Self::Entry) -> u64;
    /// `has_header` is false while following.
    fn text(entries: &[Self::Entry], has_header: bool) -> String;
}

pub struct Cursor {
    pub before: Option<u64>,
    pub after: Option<u64>,
}

impl LogReader {
    pub async fn read<S: Source>(&self, context: &Context, source: S) -> Result<()> {
        let is_unbounded = self.since.is_some() || self.after.is_some() || self.jsonl;
        let limit = self.limit.or((!is_unbounded).then_some(DEFAULT_LIMIT));
        if self.jsonl || self.follow {
            let mut after = self.after.unwrap_or(0);
            if let Some(limit) = limit {
                let (mut entries, _) = self.latest(&source, limit).await?;
                entries.reverse();
                if !self.print::<S>(context, &entries, &mut after)? || !self.follow {
                    return Ok(());
                }
            }
            return self.stream(context, &source, after).await;
        }
        let (entries, has_more) = self.latest(&source, limit.unwrap_or(u64::MAX)).await?;
        context.show(&entries, || {
            if entries.is_empty() { S::NOTHING.into() } else { S::text(&entries, true) }
        })?;
        if has_more && self.limit.is_none() {
            context
                .hint(format!("These are the latest {DEFAULT_LIMIT}. -n or --since shows more."));
        }
        Ok(())
    }

    /// Newest first, and whether there are more.
    async fn latest<S: Source>(&self, source: &S, limit: u64) -> Result<(Vec<S::Entry>, bool)> {
        let (mut entries, mut has_more) = (Vec::new(), true);
        while has_more && (entries.len() as u64) < limit {
            let cursor = Cursor { before: entries.last().map(S::number), after: None };
            let (mut page, has_next) =
                source.page(cursor, MAX_PAGE.min(limit - entries.len() as u64)).await?;
            let cut = page.iter().position(|entry| Some(S::number(entry)) <= self.after);
            page.truncate(cut.unwrap_or(page.len()));
            has_more = has_next && cut.is_none();
            entries.extend(page);
        }
        Ok((entries, has_more))
    }

    async fn stream<S: Source>(&self, context: &Context, source: &S, mut after: u64) -> Result<()> {
        let mut is_failing = false;
        loop {
            match source.page(Cursor { before: None, after: Some(after) }, MAX_PAGE).await {
                Ok((entries, has_more)) => {
                    is_failing = false;
                    let has_reader = self.print::<S>(context, &entries, &mut after)?;
                    if !has_reader || !(has_more || self.follow) {
                        return Ok(());
                    } else if has_more {
                        continue;
                    }
                }
                // A collector should outlast a restart of the registry.
                Err(error) if self.follow && is_transient(&error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        output::note(format!("warning: {error}; trying again"));
                    }
                }
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Prints entries that are oldest first, and moves `last` on. Returns whether anyone still reads.
    fn print<S: Source>(
        &self,
        context: &Context,
        entries: &[S::Entry],
        last: &mut u64,
    ) -> Result<bool> {
        let Some(newest) = entries.last() else { return Ok(true) };
        *last = S::number(newest);
        if !self.jsonl && !context.json {
            return output::print_to_reader(&S::text(entries, false));
        }
        let lines = entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        output::print_to_reader(&output::escape_strings(&lines.join("\n")))
    }
}

fn is_transient(error: &Error) -> bool {
    matches!(error, Error::Unreachable { .. } | Error::ConnectionLost(_) | Error::Timeout(_))
        || matches!(error.status(), Some(429 | 502..=504))
}
