//! The words that tell one server from the others.
//!
//! Most descriptions begin alike, with "A Model Context Protocol server that provides". An
//! overview that has room for a few words of each must skip those.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::ServerInfo;

/// Of each description, only so many words are read.
const MAX_WORDS: usize = 64;
/// A word is common if more than one server in so many uses it.
const COMMON_ONE_IN: usize = 16;

/// Each server's description without the common words, and without those of its name.
pub(super) fn of_each(servers: &[ServerInfo<'_>]) -> Vec<String> {
    let described = Vec::from_iter(servers.iter().map(|it| words(it.description.unwrap_or(""))));
    let mut uses = HashMap::<&str, usize>::new();
    for word in described.iter().flat_map(IndexMap::keys) {
        *uses.entry(word).or_default() += 1;
    }
    let most_uses = (servers.len() / COMMON_ONE_IN).max(2);
    let keywords = servers.iter().zip(&described).map(|(server, description)| {
        let name = words(server.name);
        let telling = description
            .iter()
            .filter(|(word, _)| uses[word.as_str()] <= most_uses && !name.contains_key(*word));
        Vec::from_iter(telling.map(|(_, as_written)| *as_written)).join(" ")
    });
    keywords.collect()
}

/// Each word once, by its lower case.
fn words(text: &str) -> IndexMap<String, &str> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1);
    words.take(MAX_WORDS).map(|word| (word.to_lowercase(), word)).collect()
}
