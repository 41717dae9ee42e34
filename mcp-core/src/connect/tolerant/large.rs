//! Reads a large, well-formed reply with SIMD, and notes where the parts of its result are.
//!
//! The reply is validated once. Whoever looks into the result later reads only its small parts.

use std::sync::Arc;

use serde::Deserialize;
use sonic_rs::LazyValue;

use super::Frame;
use crate::{Json, json::Excerpt};

/// Below this, a copy and a second reading cost less than the notes.
const MIN_BYTES: usize = 16 << 10;
/// A result, its list of blocks, and each block.
const LEVELS: usize = 3;
/// More than this is data, which nobody takes apart.
const MAX_PARTS: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply<'a> {
    #[serde(rename = "jsonrpc")]
    _version: &'a str,
    id: i64,
    #[serde(borrow)]
    result: LazyValue<'a>,
}

/// `None` for a small message, and for any but a plain reply with an object for its result.
pub fn read(text: &str) -> Option<Frame> {
    if text.len() < MIN_BYTES {
        return None;
    }
    let Reply { id, result, .. } = sonic_rs::from_str(text).ok()?;
    let source = Source { text, copy: text.into() };
    let result = source.json(result, LEVELS).filter(Json::is_object)?;
    Some(Frame::Reply { id: Some(id), outcome: Ok(result), is_marked: true })
}

struct Source<'a> {
    text: &'a str,
    copy: Arc<str>,
}

impl Source<'_> {
    fn json(&self, value: LazyValue<'_>, levels: usize) -> Option<Json> {
        let raw = value.as_raw_str();
        if raw.len() < MIN_BYTES {
            return raw.parse().ok();
        }
        let start = self.text.as_bytes().element_offset(raw.as_bytes().first()?)?;
        let range = start..start + raw.len();
        let parts = levels.checked_sub(1).and_then(|levels| self.parts(value, levels));
        Some(Json::shared(Excerpt { message: self.copy.clone(), range, parts }))
    }

    fn parts(&self, value: LazyValue<'_>, levels: usize) -> Option<Vec<(String, Json)>> {
        let members = value.clone().into_object_iter().into_iter().flatten();
        let items = value.clone().into_array_iter().into_iter().flatten();
        let parts = members.chain(items.map(|item| Ok(("".into(), item?))));
        let parts: Vec<_> = parts.take(MAX_PARTS + 1).collect::<sonic_rs::Result<_>>().ok()?;
        let parts = Some(parts).filter(|parts| (1..=MAX_PARTS).contains(&parts.len()))?;
        parts.into_iter().map(|(name, it)| Some((name.into(), self.json(it, levels)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Replies that are large, and valid about a quarter of the time.
    fn nearly_json() -> impl Strategy<Value = String> {
        let tokens = r#"{ } [ ] , : " "a" "a": \ \u 00e9 zz \n \x 1 0 - . e true nul null é"#;
        let tokens = Vec::from_iter(tokens.split(' ').chain([" ", "\t", "\u{1}"]));
        let noise = prop::collection::vec(prop::sample::select(tokens), 0..4);
        let frames = [("", ""), ("\"", "\""), ("[", "]"), ("{\"a\": ", "}")];
        (noise, prop::sample::select(frames.to_vec())).prop_map(|(noise, (open, close))| {
            let (odd, long) = (format!("{open}{}{close}", noise.concat()), "\\\"é".repeat(5000));
            let block = format!(r#"{{"a":{odd} , "text" : "{long}","\u0061":{odd}}}"#);
            format!(r#"{{"jsonrpc":"2.0","result": {{"content":[{odd},{block} ]}} ,"id":7}}"#)
        })
    }

    fn assert_same_parts(ours: &Json, plain: &Json) {
        assert_eq!((ours, Json::of(ours)), (plain, plain.clone()));
        assert_eq!((ours.to_object(), ours.to_array()), (plain.to_object(), plain.to_array()));
        let parts = |json: &Json| {
            let members = json.to_object().into_iter().flat_map(|it| it.into_values());
            members.chain(json.to_array().into_iter().flatten()).collect::<Vec<_>>()
        };
        parts(ours).iter().zip(parts(plain)).for_each(|(a, b)| assert_same_parts(a, &b));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_reads_what_serde_json_reads(text in nearly_json()) {
            let plain = text.parse::<Json>().ok().and_then(|it| it.to_object());
            match (read(&text), plain) {
                (Some(Frame::Reply { outcome: Ok(ours), .. }), Some(plain)) => {
                    assert_same_parts(&ours, &plain["result"]);
                }
                (ours, plain) => prop_assert!(ours.is_none() && plain.is_none()),
            }
        }
    }
}
