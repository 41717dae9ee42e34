//! Making a server of the one thing that a newcomer has at hand.

use indexmap::IndexMap;
use mcp_core::{
    HttpUrl, Secret,
    config::{Reader, Variables},
    registry::{
        InputLimits, InvalidInput, McpServerUpdate, Patch, ServerSettings, TransportKind,
        masking::is_path_or_package,
    },
};

use super::{
    command_line,
    form::Fields,
    settings::{Shown, one_a_line},
};

pub(super) fn is_config(pasted: &str) -> bool {
    pasted.starts_with(['{', '"']) && pasted.ends_with('}')
}

/// The form for what was pasted: a URL, a command line, or one server of a client's config.
pub(super) fn to_fields(pasted: &str) -> Result<Fields, InvalidInput> {
    if is_config(pasted) {
        return from_config(pasted);
    }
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
    Ok(fields)
}

fn from_config(pasted: &str) -> Result<Fields, InvalidInput> {
    let invalid = |why: String| InvalidInput::new("pasted", format!("cannot be used: {why}"));
    // READMEs also print one member of the list by itself.
    let pasted = if pasted.starts_with('"') { format!("{{{pasted}}}") } else { pasted.into() };
    // With no variables, so that the registry's own environment stays out of it.
    let config =
        Reader::new(Variables::new()).read(pasted).and_then(|config| config.into_servers());
    let servers = config.map_err(|error| invalid(error.to_string()))?;
    let [entry] = &servers[..] else {
        let count = servers.len();
        return Err(invalid(format!(
            "it lists {count} servers; `mcp-registry import FILE` adds many"
        )));
    };
    let settings = ServerSettings::new(entry.into(), &InputLimits::NONE)?;
    let mut fields = Shown::new(settings.to_record("")).fields;
    let plain = settings.to_input().fields().clone();
    let lines = |pairs: Patch<IndexMap<String, Secret>>, separator| {
        let pairs = pairs.into_value().unwrap_or_default();
        if pairs.values().any(|value| value.expose().contains('\n')) {
            return Err(invalid(
                "a value has several lines; use `mcp-registry import FILE`".into(),
            ));
        }
        Ok(one_a_line(pairs.iter().map(|(name, v)| format!("{name}{separator}{}", v.expose()))))
    };
    fields.set("headers", lines(plain.headers, ": ")?);
    fields.set("env", lines(plain.env, "=")?);
    fields.set("url", plain.url.into_value().unwrap_or_default().expose());
    let args = plain.args.value().into_iter().flatten().map(Secret::expose);
    let words = plain.command.value().map(String::as_str).into_iter().chain(args);
    fields.set("command", command_line::join(words));
    let auth = plain.auth_config.into_value().unwrap_or_default();
    fields.set(
        "authConfig.clientSecret",
        auth.client_secret.into_value().unwrap_or_default().expose(),
    );
    fields.set("authConfig.tokenUrl", auth.token_url.into_value().unwrap_or_default().expose());
    Ok(fields)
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
