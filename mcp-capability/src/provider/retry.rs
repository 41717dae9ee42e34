//! When a failed request is sent again.

use std::time::{Duration, SystemTime};

use reqwest::{StatusCode, header::HeaderMap};

use crate::{Message, ModelRequest, ProviderError};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait gets its error reported at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) enum Retry {
    Never,
    /// It might help.
    WithBackoff,
    /// The provider asks for it.
    After(Duration),
}

impl Retry {
    pub fn after_status(status: StatusCode, headers: &HeaderMap) -> Self {
        let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        if !is_passing || headers.get("x-should-retry").is_some_and(|value| value == "false") {
            return Self::Never;
        }
        retry_after(headers).map_or(Self::WithBackoff, Self::After)
    }

    pub fn after_loss(error: &reqwest::Error) -> Self {
        if error.is_connect() || !error.is_timeout() { Self::WithBackoff } else { Self::Never }
    }

    /// The wait before the next attempt, if there is to be one. If the provider `may_have_called`
    /// a native server, another attempt could make the same calls again.
    pub fn delay(self, attempt: u32, may_have_called: bool) -> Option<Duration> {
        match self {
            Self::After(delay) if delay <= LONGEST_RETRY_AFTER => Some(delay),
            Self::WithBackoff if !may_have_called => {
                let full = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(attempt));
                Some(full.min(LONGEST_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0))
            }
            _ => None,
        }
    }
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

/// Whether the model takes no images or documents, or not one of these. Only the words tell, and
/// llama.cpp says them with a 500. Every later request would fail too, since the history has them.
pub(super) fn refuses_media(error: &ProviderError, request: &ModelRequest<'_>) -> bool {
    const WORDS: [&str; 5] = ["image", "multimodal", "multi-modal", "vision", "pdf"];
    let ProviderError::Status { status: 400 | 404 | 422 | 500, message } = error else {
        return false;
    };
    let message = message.to_lowercase();
    WORDS.iter().any(|word| message.contains(word))
        && request.messages.iter().any(|it| matches!(it, Message::Tool(it) if !it.media.is_empty()))
}
