//! One entry of a client's list. The clients' keys do not clash, so one function reads them all.

use std::time::Duration;

use super::{
    Client, Entry, HeldBack, command,
    document::{Node, letters, wrong_type},
    expander::Expander,
    parse_env_file,
    rules::Rules,
    tools,
};
use crate::{
    HttpTransport, ServerEntry, StdioTransport, Transport,
    registry::{McpServerUpdate, read_input},
};

const URL_KEYS: &[&str] = &["httpUrl", "url", "serverUrl", "baseUrl"];
/// The keys of our own records that no client has.
const REGISTRY_KEYS: &[&str] = &["pinned", "userHeaders", "sharing", "rate", "signIn"];
const MAX_HEADERS: usize = 100;
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);

/// Keys that matter to the client and that a reader cannot act on.
const LEFT_OUT: &[(&str, &str)] = &[
    ("headersHelper", "`headersHelper` was not run; set the headers that it prints"),
    ("oauth", "the `oauth` sign-in settings were left out"),
    ("auth", "the `auth` sign-in settings were left out"),
    ("authConfig", "the `authConfig` sign-in settings were left out"),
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

pub(super) fn read(name: &str, node: &Node, rules: &Rules, expander: &mut Expander) -> Entry {
    expander.begin_entry(name);
    let (disabled, required) = (is_disabled(node), node.flag(&["required"]));
    let registry_settings = own_keys(node, REGISTRY_KEYS);
    let faults =
        [disabled.as_ref().err(), required.as_ref().err(), registry_settings.as_ref().err()];
    let server = match faults.into_iter().flatten().next() {
        Some(fault) => Err(fault.clone()),
        None => server(name, node, rules, expander),
    };
    Entry {
        disabled: disabled == Ok(true),
        required: required == Ok(Some(true)),
        registry_settings: registry_settings.unwrap_or_default(),
        ..expander.finish_entry(server)
    }
}

/// Reads keys that are written as in our own API.
fn own_keys(node: &Node, keys: &[&str]) -> Result<McpServerUpdate, HeldBack> {
    let own = keys.iter().filter_map(|&key| Some((key, node.get(key)?.to_json())));
    read_input(serde_json::Value::from_iter(own).to_string().as_bytes()).map_err(|invalid| {
        match invalid.field {
            Some(_) => HeldBack::Unusable(invalid.to_string()),
            None => wrong_type(&keys.join("` or `"), "written as in the registry's API"),
        }
    })
}

fn is_disabled(node: &Node) -> Result<bool, HeldBack> {
    Ok(node.flag(&["disabled"])? == Some(true)
        || node.flag(&["enabled", "isActive"])? == Some(false))
}

fn server(
    name: &str,
    node: &Node,
    rules: &Rules,
    expander: &mut Expander,
) -> Result<ServerEntry, HeldBack> {
    if !node.is_map() {
        return Err(HeldBack::unusable("the entry must be an object with a `command` or a `url`"));
    }
    if node.flag(&["sandboxEnabled"])? == Some(true) {
        return Err(HeldBack::unusable(
            "it would run without VS Code's sandbox (`sandboxEnabled`)",
        ));
    }
    let is_set = |key| node.get(key).is_some_and(|value| !matches!(value, Node::Bool(false)));
    for (_, note) in LEFT_OUT.iter().filter(|(key, _)| is_set(key)) {
        expander.note(*note);
    }
    let mut server = ServerEntry::new(name, transport(node, expander)?);
    server.description = node.text(&["description"]).ok().flatten().map(str::to_owned);
    server.tools = tools::filter(name, node, rules)?;
    if server.tools.allowed.as_ref().is_some_and(|names| names.is_empty()) {
        expander.note("the file allows none of its tools");
    }
    (server.connect_timeout, server.call_timeout) = timeouts(node, expander.client)?;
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
    if let [line, args @ ..] = &words[..]
        && (args.is_empty() || command::is_command_line(line))
        && let Some(split) = command::split(line)
    {
        expander.note("`command` held its arguments too, and was split at the spaces");
        words.splice(..1, split);
    }
    let env = launch.pairs(&["env", "environment"])?;
    expander.own_variables = env.iter().map(|&(name, _)| name.to_owned()).collect();
    // Other clients pass `~` on, and to `ssh` or `wsl` it means another home.
    let is_editor = matches!(expander.client, Some(Client::VsCode | Client::Cursor));
    let words = words.iter().enumerate().map(|(position, word)| {
        let place = if position == 0 { "Command".into() } else { format!("Argument {position}") };
        let is_path = position == 0 || is_editor;
        expander.value(&place, word, if is_path { Expander::expand_path } else { Expander::expand })
    });
    let words = words.collect::<Result<Vec<_>, _>>();
    expander.own_variables.clear();
    let words = words?;
    let (command, args) = words.split_first().ok_or_else(|| wrong_type("command", "a program"))?;
    if command::is_command_line(command) {
        return Err(wrong_type("command", "one program, with the rest in `args` and `env`"));
    }
    let mut stdio = StdioTransport::new(command).args(args);
    for variable in node.list(&["env_vars"]) {
        let name = variable.get("name").unwrap_or(variable).scalar();
        let name = name.ok_or_else(|| wrong_type("env_vars", "a list of names"))?;
        stdio.env.extend(expander.optional_env(name).map(|value| (name.into(), value.into())));
    }
    if let Some(path) = node.text(&["envFile", "env_file"])? {
        let variables = parse_env_file(&expander.env_file(path)?);
        stdio
            .env
            .extend(variables.map_err(|why| HeldBack::Unusable(format!("its `envFile` {why}")))?);
    }
    for (name, value) in env {
        stdio = stdio.env(name, expander.value(name, value, Expander::expand)?);
    }
    if let Some(directory) = node.text(&["cwd", "working_directory"])? {
        stdio = stdio.cwd(expander.value("Working directory", directory, Expander::expand_path)?);
    }
    stdio.sandbox = own_keys(node, &["sandbox"])?.sandbox.into_value();
    if command.trim().is_empty() {
        return Err(wrong_type("command", "a program"));
    }
    Ok(stdio)
}

fn http(node: &Node, url: &str, expander: &mut Expander) -> Result<HttpTransport, HeldBack> {
    let url = expander.value("URL", url, Expander::expand)?;
    let mut headers = Vec::new();
    for (name, value) in node.pairs(&["headers", "http_headers"])? {
        let value = expander.value(name, value, Expander::expand)?;
        // For `Bearer ${TOKEN}`, people also give the whole header.
        let doubled = value.strip_prefix("Bearer ").filter(|rest| rest.starts_with("Bearer "));
        headers.push((name, doubled.map(str::to_owned).unwrap_or(value)));
    }
    let from_variables = node.pairs(&["env_http_headers"])?;
    check_header_count(headers.len().max(from_variables.len()))?;
    for (name, variable) in from_variables {
        // As in Codex, a blank value counts as none, and any other replaces a fixed one.
        if let Some(value) = expander.optional_env(variable).filter(|it| !it.trim().is_empty()) {
            headers.retain(|(fixed, _)| !fixed.eq_ignore_ascii_case(name));
            headers.push((name, value));
        }
    }
    let named = node.text(&["bearer_token_env_var"])?.map(|variable| expander.env(variable));
    let written = node.text(&["bearer_token"])?.filter(|_| named.is_none());
    let written = written.map(|token| expander.value("bearer_token", token, Expander::expand));
    if let Some(token) = named.or(written.transpose()?) {
        let token = crate::BearerToken::parse(&token)?;
        headers.push(("Authorization", format!("Bearer {}", token.expose())));
    }
    if node.pairs(&["env"]).is_ok_and(|env| !env.is_empty()) || node.get("envFile").is_some() {
        expander.note("`env` and `envFile` do not apply to a server at a URL");
    }
    http_transport(&url, headers)
}

pub(super) fn http_transport(
    url: &str,
    headers: Vec<(&str, String)>,
) -> Result<HttpTransport, HeldBack> {
    check_header_count(headers.len())?;
    let mut http = HttpTransport::new(url.parse()?);
    http.headers = crate::Headers::from_pairs(headers)?;
    Ok(http)
}

fn check_header_count(count: usize) -> Result<(), HeldBack> {
    if count > MAX_HEADERS {
        return Err(HeldBack::Unusable(format!("it has more than {MAX_HEADERS} headers")));
    }
    Ok(())
}

/// The deadlines for connecting and for a call.
fn timeouts(
    node: &Node,
    client: Option<Client>,
) -> Result<(Option<Duration>, Option<Duration>), HeldBack> {
    let seconds = |key| timeout(node, key, |seconds| seconds);
    let milliseconds = |node, key| timeout(node, key, |ms| ms / 1000.0);
    let connect = seconds("connectTimeoutSeconds")?.or(seconds("startup_timeout_sec")?);
    let connect = connect.or(milliseconds(node, "startup_timeout_ms")?);
    let call = seconds("callTimeoutSeconds")?.or(seconds("tool_timeout_sec")?);
    Ok(match node.get("timeout") {
        // OpenCode 2 has one for each step.
        Some(steps @ Node::Map(_)) => (
            connect.or(milliseconds(steps, "startup")?),
            call.or(milliseconds(steps, "execution")?),
        ),
        _ if matches!(client, Some(Client::Gemini | Client::OpenCode)) => {
            (connect, call.or(milliseconds(node, "timeout")?))
        }
        // Cline and Roo Code count seconds up to an hour.
        _ => (
            connect,
            call.or(timeout(node, "timeout", |n| if n > 3600.0 { n / 1000.0 } else { n })?),
        ),
    })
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
