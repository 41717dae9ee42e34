//! Compares tool definitions. Key order, spacing and the spelling of escapes do not count.

use std::collections::BTreeMap;

use mcp_core::{
    Json, Tool,
    registry::{FieldChange, ToolChange, ToolChangeKind},
};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::members::Members;

/// Anything nested more deeply is compared as text.
const MAX_DEPTH: usize = 32;

pub(super) fn same(a: &Tool, b: &Tool) -> bool {
    a.definition() == b.definition() || canonical(a) == canonical(b)
}

/// A tool that was added, removed or changed. Finding it is much cheaper than describing it.
pub(crate) struct Difference<'a> {
    name: &'a str,
    before: Option<&'a Tool>,
    after: Option<&'a Tool>,
}

/// Ordered by tool.
pub(super) fn differences<'a>(
    before: impl IntoIterator<Item = &'a Tool>,
    after: impl IntoIterator<Item = &'a Tool>,
) -> Vec<Difference<'a>> {
    let named = |tool: &'a Tool| (tool.name(), tool);
    paired(before.into_iter().map(named), after.into_iter().map(named))
        .into_iter()
        .filter(|(_, (before, after))| before.zip(*after).is_none_or(|(a, b)| !same(a, b)))
        .map(|(name, (before, after))| Difference { name, before, after })
        .collect()
}

impl<'a> Difference<'a> {
    /// The change, field by field.
    pub(crate) fn describe(&self) -> ToolChange {
        let kind = match (self.before, self.after) {
            (Some(_), Some(_)) => ToolChangeKind::Changed,
            (None, _) => ToolChangeKind::Added,
            (_, None) => ToolChangeKind::Removed,
        };
        let empty = Json::empty_object();
        let side = |tool: Option<&'a Tool>| tool.map_or(&empty, Tool::definition).parse().ok();
        let mut fields = Vec::new();
        compare("", side(self.before), side(self.after), 0, &mut fields);
        let fingerprint = self.after.map(fingerprint);
        ToolChange { tool: self.name.to_owned(), kind, fingerprint, fields }
    }
}

fn fingerprint(tool: &Tool) -> String {
    hex::encode(Sha256::digest(canonical(tool)))
}

fn paired<K: Ord, V>(
    before: impl IntoIterator<Item = (K, V)>,
    after: impl IntoIterator<Item = (K, V)>,
) -> BTreeMap<K, (Option<V>, Option<V>)> {
    let mut pairs: BTreeMap<_, _> =
        before.into_iter().map(|(key, value)| (key, (Some(value), None))).collect();
    for (key, value) in after {
        pairs.entry(key).or_default().1 = Some(value);
    }
    pairs
}

fn compare(
    path: &str,
    before: Option<&RawValue>,
    after: Option<&RawValue>,
    depth: usize,
    found: &mut Vec<FieldChange>,
) {
    // An object with a repeated key is shown whole, so that neither value escapes review.
    let members =
        |value| members_of(value).filter(|it| depth < MAX_DEPTH && !it.has_repeated_key());
    if let (Some(before), Some(after)) = (before.and_then(members), after.and_then(members)) {
        for (key, (before, after)) in paired(before.0, after.0) {
            if before.map(RawValue::get) != after.map(RawValue::get) {
                compare(&extend(path, &key), before, after, depth + 1, found);
            }
        }
        return;
    }
    let text = |value| canonical_at(value, depth);
    if before.map(text) != after.map(text) {
        let (before, after) = (before.map(Json::from), after.map(Json::from));
        found.push(FieldChange { path: path.to_owned(), before, after });
    }
}

fn members_of(value: &RawValue) -> Option<Members<&RawValue>> {
    value.get().starts_with('{').then(|| serde_json::from_str(value.get()).ok())?
}

fn extend(path: &str, key: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-$".contains(c);
    let dot = if path.is_empty() { "" } else { "." };
    if !key.is_empty() && key.chars().all(is_plain) {
        format!("{path}{dot}{key}")
    } else {
        format!("{path}{dot}{}", Json::of(key))
    }
}

fn canonical(tool: &Tool) -> String {
    canonical_at(tool.definition().parse().expect("a definition is JSON"), 0)
}

/// Numbers keep their text, since reading them would round wide ones.
fn canonical_at(value: &RawValue, depth: usize) -> String {
    let (text, inner) = (value.get(), |value| canonical_at(value, depth + 1));
    let rewritten = match text.as_bytes()[0] {
        _ if depth >= MAX_DEPTH => None,
        b'{' => members_of(value).map(|Members(mut members)| {
            members.sort_by(|a, b| a.0.cmp(&b.0));
            let member = |(key, value)| format!("{}:{}", Json::of::<String>(&key), inner(value));
            format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(","))
        }),
        b'[' => serde_json::from_str::<Vec<&RawValue>>(text).ok().map(|items| {
            format!("[{}]", items.into_iter().map(inner).collect::<Vec<_>>().join(","))
        }),
        b'"' => serde_json::from_str::<String>(text).ok().map(|it| Json::of(&it).to_string()),
        _ => None,
    };
    rewritten.unwrap_or_else(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    /// From so few keys and values that two are often equal, or differ in one place.
    fn values() -> impl Strategy<Value = Value> {
        let leaves = prop::sample::select(vec![json!(null), json!(1), json!("1"), json!("é\n")]);
        leaves.prop_recursive(3, 8, 2, |inner| {
            let members = prop::collection::vec(("[a.]", inner.clone()), 0..3);
            prop_oneof![
                prop::collection::vec(inner, 0..2).prop_map(Value::from),
                members.prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_change_is_found_exactly_when_the_values_differ(a in values(), b in values()) {
            let tool = |text: String| Tool::try_from(text.parse::<Json>().unwrap()).unwrap();
            let before = tool(format!(r#"{{"name":"t","x":{a}}}"#));
            for after in [&a, &b] {
                let differs = *after != a;
                let after = tool(format!(r#"{{"x": {after:#}, "name": "t"}}"#).replace('é', r"\u00e9"));
                prop_assert_eq!(fingerprint(&before) != fingerprint(&after), differs);
                let found = differences([&before], [&after]);
                prop_assert_eq!(found.len(), usize::from(differs));
                prop_assert!(found.iter().all(|change| !change.describe().fields.is_empty()));
            }
        }
    }
}
