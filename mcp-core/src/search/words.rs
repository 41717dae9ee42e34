//! Turns text into the terms that are compared.

use std::{borrow::Cow, collections::HashSet, sync::LazyLock};

use frostem::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// A longer word is an id or encoded data, which nobody searches for.
const MAX_WORD_LENGTH: usize = 128;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| stop_words::get("en").iter().copied().collect());

/// The stem of a word, or one or two characters of a script without spaces.
pub(super) struct Term {
    pub text: String,
    /// Whether it says little by itself: a word such as `the` or `off`, or one character of several.
    pub is_weak: bool,
    /// How much it adds to the length of its text. Terms that overlap add up to the words they cover.
    pub words: f32,
}

/// The terms of `text`. A name such as `getUserByID` gives its parts, and also the whole.
pub(super) fn terms(text: &str) -> Vec<Term> {
    let stemmer = Stemmer::new(Algorithm::English);
    let mut terms = Vec::new();
    let stem = |word: String, words: f32| Term {
        is_weak: STOP_WORDS.contains(&*word),
        text: stemmer.stem(&word).into(),
        words,
    };
    let characters: Vec<char> = without_accents(text).chars().collect();
    for run in characters.chunk_by(|a, b| Script::of(*a) == Script::of(*b)) {
        match Script::of(run[0]) {
            Script::Spaced if run.len() <= MAX_WORD_LENGTH => {
                let parts = parts_of_name(run);
                let whole = (parts.len() > 1).then(|| parts.concat());
                terms.extend(parts.into_iter().map(|part| stem(part, 1.0)));
                terms.extend(whole.map(|whole| stem(whole, 0.0)));
            }
            // Most Chinese words have two characters, and pairs find them without a dictionary.
            Script::Unspaced => {
                let term = |characters: &[char], is_weak, words| Term {
                    text: characters.iter().collect(),
                    is_weak,
                    words,
                };
                terms.extend(run.windows(1).map(|single| term(single, run.len() > 1, 0.5)));
                terms.extend(run.windows(2).map(|pair| term(pair, false, 0.0)));
            }
            Script::Spaced | Script::Separator => {}
        }
    }
    terms
}

/// The letters and digits of a name, so that `get_user` and `getUser` are the same.
pub(super) fn letters_and_digits(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Also makes full-width letters plain ones.
fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}')).nfc().collect()
}

#[derive(PartialEq)]
enum Script {
    Spaced,
    Unspaced,
    Separator,
}

impl Script {
    fn of(character: char) -> Self {
        match character {
            // Thai and Lao, Burmese, Khmer.
            '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => {
                Self::Unspaced
            }
            '_' => Self::Spaced,
            _ if !character.is_alphanumeric() => Self::Separator,
            // Japanese and Chinese. Korean has spaces, but joins endings to its words.
            '\u{3005}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}' => {
                Self::Unspaced
            }
            _ => Self::Spaced,
        }
    }
}

/// Splits at `_`, around digits and where the case changes: `HTTPServer2` is `http`, `server`, `2`.
fn parts_of_name(name: &[char]) -> Vec<String> {
    let mut parts = Vec::new();
    for word in name.split(|c| *c == '_').filter(|word| !word.is_empty()) {
        let starts = (1..word.len()).filter(|&at| begins_part(word[at - 1], &word[at..]));
        let mut start = 0;
        for end in starts.chain([word.len()]) {
            parts.push(word[start..end].iter().flat_map(|c| c.to_lowercase()).collect());
            start = end;
        }
    }
    parts
}

fn begins_part(previous: char, rest: &[char]) -> bool {
    let is_lowercase = |at: usize| rest.get(at).is_some_and(|c| c.is_lowercase());
    // The `s` of `URLs` is a plural, not the start of a word.
    let is_plural = rest.get(1) == Some(&'s') && !is_lowercase(2);
    previous.is_numeric() != rest[0].is_numeric()
        || rest[0].is_uppercase() && (previous.is_lowercase() || is_lowercase(1) && !is_plural)
}
