//! One entry of a client's list. The clients' keys do not clash, so one function reads them all.

use std::time::Duration;

use super::{
    Client, Entry, HeldBack,
    document::{Node, letters, wrong_type},
    variables::Expander,
};
use crate::{HttpTransport, ServerEntry, StdioTransport, ToolFilter, Transport};

const URL_KEYS: &[&str] = &["httpUrl", "url", "serverUrl", "baseUrl"];
const MAX_HEADERS: usize = 100;
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);

/// Keys that matter to the client and that a reader cannot act on.
const LEFT_OUT: &[(&str, &str)] = &[
    ("envFile", "`envFile` was not read; copy its variables into `env`"),
    ("headersHelper", "`headersHelper` was not run; set the headers that it prints"),
    ("oauth", "the `oauth` sign-in settings were left out"),
    ("auth", "the `auth` sign-in settings were left out"),
    ("authProviderType", "the `authProviderType` sign-in setting was left out"),
];

pub(super) fn has_target(node: &Node) -> bool {
    let node = target(node);
    node.get("command").is_some() || node.any(URL_KEYS).is_some()
}

/// Some clients nest the command or URL under `transport`.
fn target<'a>(node: &'a Node<'a>) -> &'a Node<'a> {
    node.get("transport").filter(|nested| nested.is_map()).unwrap_or(node)
}

pub(super) fn read(name: &str, node: &Node, expander: &mut Expander) -> Entry {
    let disabled = is_disabled(node);
    let server = disabled.clone().and_then(|_| server(name, node, expander));
    let (server, notes) = expander.finish_entry(server);
    Entry {
        name: name.to_owned(),
        server,
        disabled: disabled.unwrap_or(false),
        notes,
        project: None,
    }
}

fn is_disabled(node: &Node) -> Result<bool, HeldBack> {
    Ok(node.flag(&["disabled"])? == Some(true)
        || node.flag(&["enabled", "isActive"])? == Some(false))
}

fn server(name: &str, node: &Node, expander: &mut Expander) -> Result<ServerEntry, HeldBack> {
    if !node.is_map() {
        return Err(HeldBack::unusable("the entry must be an object with a `command` or a `url`"));
    }
    for (_, note) in LEFT_OUT.iter().filter(|(key, _)| node.get(key).is_some()) {
        expander.note(*note);
    }
    let mut server = ServerEntry::new(name, transport(node, expander)?);
    server.description = node.text(&["description"]).ok().flatten().map(str::to_owned);
    server.tools = tool_filter(node)?;
    server.connect_timeout = timeout(node, "startup_timeout_sec", |seconds| seconds)?.or(timeout(
        node,
        "startup_timeout_ms",
        |ms| ms / 1000.0,
    )?);
    // Gemini CLI counts milliseconds, and Cline and Roo Code count seconds up to an hour.
    let in_ms = expander.client == Some(Client::Gemini);
    server.call_timeout =
        timeout(node, "tool_timeout_sec", |seconds| seconds)?
            .or(timeout(node, "timeout", |n| if in_ms || n > 3600.0 { n / 1000.0 } else { n })?);
    Ok(server)
}

fn transport(entry: &Node, expander: &mut Expander) -> Result<Transport, HeldBack> {
    let node = target(entry);
    let kind = node.text(&["type", "transportType", "transport"])?.map(letters);
    let has_command = node.get("command").is_some_and(|command| command.scalar() != Some(""));
    let url = node.text(URL_KEYS)?;
    match (kind.as_deref(), url) {
        (Some("stdio" | "local" | "command") | None, _) if has_command => {
            if url.is_some() {
                expander.note("it has both a command and a URL; the command is used");
            }
            stdio(node, expander).map(Into::into)
        }
        (Some("http" | "streamablehttp" | "streamable" | "sse" | "remote") | None, Some(url)) => {
            http(node, url, expander).map(Into::into)
        }
        (Some("stdio" | "local" | "command"), _) => {
            Err(HeldBack::unusable("its `type` calls for a `command`, and it has none"))
        }
        (Some("http" | "streamablehttp" | "streamable" | "sse" | "remote"), None) => {
            Err(HeldBack::unusable("its `type` calls for a `url`, and it has none"))
        }
        (Some(_), _) => Err(HeldBack::unusable("its `type` is none of stdio, http and sse")),
        (None, None) if entry.any(&["source", "settings"]).is_some() => Err(HeldBack::Extension),
        (None, None) => Err(HeldBack::unusable("no command or URL")),
    }
}

