//! JSON with comments and TOML, parsed into one tree that keeps order, repeated keys and the
//! spelling of numbers.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use jsonc_parser::{ParseOptions, ParseStringErrorKind, ast, errors::ParseErrorKind};
use toml::de::{DeTable, DeValue};

use super::{Error, HeldBack};

/// It has no `Debug`, since any value may be a secret.
pub(super) enum Node<'a> {
    Null,
    Bool(bool),
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Map(Vec<(Cow<'a, str>, Node<'a>)>),
}

impl Node<'_> {
    /// The members of a map, and none of anything else.
    pub fn members(&self) -> impl DoubleEndedIterator<Item = (&str, &Self)> {
        let members = if let Self::Map(members) = self { &members[..] } else { &[] };
        members.iter().map(|(key, value)| (&**key, value))
    }

    /// The items of a list, and none of anything else.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The last value of a key. Null counts as absent.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let (_, value) = self.members().rfind(|(name, _)| *name == key)?;
        (!matches!(value, Self::Null)).then_some(value)
    }

    /// The value at the end of a path of keys.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn text_at(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.scalar()
    }

    /// The strings of the list at `path`.
    pub fn texts_at(&self, path: &[&str]) -> std::vec::IntoIter<&str> {
        let items = self.at(path).map_or(&[][..], Self::items);
        Vec::from_iter(items.iter().filter_map(Self::scalar)).into_iter()
    }

    /// The first of several spellings of a key that is present, with its value.
    pub fn any<'k>(&self, keys: &[&'k str]) -> Option<(&'k str, &Self)> {
        keys.iter().find_map(|&key| Some((key, self.get(key)?)))
    }

    /// The items under the first of `keys` that is present.
    pub fn list(&self, keys: &[&str]) -> &[Self] {
        self.any(keys).map_or(&[], |(_, list)| list.items())
    }

    /// A string, number or boolean as text.
    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text),
            Self::Bool(value) => Some(if *value { "true" } else { "false" }),
            Self::Null | Self::List(_) | Self::Map(_) => None,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Number(text) => text.parse().unwrap_or_else(|_| text.as_ref().into()),
            Self::Text(text) => text.as_ref().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(_) => self.members().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Self::Map(_))
    }

    /// The text under one of `keys` without the spaces around it, unless it is blank.
    pub fn text(&self, keys: &[&str]) -> Result<Option<&str>, HeldBack> {
        for key in keys {
            match self.get(key).map(Self::scalar) {
                Some(None) => return Err(wrong_type(key, "a string")),
                Some(Some(text)) if !text.trim().is_empty() => return Ok(Some(text.trim())),
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn flag(&self, keys: &[&str]) -> Result<Option<bool>, HeldBack> {
        let Some((key, value)) = self.any(keys) else { return Ok(None) };
        match value.scalar().map(letters).as_deref() {
            Some("true" | "1") => Ok(Some(true)),
            Some("false" | "0") => Ok(Some(false)),
            _ => Err(wrong_type(key, "true or false")),
        }
    }

    pub fn strings(&self, keys: &[&str]) -> Result<Option<Vec<&str>>, HeldBack> {
        let Some((key, value)) = self.any(keys) else { return Ok(None) };
        let strings = match value {
            Self::List(items) => items.iter().map(Self::scalar).collect(),
            _ => None,
        };
        strings.map(Some).ok_or_else(|| wrong_type(key, "a list of strings"))
    }

    /// A map of names to text, without the names whose value is null.
    pub fn pairs(&self, keys: &[&str]) -> Result<Vec<(&str, &str)>, HeldBack> {
        let Some((key, value)) = self.any(keys) else { return Ok(Vec::new()) };
        let pairs = match value {
            Self::Map(_) => (value.members())
                .filter(|(_, value)| !matches!(value, Self::Null))
                .map(|(name, value)| Some((name.trim(), value.scalar()?)))
                .collect(),
            Self::List(items) if items.is_empty() => Some(Vec::new()),
            _ => None,
        };
        pairs.ok_or_else(|| wrong_type(key, "an object of names and strings"))
    }
}

pub(super) fn wrong_type(key: &str, expected: &str) -> HeldBack {
    HeldBack::Unusable(format!("`{key}` must be {expected}"))
}

/// `text` in lower case without punctuation, so that spellings of one word compare equal.
pub(super) fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// Reads to the end, or to one byte past `limit`.
pub(super) fn read_up_to(source: impl Read, limit: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(Error::TooLarge { limit }) } else { Ok(bytes) }
}

pub(super) fn read_text(path: &Path, limit: usize) -> Result<String, Error> {
    decode(&read_up_to(File::open(path)?, limit)?).map(Cow::into_owned)
}

/// UTF-8, or whatever a byte-order mark announces.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    match text.find(char::REPLACEMENT_CHARACTER) {
        Some(offset) if damaged => Err(syntax(&text, offset, "not UTF-8; save the file as UTF-8")),
        _ => Ok(text),
    }
}

