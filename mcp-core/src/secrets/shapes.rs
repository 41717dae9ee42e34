//! What a value's own text says about it.

use super::names::is_among;

/// Anything shorter is a word such as `v1beta1` or `utf8mb4`.
const MIN_GENERATED_BYTES: usize = 8;
const MAX_WORD_BYTES: usize = 24;
/// Enough for a date such as `20250514`.
const MAX_NUMBER_DIGITS: usize = 8;
const FILE_ENDINGS: &str =
    "cjs crt csv db dll exe jar js json md mjs pem py rb sh sqlite toml ts txt yaml yml";

/// Whether a value that nothing names must be taken for a key.
pub(super) fn looks_like_a_key(value: &str) -> bool {
    let calls_itself_one = pieces(value).count() > 1
        && pieces(value).any(|piece| matches!(piece, "password" | "secret" | "token"));
    value.len() >= MIN_GENERATED_BYTES
        && (calls_itself_one || !is_readable(value))
        && !is_path_or_package(value)
}

/// Long enough for a password, and not one of the words that servers' addresses are made of.
pub(super) fn is_one_long_word(value: &str) -> bool {
    value.len() >= MIN_GENERATED_BYTES
        && value.chars().all(char::is_alphanumeric)
        && !is_among("localhost messages streamable", value)
}

/// Whether an argument names a file, an image or a package.
pub fn is_path_or_package(value: &str) -> bool {
    let is_scoped = value.strip_prefix('@').and_then(|name| name.split_once('/'));
    let is_file = value.rsplit_once('.').is_some_and(|(_, end)| is_among(FILE_ENDINGS, end));
    let is_server = pieces(value).any(|piece| matches!(piece, "mcp" | "server"))
        && pieces(value).all(|piece| is_word(piece) || piece.len() <= MIN_GENERATED_BYTES);
    let is_plain = !value.contains(['=', '?']) && !value.contains("://");
    is_plain && (is_path(value) || is_scoped.is_some() || is_file || is_server)
}

/// A key in base64 can begin with a slash too, but hardly with a slash and a word.
pub(super) fn is_path(value: &str) -> bool {
    let top_folder = value.strip_prefix('/').and_then(|rest| rest.split_once('/'));
    top_folder.is_some_and(|(top, _)| top.len() > 2 && is_readable(top) && !top.contains('+'))
        || ["./", "../", "~/", ".\\"].iter().any(|start| value.starts_with(start))
        || value.get(1..3) == Some(":\\")
}

/// Made of words and small numbers, where a key mixes digits or capitals into long runs.
pub(super) fn is_readable(text: &str) -> bool {
    // One or two such as `k8s` or `x86` are usual. More are the groups of a licence key.
    let mut odd = pieces(text).filter(|piece| !is_word(piece));
    odd.by_ref().take(2).all(|piece| piece.len() <= 4) && odd.next().is_none()
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|piece| !piece.is_empty())
}

/// Such as `files`, `8080`, `sqlite3`, `500ms` or `html2text`.
fn is_word(piece: &str) -> bool {
    let letters = piece.trim_matches(|letter: char| letter.is_ascii_digit());
    let (first, second) = letters.split_once(['2', '4']).unwrap_or((letters, ""));
    piece.len() - letters.len() <= MAX_NUMBER_DIGITS
        && [first, second].into_iter().all(is_pronounceable)
}

fn is_pronounceable(letters: &str) -> bool {
    if !letters.is_ascii() {
        return letters.chars().all(char::is_alphabetic);
    }
    let capitals = letters.bytes().filter(u8::is_ascii_uppercase).count();
    let mut consonant_runs = letters.split(|letter| "aeiouyAEIOUY".contains(letter));
    letters.bytes().all(|letter| letter.is_ascii_alphabetic())
        && letters.len() <= MAX_WORD_BYTES
        && (capitals <= 2.max(letters.len() / 4) || capitals == letters.len())
        && (letters.len() < 10 || consonant_runs.all(|run| run.len() < 6))
}
