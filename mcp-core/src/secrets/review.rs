//! Which of a command's variables an operator must see before trusting it.

use super::{Secret, masking::MASK, names::Meaning, shapes::is_path};
use crate::StdioTransport;

/// Every variable whose value could choose what runs. In doubt, a value is shown.
pub fn variables_to_review(stdio: &StdioTransport) -> impl Iterator<Item = (String, Secret)> {
    stdio.env.iter().filter_map(|(name, value)| {
        // A script that names a variable may do anything with it.
        let others = stdio.env.iter().filter(|(other, _)| *other != name).map(|(_, value)| value);
        let mut texts = stdio.args.iter().chain(others).map(Secret::expose);
        let is_named = texts.any(|text| text != name && text.contains(name.as_str()));
        let shown = match value.expose() {
            _ if is_named => value.clone(),
            text if is_mere_credential(name, text) => return None,
            text => without_password(name, text).map_or_else(|| value.clone(), Secret::from),
        };
        Some((name.clone(), shown))
    })
}

/// The name must end in a credential's word: `TOKEN_COMMAND` names a program.
fn is_mere_credential(name: &str, value: &str) -> bool {
    let last_word = name.rsplit('_').next().unwrap_or(name);
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && [name, last_word].into_iter().all(|it| Meaning::of(it) == Meaning::Credential)
        && is_one_token(value, b"+/=.:~!@#*^")
        && !is_path(value)
        && !value.contains("://")
}

/// Where a database's URL leads can matter. Its password cannot.
fn without_password(name: &str, value: &str) -> Option<String> {
    let is_url = ["_DSN", "_URI", "_URL"].iter().any(|ending| name.ends_with(ending));
    let url = url::Url::parse(value).ok().filter(|_| is_url)?;
    let password = url.password().filter(|password| is_one_token(password, b""))?;
    let (before, after) = value.split_once(&format!(":{password}@"))?;
    Some(format!("{before}:{MASK}@{after}"))
}

fn is_one_token(text: &str, signs: &[u8]) -> bool {
    text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_%".contains(&it) || signs.contains(&it))
}
