//! Names that every model provider and every client accepts.

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 64;
const HASH_LENGTH: usize = 8;
/// The parameter of a gateway's URL that asks for tool names of at most this many characters.
pub const LENGTH_PARAMETER: &str = "max-name-length";
/// The least that [`shortened`] can be asked for.
pub const MIN_SHORTENED_LENGTH: usize = 16;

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
    format!("{stem}_{}", short_hash(name))
}

/// `name` if it has at most `length` bytes, and otherwise its beginning and a hash of it.
pub fn shortened(name: &str, length: usize) -> std::borrow::Cow<'_, str> {
    if name.len() <= length {
        return name.into();
    }
    let kept = name.floor_char_boundary(length.max(MIN_SHORTENED_LENGTH) - HASH_LENGTH - 1);
    format!("{}_{}", &name[..kept], short_hash(name)).into()
}

/// The beginning of the longer name, if `short` has the form that [`shortened`] gives.
pub fn kept_by_shortening(short: &str) -> Option<&str> {
    let (kept, hash) = short.rsplit_once('_')?;
    (hash.len() == HASH_LENGTH && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(kept)
}

/// Whether `short` is what [`shortened`] makes of the longer `name`.
pub fn is_shortened_to(name: &str, short: &str) -> bool {
    name.len() > short.len()
        && kept_by_shortening(short).is_some_and(|kept| name.starts_with(kept))
        && shortened(name, short.len()) == short
}

/// A server's name as a tool prefix: each run of other characters becomes one `_`.
pub fn prefix_from(server_name: &str) -> String {
    match words(server_name).join("_") {
        prefix if prefix.is_empty() => portable(server_name),
        prefix if prefix.starts_with(can_lead) => prefix,
        prefix => format!("_{prefix}"),
    }
}

/// A server's name as every client accepts it in a config file: its words, joined with `-`.
#[cfg(feature = "config")]
pub(crate) fn config_key(server_name: &str) -> String {
    let mut words = words(server_name);
    words.retain(|word| *word != "-");
    if words.is_empty() { format!("server-{}", short_hash(server_name)) } else { words.join("-") }
}

fn words(name: &str) -> Vec<&str> {
    name.split(|c| !is_allowed(c)).filter(|word| !word.is_empty()).collect()
}

fn short_hash(name: &str) -> String {
    hex::encode(&Sha256::digest(name)[..HASH_LENGTH / 2])
}

fn can_lead(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
