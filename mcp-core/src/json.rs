use std::{fmt, ops::Range, str::FromStr, sync::Arc};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// Valid JSON, kept as text, so that numbers of any width and unknown fields pass through exactly.
///
/// Clones are cheap. Like [`RawValue`], it can be read by `serde_json` alone, and not from inside
/// an untagged, internally tagged or flattened type. Equality compares the text.
#[derive(Clone, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub struct Json(Storage);

#[derive(Clone)]
enum Storage {
    Own(Arc<Box<RawValue>>),
    #[cfg_attr(not(feature = "connect"), expect(dead_code))]
    Shared(Arc<Excerpt>),
}

/// A large value inside a message. It can be taken apart without being read again or copied.
pub(crate) struct Excerpt {
    pub message: Arc<str>,
    pub range: Range<usize>,
    /// Its members, or its items with empty names, if they are known.
    pub parts: Option<Vec<(String, Json)>>,
}

/// One level of a JSON object, in its original order, with the values left as text.
pub type JsonObject = IndexMap<String, Json>;

impl Json {
    /// Serializes a value.
    ///
    /// # Panics
    ///
    /// If `value` has no JSON form, such as a map whose keys are not strings.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        serde_json::value::to_raw_value(value).expect("the value has a JSON form").into()
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        Self::of(&JsonObject::new())
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Storage::Own(raw) => raw.get(),
            Storage::Shared(excerpt) => &excerpt.message[excerpt.range.clone()],
        }
    }

    /// Decodes it, borrowing where `T` can.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// Whether it is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Like [`parse`](Self::parse) into a struct, which a key that is repeated would fail. The last
    /// one counts, as in JavaScript, and `spare` holds the text without the others.
    pub(crate) fn fields<'a, T: Deserialize<'a>>(
        &'a self,
        spare: &'a mut Option<Self>,
    ) -> Option<T> {
        if !self.is_object() {
            return None;
        }
        if let Ok(fields) = self.parse() {
            return Some(fields);
        }
        spare.insert(Self::of(&self.to_object()?)).parse().ok()
    }

    /// Its members, if it is an object.
    pub fn to_object(&self) -> Option<JsonObject> {
        match self.known_parts() {
            Some(parts) => self.is_object().then(|| parts.iter().cloned().collect()),
            None => self.parse().ok(),
        }
    }

    /// Its items, if it is an array.
    pub fn to_array(&self) -> Option<Vec<Self>> {
        match self.known_parts() {
            Some(parts) => {
                (!self.is_object()).then(|| parts.iter().map(|it| it.1.clone()).collect())
            }
            None => self.parse().ok(),
        }
    }

    /// A quick test before taking it apart: `false` if it surely holds none of these texts.
    pub(crate) fn may_hold(&self, texts: &[&str]) -> bool {
        self.known_parts().is_some() || texts.iter().any(|text| self.as_str().contains(text))
    }

    fn known_parts(&self) -> Option<&[(String, Self)]> {
        match &self.0 {
            Storage::Own(_) => None,
            Storage::Shared(excerpt) => excerpt.parts.as_deref(),
        }
    }

    /// The excerpt must be valid JSON.
    #[cfg(feature = "connect")]
    pub(crate) fn shared(excerpt: Excerpt) -> Self {
        Self(Storage::Shared(Arc::new(excerpt)))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Storage::Own(raw) => raw.serialize(serializer),
            Storage::Shared(_) => {
                self.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
        }
    }
}

impl From<Box<RawValue>> for Json {
    fn from(raw: Box<RawValue>) -> Self {
        Self(Storage::Own(Arc::new(raw)))
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        raw.to_owned().into()
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::of(&value)
    }
}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl std::hash::Hash for Json {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reads a field of someone else's JSON, treating a value of the wrong type as absent.
pub(crate) fn lenient<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// Likewise for a member of an object.
#[cfg(feature = "connect")]
pub(crate) fn member<'a, T: Deserialize<'a>>(object: &'a JsonObject, name: &str) -> Option<T> {
    object.get(name)?.parse().ok()
}
