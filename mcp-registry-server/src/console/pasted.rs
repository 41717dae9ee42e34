//! Making a server of the one thing that a newcomer has at hand.

use std::borrow::Cow;

use mcp_core::{
    HttpUrl, Secret,
    registry::{McpServerUpdate, TransportKind},
    secrets::masking::is_path_or_package,
};

use super::form::Fields;

const FENCE: &str = "```";

/// What web pages put into copied text, and no one sees.
const INVISIBLE: [char; 4] = ['\u{200b}', '\u{2060}', '\u{feff}', '\u{ad}'];

/// A README's block without the fence around it.
fn unfenced(pasted: &str) -> &str {
    let pasted = pasted.trim_matches(|c: char| c.is_whitespace() || INVISIBLE.contains(&c));
    let block = pasted.strip_prefix(FENCE).and_then(|rest| rest.split_once('\n'));
    block.map_or(pasted, |(_, block)| block.trim_end_matches(FENCE).trim())
}

/// A command line without what copying brings along.
pub(super) fn to_line(pasted: &str) -> String {
    unfenced(pasted).replace(INVISIBLE, "")
}

/// A URL without what copying brings along, or what is wrong with it as the rest of a sentence.
pub(super) fn to_url(pasted: &str) -> Result<String, &'static str> {
    let line = to_line(pasted);
    let marks = [('"', '"'), ('\'', '\''), ('`', '`'), ('<', '>')];
    let inner =
        marks.iter().find_map(|&(open, close)| line.strip_prefix(open)?.strip_suffix(close));
    let url = inner.unwrap_or(&line).trim();
    if url.contains(char::is_whitespace) {
        return Err("has a space; give the URL alone, with `%20` for a space that belongs to it");
    }
    Ok(url.into())
}

/// Whether the text is meant as JSON or TOML, even if it is broken.
pub(super) fn is_config(pasted: &str) -> bool {
    let pasted = unfenced(pasted);
    is_whole_config(pasted) || json_among_words(pasted).is_some()
}

fn is_whole_config(pasted: &str) -> bool {
    let is_structure = |line: &str| line.starts_with(['{', '[']) || is_member(line);
    let mut lines = pasted.lines().map(str::trim_start);
    pasted.starts_with("/*")
        || lines.clone().find(|line| !is_remark(line)).is_some_and(is_structure)
        || lines.any(|line| line.starts_with("[mcp_servers"))
}

/// The JSON of text such as `Add this: {…}`. A command's argument is in quotes, or follows a flag.
fn json_among_words(pasted: &str) -> Option<&str> {
    let (before, json) = pasted.split_at(pasted.find('{')?);
    let is_argument = [" '", "='", " \"", "=\"", " --"].iter().any(|start| before.contains(start));
    let json = json.split_once("\n```").map_or(json, |(block, _)| block);
    let lists_server = ["\"command\"", "url\"", "Url\""].iter().any(|key| json.contains(key));
    (!is_argument && lists_server).then(|| json.rfind('}').map_or(json, |end| &json[..=end]))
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
    let pasted = json_among_words(pasted).filter(|_| !is_whole_config(pasted)).unwrap_or(pasted);
    let remarks = pasted.split_inclusive('\n').take_while(|line| is_remark(line.trim()));
    let (remarks, rest) = pasted.split_at(remarks.map(str::len).sum());
    if is_member(rest.trim_start()) {
        format!("{remarks}{{{rest}\n}}").into()
    } else {
        pasted.into()
    }
}

/// The form for a pasted URL or command line.
pub(super) fn to_fields(pasted: &str) -> Fields {
    let pasted = unfenced(pasted);
    let mut fields = Fields::default();
    if pasted.is_empty() || to_url(pasted).is_ok_and(|url| is_address(&url)) {
        fields.set("url", pasted);
    } else {
        fields.set("transport", TransportKind::Stdio);
        fields.set("command", pasted);
    }
    fields
}

/// Whether one word is meant as a URL, even if it lacks its scheme, and not as a program's path.
fn is_address(word: &str) -> bool {
    let host = word.split('/').next().unwrap_or_default();
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_domain = host.rsplit_once('.').is_some_and(|(name, top)| {
        !name.trim_matches('.').is_empty() && top.chars().all(char::is_alphabetic)
    });
    let is_ip_address = host.parse::<std::net::Ipv4Addr>().is_ok();
    word.contains("://") || has_port || is_ip_address || is_domain && word.contains('/')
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
    let name = sources.next().unwrap_or(program).rsplit(['/', '\\']).find_map(|part| {
        let stem = part.trim_start_matches('@').split(['@', ':', '.']).next()?;
        let words: Vec<_> = stem.split(['-', '_']).filter(is_telling).collect();
        (!words.is_empty()).then(|| words.join("-"))
    });
    name.or(Some("server".into()))
}
