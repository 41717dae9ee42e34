use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_path_to_error::Segment;

/// Input that cannot be stored. It names the field and never repeats a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", field.as_ref().map(|field| format!("`{field}` ")).unwrap_or_default())]
#[non_exhaustive]
pub struct InvalidInput {
    /// The field's name on the wire, such as `authConfig.clientId`, unless the whole body is at fault.
    pub field: Option<String>,
    /// What is wrong, as the rest of a sentence that begins with the field.
    pub problem: String,
}

impl InvalidInput {
    /// A fault in one field.
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: Some(field.into()), problem: problem.into() }
    }

    /// A fault that lies in no one field, as a whole sentence.
    pub fn general(problem: impl Into<String>) -> Self {
        Self { field: None, problem: problem.into() }
    }
}

/// Bounds on what a record may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputLimits {
    /// The name of a server, project or key. Default: 255.
    pub max_name_chars: usize,
    /// A description. Default: 10,000.
    pub max_description_chars: usize,
    /// The entries of `headers`, and those of `userHeaders`. Default: 100.
    pub max_headers: usize,
}

impl Default for InputLimits {
    fn default() -> Self {
        Self { max_name_chars: 255, max_description_chars: 10_000, max_headers: 100 }
    }
}

impl InputLimits {
    /// For reading back what was accepted under other limits.
    pub const NONE: Self = Self {
        max_name_chars: usize::MAX,
        max_description_chars: usize::MAX,
        max_headers: usize::MAX,
    };

    /// Checks the `name` of a server, project or key.
    pub fn check_name(&self, name: &str) -> Result<(), InvalidInput> {
        if name.trim().is_empty() {
            return Err(InvalidInput::new("name", "must not be blank"));
        }
        check_text("name", name, self.max_name_chars)
    }

    /// Checks a `description`.
    pub fn check_description(&self, description: Option<&str>) -> Result<(), InvalidInput> {
        check_text("description", description.unwrap_or_default(), self.max_description_chars)
    }
}

fn check_text(field: &str, text: &str, max_chars: usize) -> Result<(), InvalidInput> {
    if text.chars().count() > max_chars {
        return Err(InvalidInput::new(
            field,
            format!("is over the limit of {max_chars} characters"),
        ));
    }
    check_no_nul(field, text)
}

/// Neither PostgreSQL's text nor a process's arguments can hold one.
pub(super) fn check_no_nul(field: &str, text: &str) -> Result<(), InvalidInput> {
    if text.contains('\0') {
        return Err(InvalidInput::new(field, "must not hold a NUL character"));
    }
    Ok(())
}

/// Reads a request body. Unlike serde's own errors, these never quote the input.
pub fn read_input<T: DeserializeOwned>(body: &[u8]) -> Result<T, InvalidInput> {
    // Windows PowerShell and Notepad save files with a byte-order mark.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice::<IgnoredAny>(body)
        .map_err(|error| InvalidInput::general(format!("the body is not valid JSON: {error}")))?;
    let mut deserializer = serde_json::Deserializer::from_slice(body);
    serde_path_to_error::deserialize(&mut deserializer).map(|Object(input)| input).map_err(describe)
}

fn describe(error: serde_path_to_error::Error<serde_json::Error>) -> InvalidInput {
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
    let message = error.inner().to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let named = |prefix: &str| {
        let name = message.strip_prefix(prefix)?.trim_matches('`');
        Some(field.as_ref().map_or(name.to_owned(), |parent| format!("{parent}.{name}")))
    };
    if let Some(field) = named("missing field ") {
        return InvalidInput::new(field, "is required");
    }
    if let Some(field) = named("duplicate field ") {
        return InvalidInput::new(field, "is given twice");
    }
    if let Some((_, known)) =
        message.strip_prefix("unknown field ").and_then(|rest| rest.rsplit_once(", expected "))
    {
        return InvalidInput::general(format!("the body has an unknown key; expected {known}"));
    }
    let Some(field) = field else {
        return InvalidInput::general("the body must be a JSON object, in UTF-8");
    };
    let problem = match message.rsplit_once(", expected ").map(|(_, expected)| expected) {
        Some("a sequence") => "must be an array".to_owned(),
        Some("a map") => "must be an object".to_owned(),
        Some("u32" | "u64") => "must be a whole number, not negative and not too large".to_owned(),
        Some(expected) if error.path().iter().count() > field.split('.').count() => {
            format!("has an entry that is not {expected}")
        }
        Some(expected) => format!("must be {expected}"),
        None => "has the wrong type, or text that is not valid Unicode".to_owned(),
    };
    InvalidInput::new(field, problem)
}

/// A struct that must come as a JSON object: serde would also fill its fields from an array.
pub(super) struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(Members(PhantomData)).map(Self)
    }
}
