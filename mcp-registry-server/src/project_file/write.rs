//! Writes a project as TOML that is pleasant to edit: one table a server or group, one line a value.

use std::fmt::Write;

use mcp_core::{
    registry::{Group, ProjectDump, ServerSettings},
    text::revealed,
};
use serde_json::{Map, Value, json};

use super::variables::Templates;
use crate::servers::Server;

const HEADING: &str = "\
# The servers and groups of one project. `mcp-registry apply FILE` makes the project match this file.
# Each secret is a reference to an environment variable of whoever applies it.
";
const MAX_LINE_CHARS: usize = 100;

pub(super) fn dump(servers: &[Server], groups: &[Group]) -> ProjectDump {
    let (templates, mut text, mut variables) =
        (Templates::of(servers), HEADING.to_owned(), Vec::new());
    for server in servers {
        let name = &server.settings.name;
        if server.check_settings().is_err() {
            text += &format!("\n# The record of {} is damaged, and is left out.\n", quoted(name));
            continue;
        }
        let mut fields = templates.fields(server, &mut variables);
        let plain = server.settings.to_fields(|_, secret| secret.into());
        fields.retain(|key, _| {
            key != "name" && key != "transport" && !is_default(server, &plain, key)
        });
        table(&mut text, "servers", name, &fields);
    }
    for group in groups {
        table(&mut text, "groups", &group.name, &group_fields(group));
    }
    ProjectDump { text, variables }
}

/// Whether the server would be the same without this key.
fn is_default(server: &Server, fields: &Map<String, Value>, key: &str) -> bool {
    let others = fields.iter().filter(|(name, _)| *name != key);
    let input = serde_json::from_value(others.map(|(name, value)| (name, value.clone())).collect());
    input
        .is_ok_and(|input| ServerSettings::from_stored(input).is_ok_and(|it| it == server.settings))
}

fn group_fields(group: &Group) -> Map<String, Value> {
    let (mut servers, mut tools) = (Vec::new(), Map::new());
    for grant in &group.servers {
        match (&grant.name, &grant.tools) {
            (Some(name), None) => servers.push(name),
            (Some(name), Some(names)) => drop(tools.insert(name.clone(), json!(names))),
            (None, _) => {}
        }
    }
    let mut fields: Map<_, _> = serde_json::from_value(json!(group)).expect("a group is an object");
    fields.extend([("servers".into(), json!(servers)), ("tools".into(), tools.into())]);
    let defaults = [Value::Null, json!(false), json!([])];
    fields.retain(|key, value| match key.as_str() {
        "id" | "name" => false,
        "role" => value != "caller",
        _ => !defaults.contains(value),
    });
    fields
}

fn table(text: &mut String, section: &str, name: &str, fields: &Map<String, Value>) {
    *text += &format!("\n[{section}.{}]\n", key(name));
    fields.iter().for_each(|(name, value)| lines(text, &key(name), value));
}

fn lines(text: &mut String, path: &str, value: &Value) {
    let written = match value {
        Value::Object(fields) => {
            let field =
                |(name, value): (&String, _)| lines(text, &format!("{path}.{}", key(name)), value);
            return fields.iter().for_each(field);
        }
        Value::Array(items) => {
            let items = Vec::from_iter(items.iter().map(scalar));
            match format!("[{}]", items.join(", ")) {
                line if path.len() + line.len() < MAX_LINE_CHARS => line,
                _ => format!("[\n    {},\n]", items.join(",\n    ")),
            }
        }
        other => scalar(other),
    };
    let _ = writeln!(text, "{path} = {written}");
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), quoted)
}

fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if !name.is_empty() && name.chars().all(is_bare) { name.into() } else { quoted(name) }
}

/// A JSON string is a TOML string too. What a reviewer could not see in it is escaped as well.
fn quoted(text: &str) -> String {
    let visible = |c: char| match c.to_string() {
        plain if !c.is_control() && revealed(&plain) == plain => plain,
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    json!(text).to_string().chars().map(visible).collect()
}
