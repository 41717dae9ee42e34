mod files;
mod named_files;
mod placeholders;
mod properties;
mod restrictions;
mod samples;
mod server_json;

use mcp_core::{
    Transport,
    config::{Config, Entry, Reader, Variables},
};

/// An entry on one line, secrets included.
fn describe(entry: &Entry) -> String {
    let server = match &entry.server {
        Ok(server) => server,
        Err(reason) => return format!("{}: held back: {reason}", entry.name),
    };
    let mut parts = Vec::new();
    match &server.transport {
        Transport::Http(http) => {
            parts.push(http.url.expose().to_owned());
            parts.extend(
                http.headers.iter().map(|(name, value)| format!("{name}: {}", value.expose())),
            );
        }
        Transport::Stdio(stdio) => {
            let args: Vec<_> = stdio.args.iter().map(|arg| arg.expose()).collect();
            parts.push(format!("{} [{}]", stdio.command, args.join(", ")));
            parts
                .extend(stdio.env.iter().map(|(name, value)| format!("{name}={}", value.expose())));
            parts.extend(stdio.cwd.iter().map(|cwd| format!("in {}", cwd.display())));
        }
    }
    parts.extend(server.tools.allowed.iter().map(|names| format!("only {names:?}")));
    parts.extend(server.tools.denied.iter().map(|name| format!("not {name}")));
    parts.extend(server.connect_timeout.map(|limit| format!("connect {limit:?}")));
    parts.extend(server.call_timeout.map(|limit| format!("call {limit:?}")));
    parts.extend(entry.disabled.then(|| "disabled".to_owned()));
    format!("{}: {}", entry.name, parts.join("; "))
}

fn rows(config: &Config) -> Vec<String> {
    config.entries.iter().map(describe).collect()
}

fn reader() -> Reader {
    Reader::new(Variables::new().env("KEY", "k3y").env("EMPTY", "").input("token", "t0ken"))
}

#[track_caller]
fn check(file: &str, expected: &[&str]) {
    assert_eq!(rows(&reader().read(file).unwrap()), expected);
}
