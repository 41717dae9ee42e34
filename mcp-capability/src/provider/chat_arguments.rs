//! A call's arguments from the pieces of a Chat Completions stream.
//!
//! The pieces should simply be joined. But some servers begin with `{}`, some send everything so far
//! in each piece, and some repeat the whole at the end.

use mcp_core::Json;
use serde_json::{Deserializer, value::RawValue};

/// Values nested deeper than this count as equal only if their text is.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(super) struct Arguments {
    /// Every piece, joined.
    joined: String,
    /// The same, less each version that a later piece repeats.
    without_repeats: String,
    /// Where the latest version begins in `without_repeats`.
    latest: usize,
}

impl From<&str> for Arguments {
    fn from(text: &str) -> Self {
        Self { joined: text.into(), without_repeats: text.into(), latest: 0 }
    }
}

impl Arguments {
    pub fn push(&mut self, piece: &str) {
        self.joined.push_str(piece);
        if piece.trim_start().starts_with('{') {
            let latest = self.without_repeats[self.latest..].trim_start();
            if piece.trim_start().starts_with(latest) {
                self.without_repeats.truncate(self.latest);
            } else if is_whole(latest) {
                self.latest = self.without_repeats.len();
            }
        }
        self.without_repeats.push_str(piece);
    }

    /// Whether `piece` begins the arguments of another call, rather than going on with these or
    /// sending them again.
    pub fn are_followed_by(&self, piece: &str) -> bool {
        let latest = self.without_repeats[self.latest..].trim();
        let is_resent = || match (latest.parse(), piece.parse()) {
            (Ok(earlier), Ok(later)) => is_blank(&later) || grows_into(&earlier, &later, 0),
            (earlier, _) => earlier.is_ok_and(|earlier| is_blank(&earlier)),
        };
        piece.starts_with('{') && is_whole(latest) && !is_resent()
    }

    /// The arguments. If the pieces contradict each other, they come back joined, and the model is
    /// told that they are not valid.
    pub fn finish(self) -> String {
        if serde_json::from_str::<&RawValue>(&self.joined).is_ok() {
            return self.joined;
        }
        final_version(&self.without_repeats).map_or(self.joined, |json| json.as_str().into())
    }
}

fn is_whole(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<&RawValue>(text).is_ok()
}

fn is_blank(version: &Json) -> bool {
    matches!(version.as_str(), "null" | r#""""#)
        || version.to_object().is_some_and(|members| members.is_empty())
}

/// The last of several JSON values in a row, if it holds everything that the others do.
fn final_version(text: &str) -> Option<Json> {
    Deserializer::from_str(text).into_iter::<Json>().try_fold(
        Json::empty_object(),
        |earlier, later| {
            let later = later.ok()?;
            if is_blank(&later) {
                Some(earlier)
            } else {
                grows_into(&earlier, &later, 0).then_some(later)
            }
        },
    )
}

/// Whether `earlier` could be a snapshot of `later`, taken while the model was still writing it.
fn grows_into(earlier: &Json, later: &Json, depth: usize) -> bool {
    if earlier == later || depth == MAX_DEPTH {
        return earlier == later;
    }
    let grows = |earlier: &Json, later: &Json| grows_into(earlier, later, depth + 1);
    if let (Some(earlier), Some(later)) = (earlier.to_object(), later.to_object()) {
        return earlier
            .iter()
            .all(|(name, it)| later.get(name).is_some_and(|later| grows(it, later)));
    }
    if let (Ok(earlier), Ok(later)) = (earlier.parse::<Vec<Json>>(), later.parse::<Vec<Json>>()) {
        return earlier.len() <= later.len()
            && earlier.iter().zip(&later).all(|(a, b)| grows(a, b));
    }
    // Of two different texts or numbers, neither is safe to drop: they may be those of two calls.
    matches!((earlier.parse::<String>(), later.parse::<String>()), (Ok(a), Ok(b)) if a == b || a.is_empty())
}
