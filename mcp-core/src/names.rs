//! Tool names that every model provider accepts.

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 64;
const HASH_LENGTH: usize = 8;

/// Whether `name` is 1 to 64 letters, digits, `_` or `-`, and begins with a letter or `_`.
pub fn is_portable(name: &str) -> bool {
    name.len() <= MAX_LENGTH && name.starts_with(can_lead) && name.chars().all(is_allowed)
}

/// A portable name for `name`: the name itself if it already is one.
///
/// Any other name is cleaned and gets a hash of the original. The result thus depends on that
/// name alone, so it stays the same when other tools come and go, and `files.read` never takes
/// the place of `files/read` or `files_read`. Route by a table of the results, and treat two equal
/// ones as a clash.
pub fn portable(name: &str) -> String {
    if is_portable(name) {
        return name.to_owned();
    }
    let lead = (!name.starts_with(can_lead)).then_some('_');
    let cleaned = name.chars().map(|c| if is_allowed(c) { c } else { '_' });
    let stem: String = lead.into_iter().chain(cleaned).take(MAX_LENGTH - HASH_LENGTH - 1).collect();
    let [a, b, c, d, ..] = Sha256::digest(name).0;
    format!("{stem}_{:08x}", u32::from_be_bytes([a, b, c, d]))
}

/// A server's name as a tool prefix: each run of other characters becomes one `_`.
pub fn prefix_from(server_name: &str) -> String {
    let words: Vec<_> = server_name.split(|c| !is_allowed(c)).filter(|w| !w.is_empty()).collect();
    match words.join("_") {
        prefix if prefix.is_empty() => portable(server_name),
        prefix if prefix.starts_with(can_lead) => prefix,
        prefix => format!("_{prefix}"),
    }
}

fn can_lead(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
