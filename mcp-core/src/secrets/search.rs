//! Finds secrets in a text, however they are spelled there.
//!
//! One automaton looks for each secret as it is, in base64 and in hex, and also for the escapes
//! that could stand for one of its characters. Only a text with such an escape is decoded.

use std::{collections::BTreeMap, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind, packed};
use base64::{
    Engine,
    engine::GeneralPurpose,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};

use super::{
    Secret,
    escapes::{Escaping, SHORT_ESCAPES},
};

pub(super) const REDACTED: &str = "[redacted]";
/// The base64 of anything shorter would turn up by chance in a large image.
const MIN_ENCODED_BYTES: usize = 7;
/// A shorter run of letters or of digits can be a part of an honest word or number.
const MIN_UNMISTAKABLE_BYTES: usize = 12;
/// Enough for a URL in JSON in JSON.
const MAX_LAYERS: usize = 3;
/// The automaton knows only the start of each spelling, so a long token costs no more to add.
const PREFIX_BYTES: usize = 8;

enum Pattern {
    Secret,
    /// A secret such as `admin`, which counts only as a whole word.
    Word,
    /// A secret inside encoded data, with asterisks of the same length in the same encoding.
    /// They keep the data decodable and every offset in it right.
    Encoded(String),
    Escape(Escaping),
}

/// A place that holds a secret.
pub(super) struct Hit<'a> {
    pub range: Range<usize>,
    pub replacement: &'a str,
    pub is_word: bool,
}

/// Finds the starts of the patterns.
enum Automaton {
    /// Far quicker to build, which counts where each run has its own token. It takes few patterns.
    Vectorised(packed::Searcher),
    General(AhoCorasick),
}

impl Automaton {
    fn new<'a>(prefixes: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let vectorised = packed::Builder::new().extend(prefixes.clone()).build();
        vectorised.map(Self::Vectorised).unwrap_or_else(|| {
            let mut general = AhoCorasick::builder();
            // A DFA would only cost memory.
            general.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::ContiguousNFA));
            let general = general.build(prefixes);
            Self::General(general.expect("settings are far smaller than its limit of gigabytes"))
        })
    }

    fn next_start(&self, text: &[u8], from: usize) -> Option<usize> {
        let found = match self {
            Self::Vectorised(searcher) => searcher.find_in(text, (from..text.len()).into()),
            Self::General(automaton) => automaton.find(Input::new(text).range(from..)),
        };
        found.map(|found| found.start())
    }
}

pub(super) struct Search {
    automaton: Automaton,
    /// Sorted by their text.
    patterns: Vec<(String, Pattern)>,
    /// The bytes that some spelling of some secret has.
    alphabet: [bool; 256],
}

impl Search {
    pub fn new(secrets: &[Secret]) -> Self {
        let mut patterns: BTreeMap<_, _> =
            secrets.iter().flat_map(|secret| spellings(secret.expose())).collect();
        let mut alphabet = [false; 256];
        patterns.keys().flat_map(|it| it.bytes()).for_each(|it| alphabet[usize::from(it)] = true);
        for (escape, escaping) in escapes_of(&alphabet) {
            patterns.entry(escape).or_insert(Pattern::Escape(escaping));
        }
        // Text that is escaped twice hides the start of each escape behind another one. Half of
        // a surrogate pair then stands alone, and reads as U+FFFD.
        "%\\\u{fffd}".bytes().for_each(|byte| alphabet[usize::from(byte)] = true);
        let automaton =
            Automaton::new(patterns.keys().map(|it| &it.as_bytes()[..it.len().min(PREFIX_BYTES)]));
        Self { automaton, patterns: patterns.into_iter().collect(), alphabet }
    }

    /// One scan with no allocation. If it says no, `text` holds no secret under any escapes.
    pub fn may_find_in(&self, text: &[u8]) -> bool {
        self.next_match(text, 0).is_some()
    }

