//! Other people's text, made fit to read. The templates escape it.

use std::fmt::Display;

use mcp_core::{Json, text::printable};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The most of one text that a page shows.
const MAX_CHARS: usize = 200_000;
const MAX_INDENT: usize = 24;

pub(super) fn url_encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `text` with what a browser would hide or obey written as escapes: a model reads all of it.
pub(super) fn visible(text: &str) -> String {
    let end = text.char_indices().nth(MAX_CHARS).map_or(text.len(), |(end, _)| end);
    let mut shown = String::with_capacity(end);
    for c in printable(&text[..end].replace("\r\n", "\n")).chars() {
        let is_invisible = matches!(
            c,
            '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}'
        );
        if is_invisible { shown.extend(c.escape_unicode()) } else { shown.push(c) }
    }
    if end < text.len() {
        shown += &format!("\n… and {} more bytes, which are not shown", grouped(text.len() - end));
    }
    shown
}

/// The beginning of a text, for a row of a list.
pub(super) fn summary(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth(200) {
        Some((end, _)) => visible(&text[..end]) + "…",
        None => visible(text),
    }
}

/// A message as the API words it, with a capital and a full stop.
pub(super) fn sentence(message: &str) -> String {
    let mut chars = message.trim_end_matches('.').chars();
    let first = chars.next().unwrap_or(' ').to_ascii_uppercase();
    visible(&format!("{first}{}.", chars.as_str()))
}

/// A whole number with commas between its thousands.
pub(super) fn grouped(number: impl Display) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

pub(super) fn duration(milliseconds: &f64) -> String {
    match *milliseconds {
        short if short < 10.0 => format!("{short:.1} ms"),
        medium if medium < 1000.0 => format!("{medium:.0} ms"),
        long => format!("{:.1} s", long / 1000.0),
    }
}

/// The day of a time in RFC 3339.
pub(super) fn day(time: &str) -> &str {
    time.split('T').next().unwrap_or(time)
}

/// A time in RFC 3339, to the second. The script shows it in the reader's own zone.
pub(super) fn moment(time: &str) -> String {
    format!("{} UTC", time.split(['.', 'Z']).next().unwrap_or(time).replace('T', " "))
}

/// JSON with a member on each line. It works on the text, so that no number is rounded.
pub(super) fn indented(json: &Json) -> String {
    let mut out = String::new();
    let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
    let break_line = |out: &mut String, depth: usize| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
    };
    for (position, c) in json.as_str().char_indices() {
        if out.len() > 4 * MAX_CHARS {
            out += &json.as_str()[position..];
            break;
        }
        if in_string {
            (in_string, is_escaped) = (is_escaped || c != '"', !is_escaped && c == '\\');
            out.push(c);
            continue;
        }
        if c.is_whitespace() {
            continue;
        }
        let (has_opened, closes) = (out.ends_with(['{', '[']), matches!(c, '}' | ']'));
        depth = depth + usize::from(has_opened) - usize::from(closes);
        if has_opened != closes || out.ends_with(',') {
            break_line(&mut out, depth);
        }
        out.push(c);
        in_string = c == '"';
        if c == ':' {
            out.push(' ');
        }
    }
    visible(&out)
}
