use std::{
    env,
    io::{self, IsTerminal},
    str::FromStr,
};

use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer, Registry,
    field::MakeExt,
    filter::{FilterExt, Targets, filter_fn},
    fmt::format::debug_fn,
};

use super::variable;
use crate::text::printable_line;

/// How log lines are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One JSON object a line.
    Json,
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("the log format must be `text` or `json`"),
        }
    }
}

pub(super) fn layer(
    is_ours: impl Fn(&Metadata<'_>) -> bool + Send + Sync + 'static,
    level: Level,
    format: Option<LogFormat>,
    problems: &mut Vec<String>,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    let wanted =
        setting("RUST_LOG", problems).unwrap_or_else(|| Targets::new().with_default(level));
    // Spans are left to the exporter, so that without one they cost nothing.
    let is_safe = filter_fn(move |it| {
        let foreign =
            if it.target().starts_with("opentelemetry") { Level::WARN } else { Level::ERROR };
        it.is_event() && (is_ours(it) || *it.level() <= foreign)
    });
    let filter = wanted.and(is_safe.with_max_level_hint(Level::TRACE));
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    match format.or_else(|| setting("MCP_LOG_FORMAT", problems)).unwrap_or_default() {
        LogFormat::Json => lines.json().flatten_event(true).with_filter(filter).boxed(),
        LogFormat::Text => {
            let fields = debug_fn(|line, field, value| {
                let value = format!("{value:?}");
                match field.name() {
                    "message" => line.write_str(&printable_line(&value)),
                    name => write!(line, "{name}={}", printable_line(&value)),
                }
            });
            let has_colour = io::stderr().is_terminal() && variable("NO_COLOR").is_none();
            let lines = lines.with_ansi(has_colour).with_target(false);
            lines.fmt_fields(fields.delimited(" ")).with_filter(filter).boxed()
        }
    }
}

fn setting<T: FromStr<Err: ToString>>(name: &str, problems: &mut Vec<String>) -> Option<T> {
    let parsed = env::var(name).ok().filter(|it| !it.trim().is_empty())?.trim().parse::<T>();
    parsed.map_err(|why| problems.push(format!("{name} is ignored: {}", why.to_string()))).ok()
}
