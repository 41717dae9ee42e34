//! Making a server of the one thing that a newcomer has at hand.

use std::borrow::Cow;

use mcp_core::{
    HttpUrl, Secret,
    registry::{McpServerUpdate, TransportKind},
    secrets::masking::is_path_or_package,
};

use super::form::Fields;

const FENCE: &str = "```";

/// A README's block without the fence around it.
fn unfenced(pasted: &str) -> &str {
    let pasted = pasted.trim_start_matches('\u{feff}').trim();
    let block = pasted.strip_prefix(FENCE).and_then(|rest| rest.split_once('\n'));
    block.map_or(pasted, |(_, block)| block.trim_end_matches(FENCE).trim())
}

/// Whether the text is meant as JSON or TOML, even if it is broken.
pub(super) fn is_config(pasted: &str) -> bool {
    let pasted = unfenced(pasted);
    let is_structure = |line: &str| line.starts_with(['{', '[']) || is_member(line);
    let mut lines = pasted.lines().map(str::trim_start);
    pasted.starts_with("/*")
        || lines.clone().find(|line| !is_remark(line)).is_some_and(is_structure)
        || lines.any(|line| line.starts_with("[mcp_servers"))
}

fn is_remark(line: &str) -> bool {
    line.is_empty() || line.starts_with('#') || line.starts_with("//")
}

/// Whether the text begins as `"name":` does.
fn is_member(text: &str) -> bool {
    let after_name = text.strip_prefix('"').and_then(|rest| rest.split_once('"'));
    after_name.is_some_and(|(_, rest)| rest.trim_start().starts_with(':'))
}

/// The text as a whole file. READMEs also print members of the list by themselves.
pub(super) fn to_config(pasted: &str) -> Cow<'_, str> {
    let pasted = unfenced(pasted);
    let first = pasted.lines().map(str::trim_start).find(|line| !is_remark(line));
    if first.is_some_and(is_member) { format!("{{{pasted}\n}}").into() } else { pasted.into() }
}

/// The form for a pasted URL or command line.
pub(super) fn to_fields(pasted: &str) -> Fields {
    let pasted = unfenced(pasted);
    let mut fields = Fields::default();
    let is_address = |text: &str| {
        let host = text.split('/').next().unwrap_or_default();
        host.contains(':') || (host.trim_start_matches('.').contains('.') && text.contains('/'))
    };
    if pasted.is_empty() || (!pasted.contains([' ', '\n', '\\']) && is_address(pasted)) {
        fields.set("url", pasted);
    } else {
        fields.set("transport", TransportKind::Stdio);
        fields.set("command", pasted);
    }
    fields
}

/// A name from the host or the package, for a server that was given none.
pub(super) fn suggested_name(server: &McpServerUpdate) -> Option<String> {
    if let Some(url) = server.url.value() {
        let Ok(url) = url.expose().parse::<HttpUrl>() else { return Some("server".into()) };
        let domain = url.expose_url().domain().filter(|domain| domain.contains('.'));
        let mut labels = domain.unwrap_or_default().split('.');
        let label = labels.find(|label| !matches!(*label, "" | "mcp" | "www" | "api"));
        let port = url.expose_url().port().map(|port| format!("-{port}")).unwrap_or_default();
        return Some(label.map_or_else(|| format!("{}{port}", url.host()), str::to_owned));
    }
    let args = server.args.value().into_iter().flatten().map(Secret::expose);
    let program = server.command.value()?.as_str();
    let mut sources = std::iter::once(program).chain(args).filter(|word| {
        is_path_or_package(word) && ["mcp", "server", "@"].iter().any(|hint| word.contains(hint))
    });
    let is_telling = |word: &&str| {
        !matches!(
            *word,
            "" | "mcp" | "server" | "index" | "main" | "dist" | "build" | "src" | "bin"
        )
    };
    sources.next().unwrap_or(program).rsplit(['/', '\\']).find_map(|part| {
        let stem = part.trim_start_matches('@').split(['@', ':', '.']).next()?;
        let words: Vec<_> = stem.split(['-', '_']).filter(is_telling).collect();
        (!words.is_empty()).then(|| words.join("-"))
    })
}
