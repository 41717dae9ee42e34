//! When a failed request is sent again.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::{StatusCode, header::HeaderMap};

use super::{ProviderError, endpoint::NetworkError, error::is_transient_status};

const FIRST_BACKOFF: Duration = Duration::from_millis(375);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait gets its error reported at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// What a failure says about another attempt.
#[derive(Clone, Copy)]
pub(super) enum RetryAdvice {
    Never,
    /// It might help.
    WithBackoff,
    /// The provider asks for it.
    After(Duration),
}

impl RetryAdvice {
    pub fn after_status(status: StatusCode, headers: &HeaderMap) -> Self {
        let asked = headers.get("x-should-retry").and_then(|it| it.to_str().ok()?.parse().ok());
        if !asked.unwrap_or(is_transient_status(status.as_u16())) {
            return Self::Never;
        }
        retry_after(headers).map_or(Self::WithBackoff, Self::After)
    }

    pub fn after_error(error: &ProviderError) -> Self {
        let may_help =
            error.network_error().map_or(error.is_transient(), NetworkError::is_worth_a_retry);
        if may_help { Self::WithBackoff } else { Self::Never }
    }

    /// The wait before the next attempt, if there is to be one. If the provider `may_have_called`
    /// a native server, another attempt could make the same calls again.
    pub fn delay(self, backoff: Duration, may_have_called: bool) -> Option<Duration> {
        match self {
            Self::After(delay) if delay <= LONGEST_RETRY_AFTER => Some(delay),
            Self::WithBackoff if !may_have_called => Some(backoff),
            _ => None,
        }
    }
}

/// The waits between the attempts of one request.
pub(super) fn backoff(retries: u32) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_BACKOFF)
        .with_max_delay(LONGEST_BACKOFF)
        .with_max_times(retries as usize)
        .with_jitter()
        .build()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| Duration::try_from_secs_f64(text(name)?.parse().ok()?).ok();
    let date = || {
        let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms").map(|ms| ms / 1000).or_else(|| number("retry-after")).or_else(date)
}
