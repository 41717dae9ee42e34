//! Lengths of time and moments, as people type them.

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::{Span, SpanRelativeTo, Timestamp, civil::DateTime, tz::TimeZone};

/// Such as `90s`, `24h`, `7d` or `2w`.
pub fn duration(text: &str) -> Result<Duration> {
    let read = || {
        let span: Span = if text == "0" { Span::new() } else { text.parse().ok()? };
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    read().context("expected a length of time such as `30m`, `24h` or `7d`")
}

/// A length of time before now, a time in RFC 3339, or a local date or time. The result is RFC 3339.
pub fn moment(text: &str) -> Result<String> {
    let ago = || Timestamp::now().checked_sub(duration(text).ok()?).ok();
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse().ok().or_else(local).or_else(ago);
    Ok(time
        .context("expected a time such as `7d`, `2027-01-31` or `2027-01-31T09:00:00Z`")?
        .to_string())
}
