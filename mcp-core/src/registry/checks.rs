//! The rules for new input. Settings that are already stored are not held to them.

use std::collections::BTreeSet;

use super::{
    AuthType, InputLimits, InvalidInput, McpServerUpdate, Patch, Sandbox, ServerSettings, Sharing,
    SignInMode, TransportKind, input::MAX_TIMEOUT_SECONDS, invalid::check_no_nul,
};
use crate::{Headers, InvalidValue, TokenEndpoint};

pub(super) fn required<T>(field: &str, value: Option<T>, when: &str) -> Result<T, InvalidInput> {
    value.ok_or_else(|| InvalidInput::new(field, format!("is required{when}")))
}

/// Names `field` in the error of a value that was read from it.
pub(super) fn in_field<T>(field: &str, value: Result<T, InvalidValue>) -> Result<T, InvalidInput> {
    value.map_err(|error| InvalidInput::new(field, format!("cannot be used: {error}")))
}

pub(super) const WHEN_STDIO: &str = " when `transport` is `STDIO`";

/// A pattern would be taken for a name, and so deny nothing.
pub(super) fn check_denied_tools(input: &McpServerUpdate) -> Result<(), InvalidInput> {
    match input.denied_tools.value().into_iter().flatten().find(|name| name.contains('*')) {
        Some(pattern) => {
            let problem = format!("takes whole names, not a pattern such as `{pattern:.200}`");
            Err(InvalidInput::new("deniedTools", problem))
        }
        None => Ok(()),
    }
}

/// Checks the fields that the transport and auth type use.
pub(super) fn check_input(
    input: &McpServerUpdate,
    limits: &InputLimits,
) -> Result<(), InvalidInput> {
    limits.check_name(required("name", input.name.value(), "")?)?;
    limits.check_description(input.description.value().map(String::as_str))?;
    if input.auth_type == Patch::Null {
        return Err(InvalidInput::new("authType", "cannot be null; send `HEADERS` instead"));
    }
    if input.transport == Patch::Value(TransportKind::Stdio) {
        return check_command(input);
    }
    let uses_headers = input.auth_type.value().is_none_or(|it| *it == AuthType::Headers);
    if let Some(headers) = input.headers.value().filter(|_| uses_headers) {
        check_header_names("headers", headers.keys(), limits)?;
    }
    let user_headers = input.user_headers.value();
    user_headers.map_or(Ok(()), |names| check_header_names("userHeaders", names.iter(), limits))
}

fn check_command(input: &McpServerUpdate) -> Result<(), InvalidInput> {
    let command = input.command.value().filter(|command| !command.trim().is_empty());
    check_no_nul("command", required("command", command, WHEN_STDIO)?)?;
    for arg in input.args.value().into_iter().flatten() {
        check_no_nul("args", arg.expose())?;
    }
    for (name, value) in input.env.value().into_iter().flatten() {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(InvalidInput::new("env", "has a name that is empty or holds `=` or NUL"));
        }
        check_no_nul("env", value.expose())?;
    }
    input.cwd.value().map_or(Ok(()), |cwd| check_no_nul("cwd", cwd))?;
    input.sandbox.value().map_or(Ok(()), Sandbox::check)
}

fn check_header_names<'a>(
    field: &str,
    names: impl ExactSizeIterator<Item = &'a String>,
    limits: &InputLimits,
) -> Result<(), InvalidInput> {
    if names.len() > limits.max_headers {
        let problem = format!("is over the limit of {} headers", limits.max_headers);
        return Err(InvalidInput::new(field, problem));
    }
    let mut seen = BTreeSet::new();
    for name in names {
        in_field(field, Headers::check_name(name))?;
        if !seen.insert(name.to_ascii_lowercase()) {
            return Err(InvalidInput::new(field, format!("names header `{name}` twice")));
        }
    }
    Ok(())
}

/// Checks how the fields go together, once those that do not apply have been cleared.
pub(super) fn check_settings(settings: &ServerSettings) -> Result<(), InvalidInput> {
    if let Some(problem) = sign_in_problem(settings) {
        return Err(InvalidInput::new("signIn", problem));
    }
    if settings.sharing == Sharing::Everyone && !settings.user_headers.is_empty() {
        let problem =
            "cannot be `everyone` beside `userHeaders`: a session has one caller's credentials";
        return Err(InvalidInput::new("sharing", problem));
    }
    for (field, seconds) in [
        ("connectTimeoutSeconds", settings.connect_timeout_seconds),
        ("callTimeoutSeconds", settings.call_timeout_seconds),
    ] {
        if seconds.is_some_and(|seconds| !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds)) {
            let problem = format!("must be from 1 to {MAX_TIMEOUT_SECONDS}");
            return Err(InvalidInput::new(field, problem));
        }
    }
    Ok(())
}

/// Finds a setting that a sign-in would ignore, or that would take its place.
fn sign_in_problem(settings: &ServerSettings) -> Option<&'static str> {
    let mode = settings.sign_in?;
    let Some(http) = settings.http() else { return Some("applies only to a server at a URL") };
    if !settings.user_headers.is_empty() {
        Some("cannot be combined with `userHeaders`")
    } else if mode == SignInMode::EachUser && settings.sharing == Sharing::Everyone {
        Some("cannot be `each_user` while `sharing` is `everyone`")
    } else if http.headers.get("authorization").is_some() {
        Some("cannot be combined with an `Authorization` header")
    } else if matches!(http.client_credentials.as_ref()?.endpoint, TokenEndpoint::Discover { .. }) {
        None
    } else {
        Some("finds the issuer by itself, so it takes neither a `tokenUrl` nor `AZURE_AD`")
    }
}
