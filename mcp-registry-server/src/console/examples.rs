//! The values that a README leaves for its reader to fill in, such as `<YOUR_TOKEN>`.

use mcp_core::{
    Secret,
    registry::{McpServerUpdate, Patch},
};

const MAX_CHARS: usize = 100;
const MAX_PER_VALUE: usize = 8;
const TELLING_WORDS: [&str; 4] = ["your", "changeme", "placeholder", "xxx"];
const TELLING_PATHS: [&str; 4] = ["/path/to", "path/to", "/users/username", "/home/username"];

/// Each value of a server that may hold an example, with a label for its place.
pub(super) fn values(server: &mut McpServerUpdate) -> Vec<(String, &mut Secret)> {
    let McpServerUpdate { url, headers, args, env, .. } = server;
    let mut values = Vec::new();
    if let Patch::Value(url) = url {
        values.push(("URL".to_owned(), url));
    }
    if let Patch::Value(args) = args {
        values.extend((1..).zip(args).map(|(number, arg)| (format!("Argument {number}"), arg)));
    }
    for pairs in [headers, env] {
        if let Patch::Value(pairs) = pairs {
            values.extend(pairs.iter_mut().map(|(name, value)| (name.clone(), value)));
        }
    }
    values
}

/// The parts of a value that stand for something of the reader's own.
pub(super) fn find(value: &str) -> Vec<&str> {
    let bracketed = value.split_inclusive('>').filter(|piece| piece.ends_with('>'));
    let mut found = Vec::from_iter(bracketed.filter_map(|piece| Some(&piece[piece.rfind('<')?..])));
    if found.is_empty() {
        let separators: &[char] =
            if value.contains("://") { &['/', '?', '&', '=', ':', '@'] } else { &['='] };
        let parts = value.split(separators).map(|part| part.trim_start_matches("Bearer ").trim());
        found.extend(parts.filter(|part| is_example(part)));
    }
    found.retain(|example| example.len() <= MAX_CHARS);
    found.truncate(MAX_PER_VALUE);
    found
}

/// `value` with what was typed in place of `example`. People also type the whole value, such as
/// `Bearer abc` for `Bearer <TOKEN>`, and the text around the example is then not doubled.
pub(super) fn fill(value: &str, example: &str, typed: &str) -> String {
    let Some((before, after)) = value.split_once(example) else { return value.into() };
    let inner = typed.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    [before, inner.unwrap_or(typed), after].concat()
}

fn is_example(text: &str) -> bool {
    let lower = text.to_lowercase();
    lower.split(|c: char| !c.is_alphanumeric()).any(|word| TELLING_WORDS.contains(&word))
        || TELLING_PATHS.iter().any(|path| lower.starts_with(path))
        || lower.contains("xxxx")
        || lower.ends_with("...")
}
