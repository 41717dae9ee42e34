//! Reads a request's body, with errors that name the field and never quote the input.
//!
//! The errors of `serde_json` are only text, which may hold a secret. So it splits the JSON into
//! values, and a deserializer with an error type of its own hands them to the wire types.

use std::{fmt, iter::from_fn};

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
};
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use super::InvalidInput;

const WHOLE_NUMBER: &str = "a whole number, not negative and not too large";

/// Reads a request body. Unlike serde's own errors, these never quote the input.
pub fn read_input<T: DeserializeOwned>(body: &[u8]) -> Result<T, InvalidInput> {
    // Windows PowerShell and Notepad save files with a byte-order mark.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let json = serde_json::from_slice(body)
        .map_err(|error| InvalidInput::general(format!("the body is not valid JSON: {error}")))?;
    serde_path_to_error::deserialize(Input(json)).map_err(describe)
}

fn describe(error: serde_path_to_error::Error<Fault>) -> InvalidInput {
    let mut keys = error.path().iter().filter_map(|segment| match segment {
        Segment::Map { key } => Some(key.as_str()),
        _ => None,
    });
    // The keys of other objects, such as `headers`, are the sender's text.
    let field = keys.next().map(|first| match (first, keys.next()) {
        ("sandbox", Some(second @ ("read" | "write" | "network")))
        | ("authConfig", Some(second)) => format!("{first}.{second}"),
        _ => first.to_owned(),
    });
    let problem = error.inner().to_string();
    match (error.inner(), field) {
        (Fault::Missing(name) | Fault::Repeated(name), None) => InvalidInput::new(*name, problem),
        (Fault::Missing(name) | Fault::Repeated(name), Some(parent)) => {
            InvalidInput::new(format!("{parent}.{name}"), problem)
        }
        (Fault::UnknownKey(_), _) => InvalidInput::general(problem),
        (_, None) => InvalidInput::general("the body must be a JSON object, in UTF-8"),
        (Fault::Expected(what), Some(field))
            if error.path().iter().count() > field.split('.').count() =>
        {
            InvalidInput::new(field, format!("has an entry that is not {what}"))
        }
        (_, Some(field)) => InvalidInput::new(field, problem),
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("is required")]
    Missing(&'static str),
    #[error("is given twice")]
    Repeated(&'static str),
    #[error("the body has an unknown key; expected {}", one_of(.0))]
    UnknownKey(&'static [&'static str]),
    #[error("must be {0}")]
    Expected(String),
    #[error("has the wrong type, or text that is not valid Unicode")]
    Unreadable,
}

fn one_of(names: &[&str]) -> String {
    match names {
        [only] => format!("`{only}`"),
        [first, second] => format!("`{first}` or `{second}`"),
        _ => format!("one of `{}`", names.join("`, `")),
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Unreadable
    }

    fn invalid_value(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::Expected(expected.to_string())
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Self::Expected(one_of(known))
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey(known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::Repeated(name)
    }
}

/// One value of a body that is known to be valid JSON.
struct Input<'de>(&'de RawValue);

impl<'de> Input<'de> {
    fn parse<T: DeserializeOwned>(self, what: &str) -> Result<T, Fault> {
        serde_json::from_str(self.0.get()).map_err(|_| Fault::Expected(what.into()))
    }

    fn starting_with(self, first: char, what: &str) -> Result<Self, Fault> {
        if self.0.get().starts_with(first) { Ok(self) } else { Err(Fault::Expected(what.into())) }
    }

    fn text(self, what: &str) -> Result<String, Fault> {
        self.starting_with('"', what)?.parse(what).map_err(|_| Fault::Unreadable)
    }

    fn visit_parts<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let mut outcome = Err(Fault::Unreadable);
        let split = self.0.deserialize_any(Parts { visitor, outcome: &mut outcome });
        // A fault stops the splitting too, and says more.
        outcome.and_then(|value| split.and(Ok(value)).map_err(|_| Fault::Unreadable))
    }
}

impl<'de> Deserializer<'de> for Input<'de> {
    type Error = Fault;

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bool(self.parse("a boolean")?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_u32(self.parse(WHOLE_NUMBER)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_u64(self.parse(WHOLE_NUMBER)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_string(self.text("a string")?)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.get() == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.starting_with('[', "an array")?.visit_parts(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.starting_with('{', "an object")?.visit_parts(visitor)
    }

    /// `serde_json` would also fill a struct's fields from an array.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_enum(self.text(&one_of(variants))?.into_deserializer())
    }

    /// This is how [`Json`](crate::Json) asks for its text.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.0.deserialize_newtype_struct(name, visitor).map_err(|_| Fault::Unreadable)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.0.deserialize_any(visitor).map_err(|_| Fault::Unreadable)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Input<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Gives `visitor` the items or members one at a time, each as an [`Input`].
struct Parts<'a, V, T> {
    visitor: V,
    outcome: &'a mut Result<T, Fault>,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Parts<'_, V, V::Value> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let items = from_fn(|| array.next_element().ok()?).map(Input);
        *self.outcome = self.visitor.visit_seq(SeqDeserializer::new(items));
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let members = from_fn(|| object.next_entry().ok()?);
        let members = members.map(|(key, value)| (Input(key), Input(value)));
        *self.outcome = self.visitor.visit_map(MapDeserializer::new(members));
        Ok(())
    }
}