pub(super) fn parse(text: &str) -> Result<Node<'_>, Error> {
    let start = after_headings(text);
    if start.starts_with("```") {
        let problem = "a Markdown code fence; remove the lines that begin with ```";
        return Err(syntax(text, text.len() - start.len(), problem));
    }
    if start.starts_with('"')
        && start.split('"').nth(2).is_some_and(|s| s.trim_start().starts_with(':'))
    {
        let problem = "a part of a JSON object; put { before it and } after it";
        return Err(syntax(text, text.len() - start.len(), problem));
    }
    let is_json = match start.strip_prefix('[') {
        Some(rest) => rest.trim_start().starts_with(['{', ']', '/']),
        None => start.starts_with(['{', '/']),
    };
    if is_json { parse_json(text, text.len() - start.len()) } else { parse_toml(text) }
}

/// A README names the file above its JSON, in a line such as `# .cursor/mcp.json`.
fn after_headings(text: &str) -> &str {
    let mut rest = text.trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    rest
}

fn parse_json(text: &str, start: usize) -> Result<Node<'_>, Error> {
    // What the clients accept. Anything looser would guess at a damaged file.
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let parsed = jsonc_parser::parse_to_ast(&text[start..], &Default::default(), &options);
    let parsed = parsed.map_err(|error| {
        let problem = match error.kind() {
            // One of the parser's own messages for these quotes the text.
            ParseErrorKind::String(
                ParseStringErrorKind::InvalidEscape
                | ParseStringErrorKind::InvalidUnicodeEscapeSequence(_)
                | ParseStringErrorKind::ExpectedFourHexDigits,
            ) => r"invalid escape; write each backslash of a path as \\".to_owned(),
            ParseErrorKind::NestingDepthExceeded => "nested more than 512 levels deep".to_owned(),
            other => other.to_string().to_lowercase(),
        };
        syntax(text, start + error.range().start, format!("not valid JSON: {problem}"))
    })?;
    Ok(parsed.value.map_or(Node::Null, from_json))
}

fn from_json(value: ast::Value<'_>) -> Node<'_> {
    match value {
        ast::Value::NullKeyword(_) => Node::Null,
        ast::Value::BooleanLit(literal) => Node::Bool(literal.value),
        ast::Value::NumberLit(literal) => Node::Number(literal.value.into()),
        ast::Value::StringLit(literal) => Node::Text(literal.value),
        ast::Value::Array(array) => Node::List(array.elements.into_iter().map(from_json).collect()),
        ast::Value::Object(object) => Node::Map(
            (object.properties.into_iter())
                .map(|member| (member.name.into_string().into(), from_json(member.value)))
                .collect(),
        ),
    }
}

fn parse_toml(text: &str) -> Result<Node<'_>, Error> {
    // The error's `Display` quotes the line, so only its message is used.
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        syntax(text, offset, format!("neither a JSON object nor valid TOML: {}", error.message()))
    })?;
    Ok(from_toml(DeValue::Table(table.into_inner())))
}

fn from_toml(value: DeValue<'_>) -> Node<'_> {
    match value {
        DeValue::Boolean(value) => Node::Bool(value),
        DeValue::Integer(number) => Node::Number(number.to_string().into()),
        DeValue::Float(number) => Node::Number(number.to_string().into()),
        DeValue::Datetime(time) => Node::Text(time.to_string().into()),
        DeValue::String(text) => Node::Text(text),
        DeValue::Array(items) => {
            Node::List(items.into_iter().map(|item| from_toml(item.into_inner())).collect())
        }
        DeValue::Table(table) => {
            let mut members: Vec<_> = table.into_iter().collect();
            members.sort_by_key(|(key, _)| key.span().start);
            let members = members.into_iter();
            Node::Map(members.map(|(k, v)| (k.into_inner(), from_toml(v.into_inner()))).collect())
        }
    }
}

fn syntax(text: &str, offset: usize, problem: impl Into<String>) -> Error {
    let before = &text[..text.floor_char_boundary(offset)];
    Error::Syntax {
        line: before.matches('\n').count() + 1,
        column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
        problem: problem.into(),
    }
}
