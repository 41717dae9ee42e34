//! Describes the form that a value must have, and brings JSON text into it.

use std::borrow::Cow;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use mcp_core::Json;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Revision;

/// JSON text, borrowed for as long as nothing in it has changed.
pub(super) type Text<'a> = Cow<'a, str>;

pub(super) enum Shape {
    String,
    Boolean,
    /// A whole number that is not negative.
    Count,
    /// A number from 0 to 1.
    Fraction,
    Timestamp,
    Base64,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// Members that are not named may be anything.
    Object(&'static [Member]),
    Custom(for<'a> fn(&mut Repairer, &'a str) -> Option<Text<'a>>),
}

pub(super) struct Member {
    name: &'static str,
    shape: &'static Shape,
    need: Need,
}

enum Need {
    Optional,
    Required,
    /// It is required, and this JSON stands in for it.
    Default(&'static str),
}

pub(super) const fn optional(name: &'static str, shape: &'static Shape) -> Member {
    Member { name, shape, need: Need::Optional }
}

pub(super) const fn required(name: &'static str, shape: &'static Shape) -> Member {
    Member { name, shape, need: Need::Required }
}

pub(super) const fn or_else(
    name: &'static str,
    shape: &'static Shape,
    json: &'static str,
) -> Member {
    Member { name, shape, need: Need::Default(json) }
}

/// One level of an object. Of a repeated key the last counts, as it does for the SDKs.
pub(super) struct Object<'a> {
    original: &'a str,
    members: IndexMap<String, Text<'a>>,
    is_changed: bool,
}

impl<'a> Object<'a> {
    pub fn read(original: &'a str) -> Option<Self> {
        // PHP writes an empty map as `[]`.
        if original == "[]" {
            return Some(Self { original, members: IndexMap::new(), is_changed: true });
        }
        let members = read::<IndexMap<String, &RawValue>>(original)?;
        let members = members.into_iter().map(|(name, value)| (name, value.get().into())).collect();
        Some(Self { original, members, is_changed: false })
    }

    /// A member that has not been changed.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        match self.members.get(name)? {
            Cow::Borrowed(text) => Some(text),
            Cow::Owned(_) => None,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// Sets or removes a member, and says whether that is a change.
    pub fn set(&mut self, name: &str, value: Option<Text<'a>>) -> bool {
        let is_same = match (self.members.get(name), &value) {
            (Some(old), Some(new)) => std::ptr::eq::<str>(&**old, &**new) || old == new,
            (old, new) => old.is_none() && new.is_none(),
        };
        if !is_same {
            self.is_changed = true;
            match value {
                Some(value) => self.members.insert(name.to_owned(), value),
                None => self.members.shift_remove(name),
            };
        }
        !is_same
    }

    pub fn into_text(self) -> Text<'a> {
        if !self.is_changed {
            return self.original.into();
        }
        let members =
            self.members.iter().map(|(name, value)| format!("{}:{value}", Json::of(name)));
        format!("{{{}}}", Vec::from_iter(members).join(",")).into()
    }
}

pub(super) fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    serde_json::from_str(text).ok()
}

pub(super) fn quoted(text: &str) -> Text<'static> {
    serde_json::Value::from(text).to_string().into()
}

pub(super) struct Repairer {
    pub revision: Revision,
    /// The members that lead to the value at hand.
    path: Vec<&'static str>,
    pub notes: IndexSet<String>,
    /// How many notes were made, repeated ones included.
    noted: usize,
}

impl Repairer {
    pub fn new(revision: Revision) -> Self {
        Self { revision, path: Vec::new(), notes: IndexSet::new(), noted: 0 }
    }

    /// Records the rest of a sentence about the value at hand.
    pub fn note(&mut self, what: &str) {
        self.noted += 1;
        self.notes.insert(format!("`{}` {what}", self.path.join(".")));
    }