fn stdio(node: &Node, expander: &mut Expander) -> Result<StdioTransport, HeldBack> {
    // Zed's older form holds `path`, `args` and `env` in an object under `command`.
    let launch = node.get("command").filter(|command| command.is_map()).unwrap_or(node);
    let mut words = match launch.get("command") {
        Some(Node::List(_)) => launch.strings(&["command"])?.unwrap_or_default(),
        _ => Vec::from_iter(launch.text(&["command", "path"])?),
    };
    words.extend(launch.strings(&["args"])?.unwrap_or_default());
    if let [line] = words[..]
        && is_command_line(line)
    {
        expander.note("`command` held its arguments too, and was split at the spaces");
        words = line.split_whitespace().collect();
    }
    let words: Vec<_> = words.iter().map(|word| expander.expand(word)).collect::<Result<_, _>>()?;
    let (command, args) = words.split_first().ok_or_else(|| wrong_type("command", "a program"))?;
    let mut stdio = StdioTransport::new(command).args(args);
    for variable in node.get("env_vars").map_or(&[][..], Node::items) {
        let name = variable.get("name").unwrap_or(variable).scalar();
        let name = name.ok_or_else(|| wrong_type("env_vars", "a list of names"))?;
        stdio = stdio.env(name, expander.env(name));
    }
    for (name, value) in launch.pairs(&["env", "environment"])? {
        stdio = stdio.env(name, expander.expand(value)?);
    }
    if let Some(directory) = node.text(&["cwd", "working_directory"])? {
        stdio = stdio.cwd(expander.expand(directory)?);
    }
    if command.trim().is_empty() {
        return Err(wrong_type("command", "a program"));
    }
    Ok(stdio)
}

/// Cursor takes `npx -y some-server` as a command. A path with a space in it is not one of those.
fn is_command_line(command: &str) -> bool {
    let program = command.split_once(' ').map(|(program, _)| program);
    program.is_some_and(|program| !program.contains(['/', '\\', '$']))
        && !command.contains(['"', '\''])
}

fn http(node: &Node, url: &str, expander: &mut Expander) -> Result<HttpTransport, HeldBack> {
    let url = expander.expand(url)?;
    let mut headers = Vec::new();
    for (name, value) in node.pairs(&["headers", "http_headers"])? {
        headers.push((name, expander.expand(value)?));
    }
    for (name, variable) in node.pairs(&["env_http_headers"])? {
        headers.push((name, expander.env(variable)));
    }
    let named = node.text(&["bearer_token_env_var"])?.map(|variable| expander.env(variable));
    if let Some(token) = named.as_deref().or(node.text(&["bearer_token"])?) {
        let token = crate::BearerToken::parse(token)?;
        headers.push(("Authorization", format!("Bearer {}", token.expose())));
    }
    if node.pairs(&["env"]).is_ok_and(|env| !env.is_empty()) {
        expander.note("`env` was left out, since a server at a URL has no environment");
    }
    http_transport(&url, headers)
}

pub(super) fn http_transport(
    url: &str,
    headers: Vec<(&str, String)>,
) -> Result<HttpTransport, HeldBack> {
    if headers.len() > MAX_HEADERS {
        return Err(HeldBack::Unusable(format!("it has more than {MAX_HEADERS} headers")));
    }
    let mut http = HttpTransport::new(url.parse()?);
    http.headers = crate::Headers::from_pairs(headers)?;
    Ok(http)
}

fn tool_filter(node: &Node) -> Result<ToolFilter, HeldBack> {
    // `tools` is a list of names in GitHub Copilot's files, and something else in others.
    let listed = node.strings(&["tools"]).ok().flatten();
    let allowed = node.strings(&["includeTools", "enabled_tools", "allowedTools"])?.or(listed);
    let denied = node.strings(&["excludeTools", "disabled_tools", "disabledTools"])?;
    let mut filter =
        allowed.filter(|names| !names.contains(&"*")).map(ToolFilter::only).unwrap_or_default();
    filter.denied.extend(denied.into_iter().flatten().map(str::to_owned));
    if let Some(allowed) = &mut filter.allowed {
        *allowed = &*allowed - &std::mem::take(&mut filter.denied);
    }
    Ok(filter)
}

/// Zero and negative values mean the default.
fn timeout(
    node: &Node,
    key: &str,
    to_seconds: impl Fn(f64) -> f64,
) -> Result<Option<Duration>, HeldBack> {
    let Some(text) = node.text(&[key])? else { return Ok(None) };
    let number: f64 = text.trim().parse().map_err(|_| wrong_type(key, "a number"))?;
    let seconds = to_seconds(number);
    Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(MAX_TIMEOUT.as_secs_f64()))))
}
