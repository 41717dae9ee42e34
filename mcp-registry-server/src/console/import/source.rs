//! Reading a pasted config, and joining its entries with what was typed beside it.

use mcp_core::{
    config::{Config, Entry, HeldBack, Missing, Reader, Variables},
    registry::{InvalidInput, McpServerUpdate, NewMcpServer, Patch, ServerSettings},
};

use crate::console::{form::Fields, pasted, request::ConsoleRequest, settings};

/// Marks the fields of "Add a server" that came along with the config.
pub(super) const CARRIED: &str = "carried.";

/// Stands for the name of a server that its config does not name.
pub(super) const UNNAMED: &str = "(no name)";

/// It is given no variable but those in `values`, so the registry's own environment stays out of it.
pub(super) fn read<'a>(
    fields: &Fields,
    values: impl IntoIterator<Item = (&'a Missing, &'a str)>,
) -> Result<Config, InvalidInput> {
    let variables = Variables::new().ask_for_placeholders();
    let variables = values.into_iter().fold(variables, |all, (one, it)| all.supply(one, it));
    let reader = Reader::new(variables).default_name(UNNAMED);
    let reader = fields.text("client").parse().into_iter().fold(reader, Reader::client);
    let config = reader.read(&*pasted::to_config(fields.exact("config")));
    config.map_err(|error| InvalidInput::new("config", format!("cannot be read: {error}")))
}

/// What was typed into "Add a server" beside the config.
pub(super) fn carried(fields: &Fields) -> Result<McpServerUpdate, InvalidInput> {
    let mut typed = Fields::default();
    for (name, value) in fields.typed() {
        name.strip_prefix(CARRIED).into_iter().for_each(|name| typed.set(name, value));
    }
    settings::without_target(&typed)
}

/// Finds a fault in what was typed beside a config, while the form that can mend it is still open.
pub(in crate::console) fn check_typed(request: &ConsoleRequest) -> Result<(), InvalidInput> {
    let limits = &request.registry.config().input_limits;
    let check = || {
        let mut typed = settings::without_target(&request.posted)?;
        let http = NewMcpServer::http("any", "https://example.com");
        ServerSettings::new(http, limits)?.merge(typed.clone(), limits)?;
        typed.sign_in = Patch::Absent;
        ServerSettings::new(NewMcpServer::stdio("any", "any"), limits)?.merge(typed, limits)
    };
    // The field may be one that the chosen transport hides, so the message names it.
    check().map(drop).map_err(|invalid| InvalidInput::general(invalid.to_string()))
}

pub(super) fn missing(entry: &Entry) -> &[Missing] {
    if let Err(HeldBack::Missing(missing)) = &entry.server { missing } else { &[] }
}

/// An entry together with what was typed beside it. The restrictions of both apply.
pub(super) fn to_server(
    request: &ConsoleRequest,
    entry: &Entry,
    typed: &McpServerUpdate,
) -> Result<ServerSettings, String> {
    fn join<T: Clone + IntoIterator + Extend<T::Item>>(typed: &mut Patch<T>, own: &Patch<T>) {
        if let (Patch::Value(typed), Patch::Value(own)) = (typed, own) {
            let later = std::mem::replace(typed, own.clone());
            typed.extend(later);
        }
    }
    if request.gateway_url(None).is_ok_and(|gateway| entry.leads_to(&gateway)) {
        return Err("it is this registry's own gateway".into());
    }
    let new = entry.to_new_server().map_err(|why| why.to_string())?;
    let (own, mut typed) = (new.fields(), typed.clone());
    if !(own.sandbox.is_absent() || typed.sandbox.is_absent()) {
        return Err("it has a sandbox of its own, and you typed another".into());
    }
    typed.name = Patch::Absent;
    join(&mut typed.headers, &own.headers);
    join(&mut typed.env, &own.env);
    join(&mut typed.denied_tools, &own.denied_tools);
    join(&mut typed.user_headers, &own.user_headers);
    if let (Patch::Value(typed), Patch::Value(own)) = (&mut typed.allowed_tools, &own.allowed_tools)
    {
        typed.retain(|name| own.contains(name));
    }
    let limits = &request.registry.config().input_limits;
    let merged = ServerSettings::new(new, limits).and_then(|own| own.merge(typed, limits));
    merged.map_err(|invalid| invalid.to_string())
}
