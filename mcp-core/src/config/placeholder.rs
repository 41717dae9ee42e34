//! The values that a README leaves for its reader to fill in, such as `<YOUR_TOKEN>`.

use std::hash::{Hash, Hasher};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::Secret;

const MAX_BYTES: usize = 100;
const MAX_PER_VALUE: usize = 8;
/// Letters alone, so that `REPLACE_ME` and `replace-me` are one.
const TELLING_WORDS: [&str; 4] = ["changeme", "replaceme", "placeholder", "xxx"];
/// What follows "your" in one word, as in `yourApiKey`.
const OWNED_THINGS: [&str; 10] =
    ["key", "token", "secret", "pass", "name", "user", "domain", "host", "company", "org"];
const TELLING_PATHS: [&str; 3] = ["path/to", "/users/username", "/home/username"];
/// What would end a password or a parameter of a URL.
const URL_SYNTAX: &AsciiSet =
    &CONTROLS.add(b' ').add(b'@').add(b':').add(b'/').add(b'?').add(b'#').add(b'&').add(b'+');

/// A part of an entry that stands for a value of the reader's own.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placeholder {
    /// The entry's name.
    pub entry: String,
    /// Where it stands, such as `URL`, `Argument 2` or the name of a header.
    pub place: String,
    /// As it is written, which may be blank. It could be a real secret that looks like an example.
    pub text: Secret,
}

impl Hash for Placeholder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.entry, &self.place, self.text.expose()).hash(state);
    }
}

/// The placeholders in a value. Each is as short as it can be, so that what is around it stays.
pub(super) fn find(value: &str) -> Vec<&str> {
    let is_url = value.contains("://");
    let mut found = Vec::new();
    for piece in value.split_inclusive('>') {
        let opening = piece.rfind('<').filter(|_| piece.ends_with('>'));
        let (before, bracketed) = piece.split_at(opening.unwrap_or(piece.len()));
        found.extend(parts(before, is_url).flat_map(examples_in));
        let is_address = bracketed.contains('@') && !is_example(bracketed);
        let names_regex_group = before.ends_with("(?") || before.ends_with("(?P");
        found.extend(opening.filter(|_| !is_address && !names_regex_group).map(|_| bracketed));
    }
    found.retain(|text| text.len() <= MAX_BYTES);
    found.truncate(MAX_PER_VALUE);
    found
}

/// Splits a URL, a mount, a header or JSON into its values.
fn parts(text: &str, is_url: bool) -> impl Iterator<Item = &str> {
    let separators = if is_url { "=,;\"':/?&@" } else { "=,;\"':" };
    let ends = text.match_indices(move |c| separators.contains(c)).map(|(end, _)| end);
    // The colon of `C:\` belongs to its path.
    let ends = ends.filter(|&end| !text[end..].starts_with(":\\")).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

fn examples_in(part: &str) -> Vec<&str> {
    let part = part.trim().trim_start_matches("Bearer ");
    if part.len() > MAX_BYTES {
        return Vec::new();
    }
    let lower = part.to_lowercase();
    let is_path = part.starts_with('/') || part.get(1..3) == Some(":\\");
    let is_example_path = is_path && part.split(' ').next().is_some_and(is_example);
    if lower.starts_with("your ") || lower.ends_with("key here") || is_example_path {
        return vec![part];
    }
    part.split_whitespace().filter(|word| is_example(word) || is_reference(word)).collect()
}

fn is_example(text: &str) -> bool {
    let lower = text.to_lowercase().replace('\\', "/");
    let is_telling = |word: &str| match word.strip_prefix("your") {
        Some("") => lower != "your",
        Some(rest) => OWNED_THINGS.iter().any(|thing| rest.contains(thing)),
        None => TELLING_WORDS.contains(&word),
    };
    lower.split(|c: char| !c.is_alphanumeric()).any(is_telling)
        || TELLING_WORDS.contains(&&*super::document::letters(&lower))
        || TELLING_PATHS.iter().any(|path| lower.contains(path))
        || ["xxxx", "****"].iter().any(|run| lower.contains(run))
        || ["...", "_here", "-here"].iter().any(|end| lower.ends_with(end))
            && !lower.ends_with("/...")
}

/// A variable in a notation that the file's client does not expand.
fn is_reference(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let notations = [("{{", "}}"), ("${", "}"), ("{", "}"), ("$", "")];
    notations.iter().any(|(open, close)| {
        text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).is_some_and(is_name)
    })
}

/// `value` with what was typed in place of `placeholder`. People also type the whole value, such as
/// `https://a.example/ops` for `https://a.example/<TEAM>`, and the rest is then not doubled.
pub(super) fn fill(value: &str, placeholder: &str, typed: &str) -> String {
    let Some((before, after)) = value.split_once(placeholder) else { return value.into() };
    if typed.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)) {
        return typed.into();
    }
    let is_inside_url = before.split_once("://").is_some_and(|(_, rest)| {
        rest.contains('?') || !rest.contains(['/', '@']) && after.contains('@')
    });
    if is_inside_url {
        format!("{before}{}{after}", utf8_percent_encode(typed, URL_SYNTAX))
    } else {
        [before, typed, after].concat()
    }
}