    /// `text` in the form of `shape`, or `None` if it has no clear meaning in that form.
    pub fn mend<'a>(&mut self, shape: &Shape, text: &'a str) -> Option<Text<'a>> {
        let keep_if = |fits: bool| fits.then_some(text.into());
        match shape {
            Shape::String => keep_if(text.starts_with('"')),
            Shape::Boolean => match text {
                "true" | "1" | "\"true\"" => Some("true".into()),
                "false" | "0" | "\"false\"" => Some("false".into()),
                _ => None,
            },
            Shape::Count => keep_if(read::<f64>(text).is_some_and(|it| {
                const MAX_EXACT: f64 = ((1_u64 << 53) - 1) as f64;
                it.fract() == 0.0 && (0.0..=MAX_EXACT).contains(&it)
            })),
            Shape::Fraction => keep_if(read(text).is_some_and(|it: f64| (0.0..=1.0).contains(&it))),
            Shape::Timestamp => timestamp(text),
            Shape::Base64 => base64(text),
            Shape::OneOf(words) => keep_if(words.contains(&&*read::<String>(text)?)),
            Shape::List(item) => self.list(item, text),
            Shape::Object(members) => self.object(members, Object::read(text)?),
            Shape::Custom(mend) => mend(self, text),
        }
    }

    fn list<'a>(&mut self, shape: &Shape, text: &'a str) -> Option<Text<'a>> {
        let Some(items) = read::<Vec<&RawValue>>(text) else {
            let lone = if text == "{}" { "".into() } else { self.mend(shape, text)? };
            return Some(format!("[{lone}]").into());
        };
        let mended = Vec::from_iter(items.iter().filter_map(|item| self.mend(shape, item.get())));
        if mended.len() < items.len() {
            self.note("has invalid items, which are left out");
        } else if items.iter().zip(&mended).all(|(old, new)| std::ptr::eq(old.get(), &**new)) {
            return Some(text.into());
        }
        Some(format!("[{}]", mended.join(",")).into())
    }

    pub fn object<'a>(&mut self, members: &[Member], mut object: Object<'a>) -> Option<Text<'a>> {
        for member in members {
            self.path.push(member.name);
            let is_usable = self.member(member, &mut object);
            self.path.pop();
            is_usable?;
        }
        Some(object.into_text())
    }

    /// `None` if the object cannot do without the member.
    fn member(&mut self, Member { name, shape, need }: &Member, object: &mut Object) -> Option<()> {
        if matches!(object.members.get(*name), Some(Cow::Owned(_))) {
            // Our own text, which is in form already.
            return Some(());
        }
        // As Python's models write a name when they are dumped without their aliases.
        let in_snake_case = || {
            let alias = object.names().find(|it| it.replace('_', "").eq_ignore_ascii_case(name));
            object.get(alias?)
        };
        let given = match need {
            Need::Optional => object.get(name),
            Need::Required | Need::Default(_) => object.get(name).or_else(in_snake_case),
        };
        let noted = self.noted;
        let mended = given.filter(|text| *text != "null").and_then(|text| self.mend(shape, text));
        let (value, note) = match (mended, need) {
            (Some(value), _) => (Some(value), "is not of the specified form, and is mended".into()),
            (None, Need::Required) => return None,
            (None, Need::Optional) => (None, "is not valid, and is left out".into()),
            (None, Need::Default(json)) => (
                Some((*json).into()),
                Cow::from(format!("is missing or invalid, and becomes `{json}`")),
            ),
        };
        // A note from further in says more.
        if object.set(name, value) && self.noted == noted {
            self.note(&note);
        }
        Some(())
    }
}

/// The SDKs want RFC 3339 at its narrowest: with a `T`, seconds, and a `Z` or a whole offset.
fn timestamp(text: &str) -> Option<Text<'_>> {
    let written: String = read(text)?;
    let time: Timestamp = written.parse().ok()?;
    let digits_as_zeros = written.replace(|c: char| c.is_ascii_digit(), "0");
    let zone = digits_as_zeros.strip_prefix("0000-00-00T00:00:00");
    let zone = zone.map(|it| it.strip_prefix('.').map_or(it, |it| it.trim_start_matches('0')));
    let is_narrow = matches!(zone, Some("Z" | "+00:00" | "-00:00"))
        && &written[17..19] != "60"
        && !written.contains("+24:");
    Some(if is_narrow { text.into() } else { quoted(&time.to_string()) })
}

/// JavaScript's `atob` decides. It takes white space, and needs no padding.
fn base64(text: &str) -> Option<Text<'_>> {
    const ATOB: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_padding_mode(DecodePaddingMode::Indifferent)
            .with_decode_allow_trailing_bits(true),
    );
    let is_valid = |encoded: &str| {
        let is_padded_right = !encoded.ends_with('=') || encoded.len().is_multiple_of(4);
        let mut decoder = base64::read::DecoderReader::new(encoded.as_bytes(), &ATOB);
        is_padded_right && std::io::copy(&mut decoder, &mut std::io::sink()).is_ok()
    };
    if is_valid(text.strip_prefix('"')?.strip_suffix('"')?) {
        return Some(text.into());
    }
    let mut encoded: String = read(text)?;
    encoded.retain(|c| !c.is_ascii_whitespace());
    if is_valid(&encoded) {
        return Some(text.into());
    }
    // A whole `data:` URL, or the alphabet for URLs.
    let bare = encoded.split_once(";base64,").map_or(&*encoded, |(_, bare)| bare);
    let standard = bare.trim_end_matches('=').replace('-', "+").replace('_', "/");
    Some(quoted(&ATOB.encode(ATOB.decode(standard).ok()?)))
}
