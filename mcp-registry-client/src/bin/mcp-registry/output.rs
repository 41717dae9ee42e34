//! Everything that reaches the terminal passes through here, so control codes always show as text.

use std::{
    borrow::Cow,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use indicatif::{ProgressBar, ProgressFinish};
use mcp_core::text::{printable, printable_line};
use serde::Serialize;

/// Writes lines to standard output. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    if text.is_empty() { Ok(()) } else { print_to_reader(text).map(drop) }
}

/// Likewise, and returns whether the reader is still there.
pub fn print_to_reader(text: &str) -> Result<bool> {
    match writeln!(io::stdout(), "{}", printable(text.trim_end_matches('\n'))) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}

/// Writes a line to standard error.
pub fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", printable(text.as_ref()));
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(escape_strings(&serde_json::to_string_pretty(value)?))
}

/// JSON or TOML in which whatever a terminal would act on is a `\u` escape, so that it still parses.
pub fn escape_strings(document: &str) -> String {
    let mut escaped = String::new();
    for c in document.chars() {
        match printable(c.encode_utf8(&mut [0; 4])) {
            Cow::Borrowed(_) => escaped.push(c),
            // Only white space between tokens can be a bare carriage return.
            Cow::Owned(_) if c == '\r' => {}
            Cow::Owned(_) => escaped += &format!("\\u{:04x}", c as u32),
        }
    }
    escaped
}

/// Aligned columns, wrapped to the terminal's width. An empty `header` gives none.
pub fn table<const N: usize>(
    header: &[&str],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    if !header.is_empty() {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| clip(&printable_line(&cell), 1000))));
    for column in table.column_iter_mut() {
        // Only the last column wraps, so that names, ids and URLs can be copied.
        let width = match column.index + 1 == N {
            true => ColumnConstraint::LowerBoundary(Width::Fixed(24)),
            false => ColumnConstraint::ContentWidth,
        };
        column.set_padding((0, 2)).set_constraint(width);
    }
    table.trim_fmt()
}

/// Labels and their whole values, one pair a line.
pub fn details<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    pairs
        .into_iter()
        .map(|(label, value)| format!("{label:<14} {}\n", printable_line(&value)))
        .collect()
}

/// The start of a description, for a table.
pub fn summary(text: Option<&str>) -> String {
    clip(text.unwrap_or_default().trim().lines().next().unwrap_or_default(), 80)
}

fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `word` as a POSIX shell would need it, so that its ends are plain to see and it can be pasted.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "@%+=:,./_-".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", printable_line(word).replace('\'', r"'\''"))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shows a spinner on standard error while `work` runs, if that is a terminal.
pub async fn spin<T>(message: &str, work: impl Future<Output = T>) -> T {
    let spinner = ProgressBar::new_spinner()
        .with_message(printable_line(message).into_owned())
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(80));
    work.await
}

#[derive(clap::Args)]
pub struct Confirm {
    /// Do not ask first. Nothing is asked without a terminal either
    #[arg(short, long)]
    yes: bool,
}

impl Confirm {
    pub fn ask(&self, question: &str) -> Result<()> {
        if self.yes || !has_terminal() { Ok(()) } else { ask(question) }
    }
}

/// Whether there is a person to ask.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Fails unless the answer is yes.
pub fn ask(question: &str) -> Result<()> {
    write!(io::stderr(), "{} [y/N] ", printable_line(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
    Ok(())
}
