//! The HTTP headers that repeat parts of a request's body, from revision 2026-07-28 on.
//!
//! Sessions add them by themselves. They are public for a gateway, which must check its callers'.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::transport::common::http_header::{
    BASE64_HEADER_PREFIX as OPENING, BASE64_HEADER_SUFFIX as CLOSING,
};
use serde_json::Value;

use super::method;
use crate::{Json, JsonObject, Tool, json::member};

const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const ANNOTATION: &str = "x-mcp-header";

/// `Mcp-Method`, `Mcp-Name`, and an `Mcp-Param-*` for each argument that `tool` marks.
pub(crate) fn headers(method: &str, params: &JsonObject, tool: Option<&Tool>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(METHOD, encode(method));
    headers.extend(subject(method, params).map(|subject| (NAME, encode(&subject))));
    let arguments = tool.into_iter().flat_map(|tool| arguments(params, tool));
    headers.extend(arguments.filter_map(|(header, text)| Some((header, encode(&text?)))));
    headers
}

/// Checks a client's `Mcp-Method` and `Mcp-Name` against the body. The error names the one at fault.
pub fn check(
    sent: &HeaderMap,
    method: &str,
    params: &JsonObject,
    are_required: bool,
) -> Result<(), String> {
    let is_checked = |header: &HeaderName| are_required || sent.contains_key(header);
    if is_checked(&METHOD) {
        check_one(sent, &METHOD, Some(method))?;
    }
    match subject(method, params).filter(|_| is_checked(&NAME)) {
        Some(subject) => check_one(sent, &NAME, Some(&subject)),
        None => Ok(()),
    }
}

/// Likewise for the `Mcp-Param-*` of each argument that `tool` marks.
pub fn check_arguments(sent: &HeaderMap, params: &JsonObject, tool: &Tool) -> Result<(), String> {
    arguments(params, tool).try_for_each(|(header, text)| check_one(sent, &header, text.as_deref()))
}

fn check_one(sent: &HeaderMap, header: &HeaderName, expected: Option<&str>) -> Result<(), String> {
    let mut values = sent.get_all(header).iter();
    let agrees = match (values.next(), values.next(), expected) {
        (Some(value), None, Some(expected)) => decode(value).is_some_and(|it| it == expected),
        (value, _, expected) => value.is_none() && expected.is_none(),
    };
    agrees
        .then_some(())
        .ok_or_else(|| format!("the header `{header}` is missing or disagrees with the body"))
}

fn subject(method: &str, params: &JsonObject) -> Option<String> {
    match method {
        method::TOOLS_CALL | method::PROMPTS_GET => member(params, "name"),
        method::RESOURCES_READ => member(params, "uri"),
        method::TASKS_GET | method::TASKS_UPDATE | method::TASKS_CANCEL => member(params, "taskId"),
        _ => None,
    }
}

fn arguments(
    params: &JsonObject,
    tool: &Tool,
) -> impl Iterator<Item = (HeaderName, Option<String>)> {
    marked(tool).unwrap_or_default().into_iter().map(|HeaderParameter { header, path }| {
        let value = path.iter().fold(params.get("arguments").cloned(), |parent, name| {
            parent?.to_object()?.swap_remove(name)
        });
        (header, value.as_ref().and_then(scalar_text))
    })
}

/// The text that a mirrored header carries, or `None` if it is malformed.
fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match text.strip_prefix(OPENING).and_then(|rest| rest.strip_suffix(CLOSING)) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with(OPENING) && text.ends_with(CLOSING));
    if is_plain {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("{OPENING}{}{CLOSING}", BASE64_STANDARD.encode(text)))
    }
    .expect("printable ASCII is a valid header value")
}

fn scalar_text(value: &Json) -> Option<String> {
    match value.as_str().as_bytes().first()? {
        b'"' => value.parse().ok(),
        b'{' | b'[' | b'n' => None,
        // An integer may be written as `42.0`.
        _ => Some(value.as_str().strip_suffix(".0").unwrap_or(value.as_str()).to_owned()),
    }
}

pub(crate) struct HeaderParameter {
    header: HeaderName,
    path: Vec<String>,
}

/// The arguments that a tool wants in headers, or why its marks are invalid.
pub(crate) fn marked(tool: &Tool) -> Result<Vec<HeaderParameter>, String> {
    let mut found = Vec::new();
    if tool.input_schema().as_str().contains(ANNOTATION) {
        let schema = tool.input_schema().parse().map_err(|error| error.to_string())?;
        collect(&schema, Some(Vec::new()), &mut found)?;
    }
    Ok(found)
}

/// `path` is `None` once the walk has left the plain chain of `properties`.
fn collect(
    schema: &Value,
    path: Option<Vec<String>>,
    found: &mut Vec<HeaderParameter>,
) -> Result<(), String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter().try_for_each(|it| collect(it, None, found)),
        _ => return Ok(()),
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (ANNOTATION, _) => found.push(mark(schema, path.clone(), found)?),
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    let path =
                        path.as_deref().map(|path| [path, std::slice::from_ref(name)].concat());
                    collect(property, path, found)?;
                }
            }
            ("const" | "default" | "enum" | "examples", _) => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn mark(
    schema: &Value,
    path: Option<Vec<String>>,
    earlier: &[HeaderParameter],
) -> Result<HeaderParameter, String> {
    let path = path.filter(|path| !path.is_empty()).ok_or("it is not on a plain property")?;
    let header = schema[ANNOTATION]
        .as_str()
        .filter(|name| !name.is_empty())
        .and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok())
        .ok_or("it is not a header name")?;
    if earlier.iter().any(|mark| mark.header == header) {
        return Err("it is used twice".into());
    }
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |all| all);
    let mut kinds = kinds.iter().filter(|kind| *kind != "null").peekable();
    let is_scalar = |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
    if kinds.peek().is_none() || !kinds.all(is_scalar) {
        return Err("its property is not a string, integer or boolean".into());
    }
    Ok(HeaderParameter { header, path })
}
