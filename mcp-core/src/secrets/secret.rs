use std::fmt;

use secrecy::{ExposeSecret, SecretString};

use crate::InvalidValue;

/// Text that never prints and is wiped when dropped.
///
/// It has no `Serialize`: code that sends or stores it calls [`Secret::expose`].
#[derive(Clone, Default, serde::Deserialize)]
#[serde(from = "String")]
pub struct Secret(SecretString);

impl Secret {
    /// The text itself, for the place that sends or stores it.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Eq for Secret {}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&String> for Secret {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// An OAuth bearer token, held without its scheme so that each side can format it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BearerToken(Secret);

impl BearerToken {
    /// Takes `abc` and `Bearer abc` alike, and ignores white space around them.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let mut words = text.split_ascii_whitespace().peekable();
        words.next_if(|word| word.eq_ignore_ascii_case("bearer"));
        match (words.next(), words.next()) {
            (None, _) => Err(InvalidValue::Token("is empty")),
            (Some(_), Some(_)) => Err(InvalidValue::Token(
                "has a space in it; send another scheme, such as `Basic`, as an `Authorization` header",
            )),
            (Some(token), None) if token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self(token.into()))
            }
            (Some(_), None) => {
                Err(InvalidValue::Token("holds a character outside printable ASCII"))
            }
        }
    }

    /// The token without a scheme, as model providers want it.
    pub fn expose(&self) -> &str {
        self.0.expose()
    }

    /// The `Authorization` value, marked sensitive.
    pub fn header_value(&self) -> http::HeaderValue {
        let mut value = http::HeaderValue::try_from(format!("Bearer {}", self.expose()))
            .expect("`parse` admits printable ASCII alone");
        value.set_sensitive(true);
        value
    }
}
