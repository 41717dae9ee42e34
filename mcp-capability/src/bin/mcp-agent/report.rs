//! What is printed. Models and servers wrote most of it, so control codes are escaped.

use std::io::{self, Write};

use mcp_capability::Event;
use mcp_core::text::{printable, printable_line};

const SHOWN_CHARS: usize = 200;

pub fn event(event: Event) {
    match event {
        Event::ToolCall(call) => line(&format!("-> {} {}", call.name, short(&call.arguments))),
        Event::ToolReturn(result) => outcome(&result.name, result.is_error, &result.text),
        Event::NativeCall(call) => {
            line(&format!("-> {}.{} (native) {}", call.server, call.name, short(&call.arguments)));
        }
        Event::NativeResult(result) => outcome("(native)", result.is_error, &result.text),
        Event::Warning(text) => warning(&text),
        _ => {}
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
