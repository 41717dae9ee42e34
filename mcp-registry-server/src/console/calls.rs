//! The call log, under a plot of calls and errors over time.

use std::time::Duration;

use askama::Template;
use jiff::Timestamp;
use mcp_core::registry::{CallBucket, CallCountQuery, CallLog, CallOutcome, CallQuery};

use super::{
    page::{Reply, Section},
    request::{ConsoleRequest, SignedIn},
    text::{self, url_encoded},
};

/// In the plot's own units, in which a bucket is 10 wide.
const HEIGHT: u64 = 100;

struct Span {
    id: &'static str,
    label: &'static str,
    bucket_seconds: u64,
    buckets: u64,
}

static SPANS: [Span; 3] = [
    Span { id: "hour", label: "Last hour", bucket_seconds: 60, buckets: 60 },
    Span { id: "day", label: "Last 24 hours", bucket_seconds: 1800, buckets: 48 },
    Span { id: "week", label: "Last 7 days", bucket_seconds: 3 * 3600, buckets: 56 },
];

#[derive(Template)]
#[template(path = "calls.html")]
struct Calls<'a> {
    request: &'a ConsoleRequest,
    span: &'static Span,
    buckets: Vec<CallBucket>,
    /// The number of calls at the top of the plot.
    scale: u64,
    log: CallLog,
}

impl Calls<'_> {
    /// This page's address with one parameter set.
    fn link(&self, name: &str, value: impl ToString) -> String {
        let kept = ["q", "server", "tool", "key", "failed", "span"]
            .into_iter()
            .filter(|kept| *kept != name);
        let kept = kept.filter(|kept| self.request.query.has(kept));
        let kept: String = kept
            .map(|kept| format!("{kept}={}&", url_encoded(self.request.query.text(kept))))
            .collect();
        format!("?{kept}{name}={}", url_encoded(&value.to_string()))
    }

    fn is_filtered(&self) -> bool {
        ["q", "server", "tool", "key", "failed"].iter().any(|name| self.request.query.has(name))
    }

    /// One call among thousands still shows.
    fn height(&self, count: &u64) -> u64 {
        (count * HEIGHT).div_ceil(self.scale)
    }

    fn totals(&self) -> (u64, u64) {
        self.buckets
            .iter()
            .fold((0, 0), |(calls, errors), it| (calls + it.calls, errors + it.errors))
    }
}

fn describe(outcome: &CallOutcome) -> (String, &'static str) {
    match outcome {
        CallOutcome::Ok => ("Success".into(), "good"),
        other => {
            let words = text::sentence(&other.to_string().replace('_', " "));
            (words.trim_end_matches('.').into(), if other.is_failure() { "bad" } else { "off" })
        }
    }
}

/// As with a server's name, any part will do.
fn any_part(text: String) -> String {
    if text.contains('*') { text } else { format!("*{text}*") }
}

/// The next even number with one significant digit, so that the plot's middle line is round too.
fn round_up(peak: u64) -> u64 {
    peak.max(1).next_multiple_of(10_u64.pow(peak.max(1).ilog10())).next_multiple_of(2)
}

pub(super) async fn show(request: SignedIn) -> Reply {
    let (query, who) = (&request.query, &request.who);
    let span = SPANS.iter().find(|span| span.id == query.text("span")).unwrap_or(&SPANS[1]);
    let given = |name| query.optional(name);
    let since = format!(
        "{:.3}",
        Timestamp::now() - Duration::from_secs(span.bucket_seconds * span.buckets)
    );
    let counted = CallCountQuery {
        server: given("server"),
        search: given("q"),
        since: Some(since.clone()),
        tool: given("tool").map(any_part),
        key: given("key").map(any_part),
        bucket_seconds: Some(span.bucket_seconds),
        // The period begins within one bucket and ends within another.
        buckets: Some(span.buckets + 1),
    };
    let listed = CallQuery {
        server: counted.server.clone(),
        search: counted.search.clone(),
        since: counted.since.clone(),
        tool: counted.tool.clone(),
        key: counted.key.clone(),
        failed: query.has("failed").then_some(true),
        before: query.text("before").parse().ok(),
        ..CallQuery::default()
    };
    let mut buckets = request.registry.call_counts(who, counted).await?.buckets;
    if let Some(first) = buckets.first_mut() {
        first.start = since;
    }
    let log = request.registry.calls(who, listed).await?;
    let scale = round_up(buckets.iter().map(|bucket| bucket.calls).max().unwrap_or_default());
    Ok(request.page(
        Section::Calls,
        "Calls",
        &Calls { request: &request, span, buckets, scale, log },
    ))
}
