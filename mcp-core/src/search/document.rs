//! Tools and queries, prepared for comparison.

use std::{
    collections::HashMap,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, OnceLock},
};

use bm25::{EmbedderBuilder, TokenEmbedder, Tokenizer};
use serde::Deserialize;

use super::words::{Term, letters_and_digits, terms};
use crate::{Json, JsonObject};

/// How much of one field of a tool is read.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// How much of a query is read, which bounds the time of a search.
const MAX_QUERY_BYTES: usize = 2 << 10;
/// How much is embedded. Small models read no further, and some servers refuse more.
const MAX_EMBEDDED_BYTES: usize = 1200;
/// BM25 compares a text's length with the average. A fixed one lets each server be indexed alone.
const USUAL_WORDS: f32 = 30.0;
/// What a weak term counts, and any term in a tool's context. It is enough to tell `turn_on` from
/// `turn_off`, and to find a tool that has no description.
const MINOR_WEIGHT: f32 = 0.1;
/// Puts a tool first when the query is its name.
const EXACT_NAME_WEIGHT: f32 = 100.0;

/// The hash of a term.
pub(super) type TermId = u64;
/// An embedding of length 1, or an empty one if the endpoint refused the text.
pub(super) type Vector = Arc<[f32]>;

/// The server that a tool belongs to.
#[derive(Debug, Clone, Copy, Default)]
pub struct ServerInfo<'a> {
    /// Its name.
    pub name: &'a str,
    /// What it is for.
    pub description: Option<&'a str>,
}

/// A tool, ready for an [`Index`](super::Index). Clones are cheap.
///
/// Making it is the costly part of indexing, and needs no lock on the index.
#[derive(Clone)]
pub struct Document(pub(super) Arc<Analysis>);

pub(super) struct Analysis {
    /// Decides between equal scores, so that the order of indexing does not.
    pub sort_key: Box<str>,
    pub weights: Box<[(TermId, f32)]>,
    pub embedded_text: Box<str>,
    pub vector: OnceLock<Vector>,
}

impl Document {
    /// Prepares a tool for searching.
    pub fn new(
        server: ServerInfo<'_>,
        name: &str,
        description: Option<&str>,
        input_schema: &Json,
    ) -> Self {
        let description = start_of(description.unwrap_or_default(), MAX_TEXT_BYTES);
        let server_description = start_of(server.description.unwrap_or_default(), MAX_TEXT_BYTES);
        let parameters = parameters(input_schema);
        let parameters = start_of(&parameters, MAX_TEXT_BYTES);
        // The name counts twice, and none of its words is left out.
        let mut own_text = terms(&format!("{name} {name}"));
        own_text.extend(without_stop_words(&format!("{} {description}", server.name)));
        let context = without_stop_words(&format!("{parameters} {server_description}"));
        let context = weigh(&context).map(|(id, weight)| (in_context(id), weight));
        let mut weights: HashMap<_, _> = weigh(&own_text).chain(context).collect();
        for known_as in [name, &format!("{}_{name}", server.name)] {
            weights.insert(exact_name(known_as), 1.0);
        }
        let text = format!("{} {name}: {description}", server.name);
        Self(Arc::new(Analysis {
            sort_key: format!("{}\0{name}", server.name).into(),
            weights: weights.into_iter().collect(),
            embedded_text: start_of(&text, MAX_EMBEDDED_BYTES).into(),
            vector: OnceLock::new(),
        }))
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Document").field(&self.0.sort_key).finish()
    }
}

/// What is searched for.
#[derive(Debug, Clone)]
pub struct Query {
    /// In a fixed order, so that scores are summed alike each time.
    pub(super) weights: Vec<(TermId, f32)>,
    pub(super) vector: Option<Vector>,
}

impl Query {
    /// A query that is matched by its words. Only its first 2 KiB count.
    pub fn new(text: &str) -> Self {
        let text = start_of(text, MAX_QUERY_BYTES);
        let mut weights: Vec<_> = (terms(text).iter())
            .flat_map(|term| {
                let weight = if term.is_weak { MINOR_WEIGHT } else { 1.0 };
                let id = term_id(&term.text);
                [(id, weight), (in_context(id), weight * MINOR_WEIGHT)]
            })
            .chain([(exact_name(text), EXACT_NAME_WEIGHT)])
            .collect();
        weights.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        weights.dedup_by_key(|(term, _)| *term);
        Self { weights, vector: None }
    }
}

pub(super) fn text_to_embed(query: &str) -> &str {
    start_of(query.trim(), MAX_EMBEDDED_BYTES)
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The names and descriptions of a tool's parameters.
fn parameters(input_schema: &Json) -> String {
    #[derive(Deserialize)]
    struct Schema {
        properties: JsonObject,
    }
    #[derive(Deserialize)]
    struct Parameter {
        description: String,
    }
    let mut text = String::new();
    for (name, schema) in input_schema.parse::<Schema>().into_iter().flat_map(|it| it.properties) {
        let description = schema.parse().map(|it: Parameter| it.description).unwrap_or_default();
        text.extend([&*name, " ", &*description, " "]);
    }
    text
}

fn term_id(term: &str) -> TermId {
    let mut hasher = DefaultHasher::new();
    term.hash(&mut hasher);
    hasher.finish()
}

/// A term that no word has, since no word holds `=`.
fn exact_name(name: &str) -> TermId {
    term_id(&format!("={}", letters_and_digits(name)))
}

/// A term in a tool's parameters or its server's description. It has an id of its own, since a
/// description that fifty tools share would otherwise make each of its words look common.
fn in_context(term: TermId) -> TermId {
    !term
}

/// The terms of `text` without its English stop words.
fn without_stop_words(text: &str) -> Vec<Term> {
    let mut terms = terms(text);
    terms.retain(|term| !term.is_weak || !term.text.is_ascii());
    terms
}

/// The BM25 weight of each term of one text.
fn weigh(terms: &[Term]) -> impl Iterator<Item = (TermId, f32)> + use<> {
    // The crate takes the number of terms for the length. Terms overlap, so that would make Chinese
    // text look four times as long as it is. Scaling the average undoes it.
    let words: f32 = terms.iter().map(|term| term.words).sum();
    let average = USUAL_WORDS * terms.len().max(1) as f32 / words.max(1.0);
    let text: String = terms.iter().flat_map(|term| [&*term.text, " "]).collect();
    let weigher = EmbedderBuilder::<TermHasher, SplitAtSpaces>::with_avgdl(average).build();
    weigher.embed(&text).0.into_iter().map(|it| (it.index, it.value))
}

struct TermHasher;

impl TokenEmbedder for TermHasher {
    type EmbeddingSpace = TermId;

    fn embed(term: &str) -> TermId {
        term_id(term)
    }
}

#[derive(Default)]
struct SplitAtSpaces;

impl Tokenizer for SplitAtSpaces {
    fn tokenize(&self, text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }
}
