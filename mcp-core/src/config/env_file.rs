//! `.env` files, as the editors read them: no value refers to another variable.

use indexmap::IndexMap;

use crate::Secret;

/// A line that is neither blank, a comment nor an assignment.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("needs `NAME=value`, on line {line}")]
#[non_exhaustive]
pub struct EnvFileError {
    /// Counted from 1.
    pub line: usize,
}

/// The variables of a `.env` file. Of two with one name, the later wins.
///
/// A line may begin with `export`. A value in quotes may span lines, and in double quotes `\n` is a
/// line feed. Outside quotes, ` #` begins a comment.
pub fn parse_env_file(text: &str) -> Result<IndexMap<String, Secret>, EnvFileError> {
    let mut variables = IndexMap::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let line = rest;
        rest = if line.starts_with('#') {
            split_line(line).1
        } else {
            let number = || text[..text.len() - line.len()].matches('\n').count() + 1;
            let (name, value, after) =
                assignment(line).ok_or_else(|| EnvFileError { line: number() })?;
            variables.insert(name.to_owned(), value.into());
            after
        }
        .trim_start();
    }
    Ok(variables)
}

/// The name and value at the start of `text`, and what follows them.
fn assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, after) = text.strip_prefix("export ").unwrap_or(text).split_once('=')?;
    let name = name.trim_matches([' ', '\t']);
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
        return None;
    }
    let start = after.trim_start_matches([' ', '\t']);
    let Some(quote) = start.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (line, rest) = split_line(after);
        let value = line.split_once(" #").map_or(line, |(value, _)| value);
        return Some((name, value.trim().to_owned(), rest));
    };
    // The closing quote is the one that ends a line, so that JSON in a value needs no escapes.
    let body = &start[1..];
    let (end, _) = body.match_indices(quote).find(|(end, _)| {
        let after = body[end + 1..].trim_start_matches([' ', '\t']);
        after.is_empty() || after.starts_with(['\r', '\n', '#'])
    })?;
    let mut value = body[..end].replace("\r\n", "\n");
    if quote == '"' {
        value = value.replace(r"\n", "\n").replace(r#"\""#, "\"");
    }
    Some((name, value, split_line(&body[end..]).1))
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once(['\r', '\n']).unwrap_or((text, ""))
}
