//! Gives a client only what its revision and the official SDKs accept.
//!
//! Those SDKs check each message strictly, and one odd tool makes them throw away a whole list. So
//! what has one clear meaning is mended, and the rest is left out. What is acceptable already keeps
//! its very text. The rules are those of the TypeScript SDKs 1 and 2 and the Python SDK together.

mod content;
mod output_schema;
mod shape;
mod shapes;

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use mcp_core::{
    Json, Tool,
    protocol::{Interim, method, revision},
};
use quick_cache::{Weighter, sync::Cache};

use self::shape::{Repairer, Shape};

const CACHE_BYTES: u64 = 16 << 20;

/// The revisions that differ in what a client accepts, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Revision {
    /// 2024-11-05.
    First,
    /// 2025-03-26 added sounds.
    WithAudio,
    /// 2025-06-18 added links to resources.
    WithLinks,
    /// 2026-07-28 allows any schema, and any value as structured content.
    Modern,
}

impl Revision {
    /// A legacy revision that is not named is taken for the newest.
    pub fn of_legacy(name: Option<&str>) -> Self {
        let [.., with_audio, first] = &revision::LEGACY;
        match name {
            Some(name) if name == first.as_str() => Self::First,
            Some(name) if name == with_audio.as_str() => Self::WithAudio,
            _ => Self::WithLinks,
        }
    }
}

/// An item of the list that `method` returns, or `None` if it must be left out.
pub(crate) fn definition(method: &str, item: Json, revision: Revision) -> Option<Json> {
    // By a keyed hash of the text, so that each definition is examined once however it is listed.
    static SEEN: LazyLock<(RandomState, Cache<u64, Verdict, BySize>)> =
        LazyLock::new(|| (RandomState::new(), Cache::with_weighter(10_000, CACHE_BYTES, BySize)));
    let Some(shape) = shapes::of_item(method) else { return Some(item) };
    let key = SEEN.0.hash_one((method, revision == Revision::Modern, item.as_str()));
    let verdict = SEEN.1.get(&key).unwrap_or_else(|| {
        let verdict = Verdict::of(shape, &item, revision);
        SEEN.1.insert(key, verdict.clone());
        verdict
    });
    verdict.apply_to(item)
}

/// The form that the result of one method must have.
#[derive(Clone, Copy)]
pub(crate) struct ResultForm {
    shape: Option<&'static Shape>,
    is_call: bool,
}

impl ResultForm {
    pub fn of(method: &str) -> Self {
        Self { shape: shapes::of_result(method), is_call: method == method::TOOLS_CALL }
    }

    pub fn apply(self, result: Json, revision: Revision) -> Json {
        let Some(shape) = self.shape else { return result };
        if self.is_call && content::is_plain_text_result(&result) || Interim::of(&result).is_some()
        {
            return result;
        }
        // Nothing can stand in for a result that is beyond repair, so the client reports it.
        Verdict::of(shape, &result, revision).apply_to(result.clone()).unwrap_or(result)
    }
}

/// A sentence for an editor about each change that some client sees in a tool's definition.
pub(crate) fn changes_to(tool: &Tool) -> Vec<String> {
    let [legacy, modern] = [Revision::WithLinks, Revision::Modern].map(|revision| {
        let mut repairer = Repairer::new(revision);
        repairer.mend(&shapes::TOOL, tool.definition().as_str());
        repairer.notes
    });
    let sentence = |note: &String| match (tool.name(), modern.contains(note)) {
        (name, true) => format!("tool {name:?}: {note}"),
        (name, false) => format!("tool {name:?}, for clients before {}: {note}", revision::MODERN),
    };
    legacy.union(&modern).map(sentence).collect()
}

#[derive(Clone)]
enum Verdict {
    Acceptable,
    Mended(Json),
    Unusable,
}

impl Verdict {
    fn of(shape: &Shape, json: &Json, revision: Revision) -> Self {
        match Repairer::new(revision).mend(shape, json.as_str()) {
            Some(Cow::Borrowed(text)) if std::ptr::eq(text, json.as_str()) => Self::Acceptable,
            Some(text) => text.parse().map_or(Self::Unusable, Self::Mended),
            None => Self::Unusable,
        }
    }

    fn apply_to(self, original: Json) -> Option<Json> {
        match self {
            Self::Acceptable => Some(original),
            Self::Mended(mended) => Some(mended),
            Self::Unusable => None,
        }
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<u64, Verdict> for BySize {
    fn weight(&self, _: &u64, verdict: &Verdict) -> u64 {
        const ENTRY_BYTES: u64 = 128;
        match verdict {
            Verdict::Mended(json) => ENTRY_BYTES + json.as_str().len() as u64,
            Verdict::Acceptable | Verdict::Unusable => ENTRY_BYTES,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    /// JSON made of the protocol's own words, so that it is often nearly right.
    fn nearly_mcp() -> impl Strategy<Value = Value> {
        let words = |text: &'static str| prop::sample::select(Vec::from_iter(text.split(' ')));
        let leaf = prop_oneof![
            words("text image audio resource resource_link object array user QQ== _-8 true #/x (")
                .prop_map(Value::from),
            prop::sample::select(vec![json!(null), json!(true), json!(1), json!(-2.5)]),
        ];
        let keys = words(
            "name type text data mimeType mime_type uri content contents messages role resource \
             annotations priority lastModified structuredContent isError inputSchema outputSchema \
             properties required $ref pattern icons src _meta arguments",
        );
        leaf.prop_recursive(4, 48, 6, move |inner| {
            prop_oneof![
                1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                3 => prop::collection::vec((keys.clone(), inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_has_been_mended_is_acceptable(mut value in nearly_mcp()) {
            if let Some(members) = value.as_object_mut() {
                members.entry("name").or_insert("n".into());
            }
            let results = [method::TOOLS_CALL, method::PROMPTS_GET, method::RESOURCES_READ];
            let items = [method::TOOLS_LIST, method::PROMPTS_LIST, method::RESOURCES_LIST];
            let all = results.map(shapes::of_result).into_iter().chain(items.map(shapes::of_item));
            let text = value.to_string();
            for shape in all.flatten() {
                for revision in [Revision::First, Revision::WithLinks, Revision::Modern] {
                    if let Some(mended) = Repairer::new(revision).mend(shape, &text) {
                        let again = Verdict::of(shape, &mended.parse().unwrap(), revision);
                        prop_assert!(matches!(again, Verdict::Acceptable), "{mended}");
                    }
                }
            }
        }
    }
}
