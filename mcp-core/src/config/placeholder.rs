//! The values that a README leaves for its reader to fill in, such as `<YOUR_TOKEN>`.

use std::hash::{Hash, Hasher};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::Secret;

const MAX_BYTES: usize = 100;
const MAX_PER_VALUE: usize = 8;
/// Letters alone, so that `REPLACE_ME` and `replace-me` are one.
const TELLING_WORDS: [&str; 4] = ["changeme", "replaceme", "placeholder", "xxx"];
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

/// The placeholders in a value.
pub(super) fn find(value: &str) -> Vec<&str> {
    let bracketed = value.split_inclusive('>').filter(|piece| piece.ends_with('>'));
    let bracketed = bracketed.filter_map(|piece| Some(&piece[piece.rfind('<')?..]));
    // `Bot <bot@example.com>` is an address.
    let mut found = Vec::from_iter(bracketed.filter(|it| !it.contains('@') || is_example(it)));
    if found.is_empty() {
        let separators: &[char] =
            if value.contains("://") { &['/', '?', '&', '=', ':', '@'] } else { &['='] };
        let parts = value.split(separators).map(|part| part.trim_start_matches("Bearer ").trim());
        let parts = parts.filter(|part| part.len() <= MAX_BYTES);
        found.extend(parts.filter(|part| is_example(part) || is_reference(part)));
    }
    found.retain(|text| text.len() <= MAX_BYTES);
    found.truncate(MAX_PER_VALUE);
    found
}

fn is_example(text: &str) -> bool {
    let lower = text.to_lowercase().replace('\\', "/");
    let is_telling = |word: &str| word.starts_with("your") || TELLING_WORDS.contains(&word);
    lower.split(|c: char| !c.is_alphanumeric()).any(is_telling)
        || is_telling(&super::document::letters(&lower))
        || TELLING_PATHS.iter().any(|path| lower.contains(path))
        || lower.contains("xxxx")
        || ["...", "_here", "-here"].iter().any(|end| lower.ends_with(end))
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