    /// The places of the secrets in `text`, in order and apart from each other.
    pub fn find(&self, text: &[u8]) -> Vec<Hit<'_>> {
        self.find_within(text, MAX_LAYERS)
    }

    /// Like [`find`](Self::find) for the inside of a JSON string. No place splits an escape.
    pub fn find_in_json_string(&self, text: &[u8]) -> Vec<Hit<'_>> {
        self.find_under(Escaping::Json, text, MAX_LAYERS)
    }

    fn find_under(&self, escaping: Escaping, text: &[u8], layers: usize) -> Vec<Hit<'_>> {
        let mut hits = self.find_within(&escaping.decode(text), layers - 1);
        let offsets = hits.iter_mut().flat_map(|hit| [&mut hit.range.start, &mut hit.range.end]);
        escaping.locate(text, offsets);
        hits
    }

    fn find_within(&self, text: &[u8], layers: usize) -> Vec<Hit<'_>> {
        let (mut hits, mut from) = (Vec::new(), 0);
        let mut worth_decoding = [false; Escaping::ALL.len()];
        while let Some((found, pattern)) = self.next_match(text, from) {
            from = found.start + 1;
            let (replacement, is_word) = match pattern {
                Pattern::Secret => (REDACTED, false),
                Pattern::Encoded(asterisks) => (asterisks.as_str(), false),
                Pattern::Word if stands_alone(text, found.clone()) => (REDACTED, true),
                Pattern::Word => {
                    // The letter before it may be the end of an escape such as `\n` or `%3D`.
                    let before = &text[found.start.saturating_sub(6)..found.start];
                    worth_decoding[Escaping::Json as usize] |= before.contains(&b'\\');
                    worth_decoding[Escaping::Percent as usize] |= before.contains(&b'%');
                    continue;
                }
                Pattern::Escape(escaping) => {
                    worth_decoding[*escaping as usize] = true;
                    continue;
                }
            };
            from = found.end;
            hits.push(Hit { range: found, replacement, is_word });
        }
        for escaping in Escaping::ALL {
            if layers > 0 && worth_decoding[escaping as usize] {
                hits.extend(self.find_under(escaping, text, layers));
            }
        }
        hits.sort_by_key(|hit| (hit.range.start, std::cmp::Reverse(hit.range.end)));
        hits.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(next.range.end);
            }
            overlaps
        });
        hits
    }

    /// The longest pattern at the first place that has one.
    fn next_match(&self, text: &[u8], mut from: usize) -> Option<(Range<usize>, &Pattern)> {
        loop {
            let start = self.automaton.next_start(text, from)?;
            let rest = &text[start..];
            let up_to = self.patterns.partition_point(|(spelling, _)| spelling.as_bytes() <= rest);
            let candidates = self.patterns[..up_to].iter().rev();
            let found = candidates
                .take_while(|(spelling, _)| spelling.as_bytes().first() == rest.first())
                .find(|(it, pattern)| {
                    rest.starts_with(it.as_bytes()) && self.counts(pattern, rest)
                });
            if let Some((spelling, pattern)) = found {
                return Some((start..start + spelling.len(), pattern));
            }
            from = start + 1;
        }
    }

    /// The escape of a character that no secret has does not count.
    fn counts(&self, pattern: &Pattern, text: &[u8]) -> bool {
        let Pattern::Escape(escaping) = pattern else { return true };
        let is_known = |byte: &u8| self.alphabet[usize::from(*byte)];
        escaping.read(text).is_some_and(|escape| escape.bytes().iter().all(is_known))
    }
}

fn stands_alone(text: &[u8], range: Range<usize>) -> bool {
    let neighbours = [text[..range.start].last(), text.get(range.end)];
    !neighbours.into_iter().flatten().any(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

fn spellings(secret: &str) -> Vec<(String, Pattern)> {
    let is_all = |test: fn(&u8) -> bool| secret.as_bytes().iter().all(test);
    let is_word = secret.len() < MIN_UNMISTAKABLE_BYTES
        && (is_all(u8::is_ascii_alphabetic) || is_all(u8::is_ascii_digit));
    let mut spellings = vec![
        // As in a form.
        (secret.replace(' ', "+"), Pattern::Secret),
        (secret.to_owned(), if is_word { Pattern::Word } else { Pattern::Secret }),
    ];
    if secret.len() >= MIN_ENCODED_BYTES && !is_word {
        let asterisks = "*".repeat(secret.len());
        for engine in [&BASE64_STANDARD_NO_PAD, &BASE64_URL_SAFE_NO_PAD] {
            spellings.extend((0..3).map(|offset| {
                let encode = |text| base64_at(engine, offset, text);
                (encode(secret), Pattern::Encoded(encode(&asterisks)))
            }));
        }
        for encode in [hex::encode::<&str>, hex::encode_upper::<&str>] {
            spellings.push((encode(secret), Pattern::Encoded(encode(&asterisks))));
        }
    }
    spellings
}

/// The characters that `text` alone decides when it starts `offset` bytes into a group of three.
fn base64_at(engine: &GeneralPurpose, offset: usize, text: &str) -> String {
    let encoded = engine.encode([&[0; 2][..offset], text.as_bytes()].concat());
    encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
}

/// How the escapes begin that can stand for a byte of `alphabet`.
fn escapes_of(alphabet: &[bool; 256]) -> Vec<(String, Escaping)> {
    let bytes = (0..=u8::MAX).filter(|byte| alphabet[usize::from(*byte)]);
    let unicode = if bytes.clone().all(|byte| byte.is_ascii()) { "\\u00" } else { "\\u" };
    let short = SHORT_ESCAPES.iter().filter(|(_, byte)| alphabet[usize::from(*byte)]);
    let json = short.map(|(sign, _)| format!("\\{}", char::from(*sign))).chain([unicode.into()]);
    // No encoder of URLs escapes a letter or a digit.
    let signs = bytes.filter(|byte| !byte.is_ascii_alphanumeric()).chain([b'%']);
    let percent = signs.flat_map(|byte| [format!("%{byte:02X}"), format!("%{byte:02x}")]);
    json.map(|it| (it, Escaping::Json)).chain(percent.map(|it| (it, Escaping::Percent))).collect()
}
