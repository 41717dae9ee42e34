//! The variables that stand for secrets in a project's file.

use std::collections::HashMap;

use indexmap::IndexMap;
use mcp_core::{
    Secret,
    registry::{InvalidInput, Piece},
};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::document::Entry;
use crate::{servers::Server, store::new_id};

/// An editor chooses the names of servers. Without this, they could have a dump name any variable of
/// the person who applies it, such as `GITHUB_TOKEN`.
const PREFIX: &str = "MCP_SECRET_";
/// Of one server's fields, once their variables are filled in.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// Writes the fields of a project's servers with a variable in place of each secret.
pub(super) struct Templates {
    /// How many secrets would get each name.
    uses: HashMap<String, usize>,
    /// Sets a variable's name apart from the text around it, until that is escaped.
    marker: String,
}

impl Templates {
    pub fn of(servers: &[Server]) -> Self {
        let mut uses = HashMap::new();
        for server in servers {
            server.settings.to_fields(|place, _| {
                *uses.entry(readable_name(server, place)).or_default() += 1;
                String::new()
            });
        }
        Self { uses, marker: new_id() }
    }

    /// The server's fields. The names of their variables are added to `variables`.
    pub fn fields(&self, server: &Server, variables: &mut Vec<String>) -> Map<String, Value> {
        let mut fields = server.settings.to_fields(|place, _| {
            let mut name = readable_name(server, place);
            // All of them change, so that no later server can take over an earlier one's variable.
            if self.uses.get(&name) != Some(&1) {
                let hash = Sha256::digest(format!("{}\0{place}", server.settings.name));
                name = format!("{name}_{}", hex::encode_upper(&hash[..8]));
            }
            let marked = format!("{0}{name}{0}", self.marker);
            variables.push(name);
            marked
        });
        fields.values_mut().for_each(|value| self.escape(value));
        fields
    }

    fn escape(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                let kinds = [Piece::Text, Piece::Variable].into_iter().cycle();
                *text =
                    Piece::join(text.split(&self.marker).zip(kinds).map(|(part, kind)| kind(part)));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.escape(item)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.escape(value)),
            _ => {}
        }
    }
}

/// Such as `MCP_SECRET_CRM_AUTHORIZATION`.
fn readable_name(server: &Server, place: &str) -> String {
    let place = place.strip_prefix("headers.").or(place.strip_prefix("env.")).unwrap_or(place);
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    format!("{PREFIX}{}_{place}", server.settings.name).chars().map(plain).collect()
}

/// Fills in the variables of one server's table.
pub(super) struct Expander<'a> {
    entry: &'a Entry<'a>,
    variables: &'a IndexMap<String, Secret>,
    room: usize,
    pub has_kept_secrets: bool,
}

impl<'a> Expander<'a> {
    pub fn new(entry: &'a Entry<'a>, variables: &'a IndexMap<String, Secret>) -> Self {
        Self { entry, variables, room: MAX_EXPANDED_BYTES, has_kept_secrets: false }
    }

    pub fn expand(
        &mut self,
        stored: Option<(&Templates, &Server)>,
    ) -> Result<Map<String, Value>, InvalidInput> {
        let (dumped, plain) = stored.map_or_else(Default::default, |(templates, server)| {
            let plain = server.settings.to_fields(|_, secret| secret.into());
            (Value::Object(templates.fields(server, &mut Vec::new())), Value::Object(plain))
        });
        self.table(&self.entry.fields, &[], &dumped, &plain)
    }

    fn table(
        &mut self,
        fields: &Map<String, Value>,
        path: &[&str],
        dumped: &Value,
        plain: &Value,
    ) -> Result<Map<String, Value>, InvalidInput> {
        let field = |(key, value): (&String, _)| {
            Ok((
                key.clone(),
                self.value(value, &[path, &[key]].concat(), &dumped[key], &plain[key])?,
            ))
        };
        fields.iter().map(field).collect()
    }

    /// `dumped` and `plain` are what the stored server has in this place. A stored secret is kept
    /// only in its own place, so it cannot be moved to where it could be read.
    fn value(
        &mut self,
        value: &Value,
        path: &[&str],
        dumped: &Value,
        plain: &Value,
    ) -> Result<Value, InvalidInput> {
        match value {
            Value::Object(fields) => self.table(fields, path, dumped, plain).map(Value::Object),
            Value::Array(items) => (items.iter().enumerate())
                .map(|(index, item)| self.value(item, path, &dumped[index], &plain[index]))
                .collect(),
            Value::String(text) => match self.text(text) {
                Ok(text) => Ok(text.into()),
                Err(_) if value == dumped => {
                    self.has_kept_secrets = true;
                    Ok(plain.clone())
                }
                Err(problem) => Err(self.entry.error(path, &problem)),
            },
            other => Ok(other.clone()),
        }
    }

    fn text(&mut self, text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        for piece in Piece::split(text) {
            let part = match piece {
                Piece::Text(text) => text,
                // A CI system passes a secret that it does not have as empty text.
                Piece::Variable(name) => (self.variables.get(name).map(Secret::expose))
                    .filter(|value| !value.is_empty())
                    .ok_or_else(|| {
                        format!("needs the variable `{name:.255}`, which is not set or is empty")
                    })?,
                Piece::Unfinished => {
                    return Err(
                        "has a `${` that is not `${NAME}`; write `$${` for a plain one".into()
                    );
                }
            };
            self.room = (self.room.checked_sub(part.len())).ok_or_else(|| {
                format!("takes the server over the limit of {MAX_EXPANDED_BYTES} bytes")
            })?;
            expanded += part;
        }
        Ok(expanded)
    }
}
