//! Reads a large, well-formed reply with SIMD, and notes where the parts of its result are.
//!
//! That takes one pass. Whoever looks into the result later reads only its small parts.

use std::{fmt, ops::Range, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use sonic_rs::LazyValue;

use crate::{Json, json::Excerpt};

/// Below this, a copy and a second reading cost less than the notes.
const MIN_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply<'a> {
    jsonrpc: &'a str,
    id: i64,
    #[serde(borrow)]
    result: Members<'a>,
}

/// A result, or one of its blocks.
struct Members<'a>(Vec<(&'a str, Member<'a>)>);

enum Member<'a> {
    Blocks(Vec<Members<'a>>),
    Other(LazyValue<'a>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key()? {
            let member = match name {
                "content" => Member::Blocks(map.next_value()?),
                _ => Member::Other(map.next_value()?),
            };
            self.0.push((name, member));
        }
        Ok(self)
    }
}

/// A reply's id and result. `None` for a small message, and for any but a reply of the usual form.
pub fn read(text: &str) -> Option<(i64, Json)> {
    if text.len() < MIN_BYTES {
        return None;
    }
    let reply = sonic_rs::from_str(text).ok().filter(|it: &Reply<'_>| it.jsonrpc == "2.0")?;
    let (_, result) = Source(text, text.into()).object(&reply.result)?;
    Some((reply.id, result))
}

/// The text that was read, and the copy that its large parts share.
struct Source<'a>(&'a str, Arc<str>);

/// A value and its place in the text.
type Placed = (Range<usize>, Json);

impl Source<'_> {
    /// Names are borrowed from the text, so they tell where their values are.
    fn object(&self, members: &Members<'_>) -> Option<Placed> {
        let member = |(name, member): &(&str, Member<'_>)| {
            let start = self.0.as_bytes().element_offset(name.as_bytes().first()?)?;
            let (value, json) = match member {
                Member::Blocks(blocks) => {
                    let blocks = blocks.iter().map(|it| Some((String::new(), self.object(it)?)));
                    self.container('[', blocks.collect::<Option<_>>()?, ']')?
                }
                Member::Other(value) => {
                    let after_name = &self.0[start + name.len() + 1..];
                    let rest = after_name.trim_start_matches([' ', '\t', '\n', '\r', ':']);
                    let at = self.0.len() - rest.len();
                    self.place(at..at + value.as_raw_str().len(), None)?
                }
            };
            Some(((*name).to_owned(), (start..value.end, json)))
        };
        self.container('{', members.0.iter().map(member).collect::<Option<_>>()?, '}')
    }

    /// It reaches from the bracket before its first part to the one after its last.
    fn container(&self, open: char, parts: Vec<(String, Placed)>, close: char) -> Option<Placed> {
        let ((_, (first, _)), (_, (last, _))) = (parts.first()?, parts.last()?);
        let start = self.0[..first.start].rfind(open)?;
        let end = last.end + self.0[last.end..].find(close)? + 1;
        self.place(start..end, Some(parts.into_iter().map(|(name, it)| (name, it.1)).collect()))
    }

    fn place(&self, range: Range<usize>, parts: Option<Vec<(String, Json)>>) -> Option<Placed> {
        let json = match range.len() < MIN_BYTES {
            true => self.0[range.clone()].parse().ok()?,
            false => Json::shared(Excerpt { message: self.1.clone(), range: range.clone(), parts }),
        };
        Some((range, json))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Values of which about a quarter are valid.
    fn nearly_json() -> impl Strategy<Value = String> {
        let tokens = r#"{ } [ ] , : " "a" "a": \ \u 00e9 zz \n \x 1 0 - . e true nul null é"#;
        let tokens = Vec::from_iter(tokens.split(' ').chain([" ", "\t", "\u{1}"]));
        let noise = prop::collection::vec(prop::sample::select(tokens), 0..4);
        let frames = [("", ""), ("\"", "\""), ("[", "]"), ("{\"a\": ", "}")];
        (noise, prop::sample::select(frames.to_vec()))
            .prop_map(|(noise, (open, close))| format!("{open}{}{close}", noise.concat()))
    }

    fn large_reply_with(odd: &str) -> String {
        let long = r#"\"é"#.repeat(5000);
        let block = format!(r#"{{ "a":{odd} , "text" : "{long}","a":{odd} }}"#);
        let result = format!(r#"{{"content":[ {{"]":{odd}}},{block} ],"b":{odd}}}"#);
        format!(r#"{{"jsonrpc":"2.0","result": {result} ,"id":7}}"#)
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
        fn it_reads_what_serde_json_reads(odd in nearly_json()) {
            let text = large_reply_with(&odd);
            let plain = text.parse::<Json>().ok().and_then(|it| it.to_object());
            match (read(&text), plain) {
                (Some((_, ours)), Some(plain)) => {
                    assert_same_parts(&ours, &plain["result"]);
                }
                (ours, plain) => prop_assert!(ours.is_none() && plain.is_none()),
            }
        }
    }
}
