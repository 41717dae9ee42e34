//! Logging and OTLP export for a binary, set up from the environment.
//!
//! ```
//! use mcp_core::telemetry::{self, Level};
//!
//! // Spans that are still queued are sent when this is dropped.
//! let _telemetry = telemetry::start("my-agent", Level::WARN, None);
//! ```
//!
//! It covers this project's crates and the one named like the service. Others log only errors:
//! their lower levels show URLs, headers and messages. An application that wants more installs its
//! own subscriber instead.

mod export;
mod log;

use std::env;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
pub use tracing::Level;
use tracing::{Metadata, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt};

pub use self::log::LogFormat;

/// Keeps the export going. Dropping it sends what is queued, waiting at most five seconds.
#[must_use = "dropping it ends the export"]
pub struct Telemetry(Option<SdkTracerProvider>);

/// Logs to standard error, and exports spans if the `OTEL_*` variables ask for it.
///
/// `level` applies unless `RUST_LOG` is set, and `service` unless `OTEL_SERVICE_NAME` is. With no
/// `format`, `MCP_LOG_FORMAT` decides. A setting that cannot be used is logged, and stops nothing.
pub fn start(service: &'static str, level: Level, format: Option<LogFormat>) -> Telemetry {
    let mut problems = Vec::new();
    let logs = log::layer(is_ours(service), level, format, &mut problems);
    // The SDK logs its complaints about settings as it reads them.
    let meanwhile = tracing_subscriber::registry().with(log::layer(
        is_ours(service),
        level,
        format,
        &mut Vec::new(),
    ));
    let provider = tracing::subscriber::with_default(meanwhile, || export::provider(service));
    let provider = provider.unwrap_or_else(|problem| {
        problems.push(format!("no traces are exported: {problem}"));
        None
    });
    let spans = provider.as_ref().map(|provider| {
        let is_ours = is_ours(service);
        let is_exported = filter_fn(move |it| it.is_span() && is_ours(it));
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer(service))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(is_exported.with_max_level_hint(LevelFilter::INFO))
            .boxed()
    });
    let layers: Vec<_> = std::iter::once(logs).chain(spans).collect();
    if tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers)).is_err()
    {
        problems.push("a subscriber was installed already, and stays".into());
    }
    problems.iter().for_each(|problem| tracing::error!("{problem}"));
    Telemetry(provider)
}

impl Telemetry {
    /// Whether the user asked for prompts, arguments and results in the exported spans.
    pub fn records_content(&self) -> bool {
        let wish = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        self.0.is_some() && matches!(wish.as_deref(), Some("true" | "span_only" | "span_and_event"))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // The SDK logs its own failures.
        let _ = self.0.as_ref().map(SdkTracerProvider::shutdown);
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/telemetry.md")]
struct Guide;

fn is_ours(service: &str) -> impl Fn(&Metadata<'_>) -> bool + Send + Sync + use<> {
    let own_crate = service.replace('-', "_");
    move |it| it.target().starts_with("mcp_") || it.target().starts_with(&own_crate)
}

/// A variable in lower case. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}
