//! What is printed. Models and servers wrote most of it, so control codes are escaped.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use anyhow::anyhow;
use mcp_capability::{ConfigError, Error, Event, RunError, Warning};
use mcp_core::text::{printable, printable_line};
use parking_lot::Mutex;

const SHOWN_CHARS: usize = 200;

/// Prints the events of a run that has this many servers.
pub fn events(servers: usize) -> impl Fn(Event) + Send + Sync {
    let servers_without = Mutex::new(HashMap::new());
    move |event| match event {
        Event::ToolCall(call) => line(&format!("-> {} {}", call.name, short(&call.arguments))),
        Event::ToolReturn(result) => outcome(&result.name, result.is_error, &result.text),
        Event::NativeCall(call) => {
            line(&format!("-> {}.{} (native) {}", call.server, call.name, short(&call.arguments)));
        }
        Event::NativeResult(result) => outcome("(native)", result.is_error, &result.text),
        // One list of allowed tools serves all the servers, and most have only some of them.
        Event::Warning(Warning::UnknownAllowedTool { tool, .. }) => {
            let count =
                *servers_without.lock().entry(tool.clone()).and_modify(|n| *n += 1).or_insert(1);
            if count == servers {
                warning(&format!(
                    "no server has the tool {tool:?}; --allow-tool takes a server's own name for it, with no prefix"
                ));
            }
        }
        Event::Replayed(earlier) => {
            if let Event::ToolReturn(result) = *earlier {
                outcome(&format!("{} (replayed)", result.name), result.is_error, &result.text);
            }
        }
        Event::Warning(other) => warning(&other.to_string()),
        _ => {}
    }
}

/// A failure, with its fix in the words of the command line where the library has its own.
pub fn in_flags(failure: RunError) -> anyhow::Error {
    match &failure.error {
        Error::Config(ConfigError::ToolClash { tool, first, second }) => anyhow!(
            "{first} and {second} both have a tool named `{tool}`; --mcp NAME=URL prefixes a server's tools"
        ),
        Error::Limit { limit, .. } => {
            anyhow!("the model was not done after {limit} requests; raise --max-requests")
        }
        _ => failure.into(),
    }
}

pub fn warning(text: &str) {
    line(&format!("warning: {text}"));
}

pub fn error(text: &str) {
    line(&format!("error: {text}"));
}

pub fn answer(text: &str) -> io::Result<()> {
    let text = text.replace("\r\n", "\n");
    match writeln!(io::stdout(), "{}", printable(text.trim_end_matches('\n'))) {
        // A reader such as `head` has had enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn outcome(name: &str, is_error: bool, text: &str) {
    line(&format!("<- {name}{} {}", if is_error { " failed:" } else { "" }, short(text)));
}

fn short(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}... ({} bytes)", &text[..end], text.len()),
        None => text.into(),
    }
}

/// A closed standard error must not stop the run before its children are gone.
fn line(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable_line(text));
}
