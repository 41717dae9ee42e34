//! Gathers the targets of a schema's references under `$defs`, the one place where every provider
//! looks for them.

use std::collections::{HashMap, HashSet, VecDeque};

use mcp_core::{Json, JsonObject, names};
use percent_encoding::percent_decode_str;

/// A pointer longer than this leads deeper than any schema is kept.
const MAX_POINTER_KEYS: usize = 128;

pub(super) struct References<'a> {
    document: &'a Json,
    /// The members of each object and list that a pointer has led through, by its own pointer.
    opened: HashMap<String, JsonObject>,
    renamed: HashMap<String, Option<String>>,
    names: HashSet<String>,
    pending: VecDeque<(String, Json)>,
}

impl<'a> References<'a> {
    pub fn within(document: &'a Json) -> Self {
        Self {
            document,
            opened: HashMap::new(),
            renamed: HashMap::new(),
            names: HashSet::new(),
            pending: VecDeque::new(),
        }
    }

    /// What to write in place of `reference`, or `None` if its target is not in this schema.
    /// Nothing is ever fetched.
    pub fn relocate(&mut self, reference: &str) -> Option<String> {
        if matches!(reference, "#" | "#/") {
            return Some("#".into());
        }
        if let Some(known) = self.renamed.get(reference) {
            return known.clone();
        }
        let relocated = self.follow(reference).map(|(key, target)| {
            let mut name = names::portable(&key);
            if !self.names.insert(name.clone()) {
                name = names::portable(reference);
            }
            self.pending.push_back((name.clone(), target));
            format!("#/$defs/{name}")
        });
        self.renamed.insert(reference.into(), relocated.clone());
        relocated
    }

    /// A target that has yet to be put under `$defs`, with its name there.
    pub fn next_target(&mut self) -> Option<(String, Json)> {
        self.pending.pop_front()
    }

    /// The last key of the pointer, and the value there.
    fn follow(&mut self, reference: &str) -> Option<(String, Json)> {
        let pointer = percent_decode_str(reference.strip_prefix("#/")?).decode_utf8().ok()?;
        let (mut key, mut value) = (String::new(), self.document.clone());
        let mut path = String::new();
        for (depth, escaped) in pointer.split('/').enumerate() {
            if depth == MAX_POINTER_KEYS {
                return None;
            }
            key = escaped.replace("~1", "/").replace("~0", "~");
            let members = self.opened.entry(path.clone()).or_insert_with(|| members(&value));
            value = members.get(&key)?.clone();
            path.extend(["/", escaped]);
        }
        Some((key, value))
    }
}

fn members(container: &Json) -> JsonObject {
    container.to_object().unwrap_or_else(|| {
        let list = container.parse::<Vec<Json>>().unwrap_or_default();
        list.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
    })
}
