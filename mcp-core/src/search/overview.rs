//! Tells a model what there is to search for.

use std::fmt::Write;

use super::{ServerInfo, keywords};

const MAX_NAME_BYTES: usize = 64;
/// With less room for each server, the start of a description says less than its keywords.
const MIN_SENTENCE_BYTES: usize = 100;
/// How much is said of each server: the first of these with which the whole fits.
const SUMMARY_BYTES: [usize; 5] = [160, 80, 48, 24, 0];

/// A line for each server, in at most `max_bytes`. Each server comes with the names of its tools,
/// which stand in for a description that it lacks.
///
/// Descriptions are shortened to fit. If the names alone do not fit, the last line counts the rest.
pub fn overview<'a, Names: IntoIterator<Item = &'a str>>(
    servers: impl IntoIterator<Item = (ServerInfo<'a>, Names)>,
    max_bytes: usize,
) -> String {
    let (servers, tools): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
    let is_crowded = servers.len() > 2 && servers.len() * MIN_SENTENCE_BYTES > max_bytes;
    let keywords = if is_crowded { keywords::of_each(&servers) } else { Vec::new() };
    let summarize = |(index, (server, tools)): (usize, (&ServerInfo<'a>, Names))| {
        let description = keywords.get(index).map(String::as_str).or(server.description);
        let summary = match description.filter(|text| !text.trim().is_empty()) {
            Some(description) => one_line(description.split_whitespace(), " ", SUMMARY_BYTES[0]),
            None => {
                one_line(tools.into_iter().flat_map(str::split_whitespace), ", ", SUMMARY_BYTES[0])
            }
        };
        (one_line(server.name.split_whitespace(), " ", MAX_NAME_BYTES), summary)
    };
    let servers: Vec<_> = servers.iter().zip(tools).enumerate().map(summarize).collect();
    let line = |(name, summary): &(String, String), bytes: usize| match shortened(summary, bytes) {
        "" => format!("- {name}\n"),
        summary => format!("- {name}: {summary}\n"),
    };
    let mut whole =
        SUMMARY_BYTES.iter().map(|&bytes| servers.iter().map(|it| line(it, bytes)).collect());
    whole.find(|text: &String| text.len() <= max_bytes).unwrap_or_else(|| {
        let room = max_bytes.saturating_sub(format!("- and {} more\n", servers.len()).len());
        let mut text = String::new();
        let mut left = servers.len();
        for line in servers.iter().map(|server| line(server, 0)) {
            if text.len() + line.len() > room {
                break;
            }
            text.push_str(&line);
            left -= 1;
        }
        _ = writeln!(text, "- and {left} more");
        text
    })
}

fn one_line<'a>(words: impl Iterator<Item = &'a str>, separator: &str, bytes: usize) -> String {
    let mut line = String::new();
    for word in words {
        if line.len() > bytes {
            break;
        }
        line.extend([if line.is_empty() { "" } else { separator }, word]);
    }
    shortened(&line, bytes).into()
}

/// Cuts between words, where there are any.
fn shortened(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let start = &text[..text.floor_char_boundary(bytes)];
    let space = start.rfind(' ').filter(|&at| at > bytes / 2);
    start[..space.unwrap_or(start.len())].trim_end_matches([',', ' '])
}
