//! Stores a [`Json`] as a string, for `#[serde(with = "json_text")]`.
//!
//! Serde buffers the fields of tagged and flattened types, and databases rewrite JSON columns.
//! Both round wide numbers, but neither touches a string.

use mcp_core::Json;
use serde::{Deserialize, Deserializer, Serializer, de::Error};

pub(crate) fn serialize<S: Serializer>(json: &Json, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(json.as_str())
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}
