//! Turns the tables of a file into the API's input.

use indexmap::IndexMap;
use mcp_core::{
    Secret,
    registry::{GroupInput, InvalidInput, McpServerUpdate, Patch, ServerGrant, read_input},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    document::Entry,
    variables::{Expander, Templates},
};
use crate::{
    Error,
    identity::ServerNames,
    servers::{Declared, Server},
};

const UNKNOWN: &str = "is not a known key";

/// With `stored`, a variable that has no value keeps that server's secret.
pub(super) fn server(
    entry: &Entry,
    variables: &IndexMap<String, Secret>,
    stored: Option<(&Templates, &Server)>,
) -> Result<Declared, Error> {
    let mut expander = Expander::new(entry, variables);
    let mut fields = expander.expand(stored)?;
    let transport = if fields.contains_key("command") { "STDIO" } else { "HTTP" };
    fields.entry("transport").or_insert(transport.into());
    let input: McpServerUpdate = typed(entry, fields)?;
    if input.url.is_absent() && input.command.is_absent() {
        return Err(entry.error(&[], "needs a `url` or a `command`").into());
    }
    Ok(Declared { input: input.name(entry.name).into(), keeps_secrets: expander.has_kept_secrets })
}

pub(super) fn group(entry: &Entry, names: &ServerNames) -> Result<GroupInput, Error> {
    let mut fields = entry.fields.clone();
    let servers: Vec<String> =
        take(entry, &mut fields, "servers", "must be a list of server names")?;
    let tools: IndexMap<String, Vec<String>> = take(
        entry,
        &mut fields,
        "tools",
        "must give servers lists of tools, as in `tools.wiki = [\"search\"]`",
    )?;
    let mut input: GroupInput = typed(entry, fields)?;
    let grant = |path: &[&str], name: &str| {
        let problem =
            || format!("names `{name:.255}`, which is no server of the file or the project");
        names.id_of(name).map(ServerGrant::new).ok_or_else(|| entry.error(path, &problem()))
    };
    let mut grants = Vec::new();
    for name in &servers {
        grants.push(grant(&["servers"], name)?);
    }
    for (name, tools) in &tools {
        if servers.contains(name) {
            return Err(entry
                .error(&["tools", name], "limits a server that `servers` grants whole")
                .into());
        }
        grants.push(grant(&["tools", name], name)?.tools(tools));
    }
    input.servers = Patch::Value(grants);
    Ok(input.name(entry.name))
}

/// Removes a key that the file spells in its own way.
fn take<T: DeserializeOwned + Default>(
    entry: &Entry,
    fields: &mut Map<String, Value>,
    key: &str,
    problem: &str,
) -> Result<T, InvalidInput> {
    let value = fields.shift_remove(key).map(serde_json::from_value).transpose();
    value.map(Option::unwrap_or_default).map_err(|_| entry.error(&[key], problem))
}

/// Reads a wire type, and refuses the keys that the API would pass over.
fn typed<T: DeserializeOwned + Serialize>(
    entry: &Entry,
    fields: Map<String, Value>,
) -> Result<T, Error> {
    if fields.contains_key("name") {
        return Err(entry
            .error(&["name"], "is not needed: the table's heading is the name")
            .into());
    }
    let given = Value::Object(fields);
    let input = read_input::<T>(given.to_string().as_bytes()).map_err(|invalid| {
        // Only an unknown key comes without a field, since the API never repeats one.
        match (&invalid.field, serde_path_to_error::deserialize::<_, T>(&given)) {
            (None, Err(error)) => {
                let path = Vec::from_iter(error.path().iter().map(ToString::to_string));
                entry.error(&Vec::from_iter(path.iter().map(String::as_str)), UNKNOWN).into()
            }
            _ => entry.locate(invalid),
        }
    })?;
    // TOML has no `null`, so every known key comes back when the value is written out again.
    match first_missing(&given, &serde_json::json!(input)) {
        Some(path) => Err(entry.error(&path, UNKNOWN).into()),
        None => Ok(input),
    }
}

/// The path of the first key of `given` that `known` lacks.
fn first_missing<'a>(given: &'a Value, known: &Value) -> Option<Vec<&'a str>> {
    given.as_object()?.iter().find_map(|(key, value)| {
        let rest = match known.get(key) {
            // It refuses unknown keys itself, and leaves out those that are at their defaults.
            Some(_) if key == "sandbox" => return None,
            Some(known) => first_missing(value, known)?,
            None => Vec::new(),
        };
        Some([vec![key.as_str()], rest].concat())
    })
}
