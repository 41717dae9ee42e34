//! A reply in its provider's format, and the two forms in which it has been stored.

use std::fmt;

use mcp_core::Json;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor},
};
use serde_json::Value;

use super::{Message, json_text};

/// A reply in its provider's own format: reasoning, signatures and unknown items included.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", from = "Stored")]
pub struct Original {
    /// The provider that understands the items.
    pub provider: String,
    /// The items, in order.
    pub items: Vec<Json>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    provider: String,
    #[serde(default)]
    json: Vec<Quoted>,
    /// Version 1 wrote the items as JSON within JSON.
    #[serde(default, skip_serializing)]
    items: Vec<Inline>,
}

#[derive(Serialize, Deserialize)]
struct Quoted(#[serde(with = "json_text")] Json);

impl From<Original> for Stored {
    fn from(Original { provider, items }: Original) -> Self {
        Self { provider, json: items.into_iter().map(Quoted).collect(), items: Vec::new() }
    }
}

impl From<Stored> for Original {
    fn from(Stored { provider, json, items }: Stored) -> Self {
        let items = json.into_iter().map(|it| it.0).chain(items.into_iter().map(|it| it.0));
        Self { provider, items: items.collect() }
    }
}

/// A conversation as journals of version 1 hashed it.
pub(crate) fn version_1_form(messages: &[Message]) -> Vec<Json> {
    #[derive(Serialize)]
    struct Version1<'a> {
        provider: &'a str,
        items: &'a [Json],
    }
    let with_inline_items = |message: &Message| {
        let Message::Assistant(reply) = message else { return None };
        let Original { provider, items } = reply.original.as_ref()?;
        let mut fields = Json::of(reply).to_object()?;
        fields.insert("original".into(), Json::of(&Version1 { provider, items }));
        Some(Json::of(&indexmap::IndexMap::from([("assistant", fields)])))
    };
    messages.iter().map(|it| with_inline_items(it).unwrap_or_else(|| Json::of(it))).collect()
}

/// JSON within JSON: its exact text where the deserializer still has that, or else its value.
struct Inline(Json);

impl<'de> Deserialize<'de> for Inline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(RawOrBuffered(deserializer)).map(Self)
    }
}

/// [`Json`] asks for a newtype with a special name. `serde_json` answers that with a map, which
/// holds the text. Serde's buffer answers with a plain newtype, which `Json` alone would refuse.
struct RawOrBuffered<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for RawOrBuffered<D> {
    type Error = D::Error;

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, RawOrBufferedVisitor { name, visitor })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct RawOrBufferedVisitor<V> {
    name: &'static str,
    visitor: V,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for RawOrBufferedVisitor<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    fn visit_map<M: MapAccess<'de>>(self, raw: M) -> Result<V::Value, M::Error> {
        self.visitor.visit_map(raw)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, buffered: D) -> Result<V::Value, D::Error> {
        let value = Value::deserialize(buffered)?;
        value.deserialize_newtype_struct(self.name, self.visitor).map_err(D::Error::custom)
    }
}
