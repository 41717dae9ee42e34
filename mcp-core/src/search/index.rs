//! An inverted index that changes one server at a time.
//!
//! The `bm25` crate weighs each tool's terms. Its own scorer is not used, since it visits every
//! term of every matching tool, and has no place for a filter or for embeddings.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
};

use super::{Document, Query, document::TermId};

/// The share of meaning in a score, when there are embeddings. Words have the rest.
const MEANING_SHARE: f32 = 0.7;

/// Searchable tools, grouped by server. `T` is what a search returns for a tool.
#[derive(Debug, Clone)]
pub struct Index<T> {
    /// A tool keeps its slot until its server changes.
    slots: Vec<Option<(T, Document)>>,
    free_slots: Vec<u32>,
    slots_of_server: HashMap<String, Vec<u32>>,
    /// For each term, the tools that have it and its weight in each.
    postings: HashMap<TermId, Vec<(u32, f32)>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            free_slots: Vec::new(),
            slots_of_server: HashMap::new(),
            postings: HashMap::new(),
        }
    }
}

impl<T> Index<T> {
    /// Replaces the tools of one server. `key` is any id that stays the same for that server.
    pub fn set_server(&mut self, key: &str, tools: impl IntoIterator<Item = (T, Document)>) {
        self.remove_server(key);
        let slots = tools.into_iter().map(|(tool, document)| self.insert(tool, document)).collect();
        self.slots_of_server.insert(key.into(), slots);
    }

    fn insert(&mut self, tool: T, document: Document) -> u32 {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            u32::try_from(self.slots.len() - 1).expect("memory runs out long before slots do")
        });
        for &(term, weight) in &document.0.weights {
            self.postings.entry(term).or_default().push((slot, weight));
        }
        self.slots[slot as usize] = Some((tool, document));
        slot
    }

    /// Forgets the tools of one server.
    pub fn remove_server(&mut self, key: &str) {
        let Some(slots) = self.slots_of_server.remove(key) else { return };
        let mut terms = HashSet::new();
        for (_, document) in slots.iter().filter_map(|&slot| self.slots[slot as usize].take()) {
            terms.extend(document.0.weights.iter().map(|(term, _)| *term));
        }
        for term in terms {
            let Some(postings) = self.postings.get_mut(&term) else { continue };
            postings.retain(|&(slot, _)| self.slots[slot as usize].is_some());
            if postings.is_empty() {
                self.postings.remove(&term);
            }
        }
        self.free_slots.extend(slots);
    }

    /// The tools that have yet to be embedded, for [`Embedder`](super::Embedder).
    pub fn unembedded(&self) -> Vec<Document> {
        let documents = self.slots.iter().flatten().map(|(_, document)| document);
        documents.filter(|document| document.0.vector.get().is_none()).cloned().collect()
    }

    /// Up to `limit` of the tools that are `visible`, best first.
    ///
    /// Without embeddings, a tool that shares no word with the query is not found.
    pub fn search(
        &self,
        query: &Query,
        limit: usize,
        mut visible: impl FnMut(&T) -> bool,
    ) -> Vec<&T> {
        let mut scores = self.scores_by_words(query);
        if let Some(vector) = &query.vector {
            self.add_meaning(&mut scores, vector, &mut visible);
        }
        // A better hit sorts first, so the worst of the best so far is on top.
        let mut best = BinaryHeap::new();
        for (slot, score) in scores.into_iter().enumerate().filter(|(_, score)| *score > 0.0) {
            let Some((tool, document)) = &self.slots[slot] else { continue };
            // Positive floats sort as their bits do.
            let hit = (Reverse(score.to_bits()), &document.0.sort_key, slot);
            let is_contender = best.len() < limit || best.peek().is_some_and(|worst| hit < *worst);
            if is_contender && visible(tool) {
                best.push(hit);
                if best.len() > limit {
                    best.pop();
                }
            }
        }
        let slots = best.into_sorted_vec().into_iter().flat_map(|(.., slot)| &self.slots[slot]);
        slots.map(|(tool, _)| tool).collect()
    }

    fn scores_by_words(&self, query: &Query) -> Vec<f32> {
        let mut scores = vec![0.0; self.slots.len()];
        let tools = (self.slots.len() - self.free_slots.len()) as f32;
        for (term, weight_in_query) in &query.weights {
            let Some(postings) = self.postings.get(term) else { continue };
            let with_term = postings.len() as f32;
            let rarity = ((tools - with_term + 0.5) / (with_term + 0.5)).ln_1p();
            for &(slot, weight) in postings {
                scores[slot as usize] += weight_in_query * rarity * weight;
            }
        }
        scores
    }

    /// Blends in each tool's similarity to the query, with both scores scaled to run from 0 to 1.
    fn add_meaning(&self, scores: &mut [f32], query: &[f32], mut visible: impl FnMut(&T) -> bool) {
        let mut similarities = Vec::with_capacity(scores.len());
        for (slot, score) in self.slots.iter().zip(&mut *scores) {
            // Hidden tools must not set the scale.
            let slot = slot.as_ref().filter(|(tool, _)| visible(tool));
            *score = if slot.is_some() { *score } else { 0.0 };
            let vector = slot.and_then(|(_, document)| document.0.vector.get());
            similarities.push(vector.filter(|it| it.len() == query.len()).map(|it| dot(it, query)));
        }
        let known = || similarities.iter().flatten().copied();
        let (lowest, highest) = (known().fold(0.0, f32::min), known().fold(0.0, f32::max));
        // If only words such as `to` match, the best of those must not be scaled up to a full score.
        let best_by_words = scores.iter().copied().fold(1.0, f32::max);
        for (score, similarity) in scores.iter_mut().zip(&similarities) {
            let words = *score / best_by_words;
            // A tool that has yet to be embedded is judged by its words alone.
            let meaning =
                similarity.map_or(words, |it| (it - lowest) / (highest - lowest).max(f32::EPSILON));
            *score = MEANING_SHARE * meaning + (1.0 - MEANING_SHARE) * words;
        }
    }
}

/// Sums in eight lanes, which the compiler turns into vector instructions.
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let lanes = a_chunks.iter().zip(b_chunks).fold([0.0; 8], |sums: [f32; 8], (a, b)| {
        std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])
    });
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
