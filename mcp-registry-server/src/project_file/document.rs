//! The TOML of a project's file, and the line on which each of its keys stands.

use mcp_core::registry::InvalidInput;
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use crate::Error;

const SECTIONS: [&str; 2] = ["servers", "groups"];

pub(super) struct Document<'a> {
    text: &'a str,
    root: DeTable<'a>,
}

/// The table of one server or group.
pub(super) struct Entry<'a> {
    document: &'a Document<'a>,
    section: &'static str,
    pub name: &'a str,
    pub fields: Map<String, Value>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, InvalidInput> {
        // The error's `Display` quotes the line, which may hold a secret.
        let root = DeTable::parse(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            at_line(text, offset, &format!("not valid TOML: {}", error.message()))
        })?;
        let document = Self { text, root: root.into_inner() };
        match document.root.keys().find(|key| !SECTIONS.contains(&&**key.get_ref())) {
            Some(key) => Err(document.error(
                &[key.get_ref()],
                "is not a known key; the file has `[servers.NAME]` and `[groups.NAME]` tables",
            )),
            None => Ok(document),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.root.is_empty()
    }

    /// In the file's order.
    pub fn entries(&'a self, section: &'static str) -> Result<Vec<Entry<'a>>, InvalidInput> {
        let problem = format!("must be a table, as in `[{section}.NAME]`");
        let Some(tables) = self.root.get(section) else { return Ok(Vec::new()) };
        let tables = tables.get_ref().as_table().ok_or_else(|| self.error(&[section], &problem))?;
        let entry = |(name, value)| match to_json(value) {
            Value::Object(fields) => Ok(Entry { document: self, section, name, fields }),
            _ => Err(self.error(&[section, name], &problem)),
        };
        members(tables).map(entry).collect()
    }

    /// An error on the line of the last key of `path` that the file has.
    fn error(&self, path: &[&str], problem: &str) -> InvalidInput {
        let (mut table, mut offset) = (Some(&self.root), 0);
        for name in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*name)) else {
                break;
            };
            (table, offset) = (value.get_ref().as_table(), key.span().start);
        }
        at_line(self.text, offset, &format!("`{:.300}` {problem}", path.join(".")))
    }
}

impl Entry<'_> {
    /// `problem` goes on from the key at `path` within this table.
    pub fn error(&self, path: &[&str], problem: &str) -> InvalidInput {
        self.document.error(&[&[self.section, self.name], path].concat(), problem)
    }

    /// Adds the line to an error about one of this table's fields.
    pub fn locate(&self, error: impl Into<Error>) -> Error {
        match error.into() {
            Error::Invalid(InvalidInput { field, problem, .. }) => self
                .error(&Vec::from_iter(field.iter().flat_map(|it| it.split('.'))), &problem)
                .into(),
            other => other,
        }
    }
}

fn at_line(text: &str, offset: usize, problem: &str) -> InvalidInput {
    let line = text[..text.floor_char_boundary(offset)].matches('\n').count() + 1;
    InvalidInput::general(format!("line {line}: {problem}"))
}

/// In the file's order.
fn members<'a>(table: &'a DeTable) -> impl Iterator<Item = (&'a str, &'a DeValue<'a>)> {
    let mut members = Vec::from_iter(table);
    members.sort_by_key(|(key, _)| key.span().start);
    members.into_iter().map(|(key, value)| (&**key.get_ref(), value.get_ref()))
}

fn to_json(value: &DeValue) -> Value {
    // No field takes a date or an unusual number. As a list, it gets the error of a wrong type.
    let unusable = || Value::Array(vec![Value::Null]);
    match value {
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| unusable(), Value::from),
        DeValue::Float(number) => number.as_str().parse().unwrap_or_else(|_| unusable()),
        DeValue::Datetime(_) => unusable(),
        DeValue::Array(items) => items.iter().map(|item| to_json(item.get_ref())).collect(),
        DeValue::Table(table) => members(table).map(|(key, value)| (key, to_json(value))).collect(),
    }
}
