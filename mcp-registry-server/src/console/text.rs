//! Other people's text, made fit to read. The templates escape it.

use std::fmt::Display;

use mcp_core::{Json, text::revealed};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// The most of one text that a page shows.
const MAX_CHARS: usize = 200_000;
const MAX_INDENT: usize = 24;

pub(super) fn url_encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn url_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `text` with what a browser would hide or obey written as escapes: a model reads all of it.
pub(super) fn visible(text: &str) -> String {
    let end = text.char_indices().nth(MAX_CHARS).map_or(text.len(), |(end, _)| end);
    let mut shown = revealed(&text[..end].replace("\r\n", "\n")).into_owned();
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

/// A message in pieces: a stretch of words, and the code in backticks that follows it.
pub(super) fn words_and_code(message: &str) -> Vec<(&str, Option<&str>)> {
    let (mut pieces, mut rest) = (Vec::new(), message);
    while let Some((words, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        pieces.push((words, Some(code)));
        rest = after;
    }
    pieces.push((rest, None));
    pieces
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
    let (mut depth, mut string_start, mut is_escaped) = (0, None, false);
    let break_line = |out: &mut String, depth: usize| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
    };
    for (position, c) in json.as_str().char_indices() {
        if let Some(start) = string_start {
            if c == '"' && !is_escaped {
                out += &with_letters(&json.as_str()[start..=position]);
                string_start = None;
            }
            is_escaped = !is_escaped && c == '\\';
            continue;
        }
        if out.len() > 4 * MAX_CHARS {
            out += &json.as_str()[position..];
            break;
        }
        if c.is_whitespace() {
            continue;
        }
        let (has_opened, closes) = (out.ends_with(['{', '[']), matches!(c, '}' | ']'));
        depth = depth + usize::from(has_opened) - usize::from(closes);
        if has_opened != closes || out.ends_with(',') {
            break_line(&mut out, depth);
        }
        match c {
            '"' => string_start = Some(position),
            ':' => out += ": ",
            _ => out.push(c),
        }
    }
    visible(&out)
}

/// JSON on one line, with the letters that its escapes stand for if it is a string.
pub(super) fn with_letters(json: &str) -> String {
    serde_json::from_str::<String>(json)
        .map_or_else(|_| json.into(), |it| Json::of(&it).to_string())
}
