//! Making one server match its table in a project's file.

use mcp_core::registry::{InvalidInput, McpServerUpdate, NewMcpServer, Role, ServerSettings};
use serde_json::{Value, json};

use super::{
    Server, Servers,
    edit::{insert, replace},
    trust::is_within_target,
};
use crate::{
    Error,
    identity::Principal,
    store::{Change, Event, Write},
};

/// The API clears these where the transport or the auth type has no use for them.
const CLEARED_IF_UNUSED: [&str; 9] =
    ["url", "headers", "authConfig", "userHeaders", "command", "args", "env", "cwd", "sandbox"];

/// All of a server's settings: what is left out is at its default.
pub(crate) struct Declared {
    pub input: NewMcpServer,
    /// Whether some secrets in it came from the stored record, and not from the sender.
    pub keeps_secrets: bool,
}

impl Servers {
    /// Adds to `write` what it takes. Returns the server's id, and the change if there is one.
    pub async fn declare(
        &self,
        write: &mut Write<'_>,
        who: &Principal,
        old: Option<&Server>,
        Declared { input, keeps_secrets }: Declared,
    ) -> Result<(String, Option<(Change, Event)>), Error> {
        let settings = ServerSettings::new(input.clone(), &self.input_limits)?;
        check_all_used(input.fields(), &settings)?;
        let Some(old) = old else {
            let mut server = self.new_server(who, input)?;
            insert(write, who, &mut server).await?;
            return Ok((server.id.clone(), Some((server.change(), server.created_by(who)))));
        };
        old.check_settings()?;
        self.admit_comparison(old, input.fields(), &settings)?;
        if settings == old.settings {
            return Ok((old.id.clone(), None));
        }
        let (before, after) = (&old.settings.transport, &settings.transport);
        if keeps_secrets && before != after {
            let problem = "changes how the server is reached, so it needs all of its variables";
            return Err(InvalidInput::general(problem).into());
        }
        // A dump holds targets that nobody has trusted. Applying it must not trust them in passing.
        let role = if is_within_target(before, after) { Role::Editor } else { who.role() };
        let nothing = McpServerUpdate::new();
        let sent = if before == after { &nothing } else { input.fields() };
        let server = replace(write, who, old, settings, role, sent).await?;
        let event = server.changed_by(who, "server.update", old);
        Ok((old.id.clone(), Some((server.change(), event))))
    }
}

fn check_all_used(input: &McpServerUpdate, settings: &ServerSettings) -> Result<(), InvalidInput> {
    let (given, kept) = (json!(input), settings.to_fields(|_, _| String::new()));
    let empty = [Value::Null, json!(""), json!([]), json!({})];
    let is_set = |value: Option<&Value>| value.is_some_and(|value| !empty.contains(value));
    match CLEARED_IF_UNUSED.iter().find(|key| is_set(given.get(**key)) && !is_set(kept.get(**key)))
    {
        Some(key) => Err(InvalidInput::new(
            *key,
            "has no effect with this server's transport and `authType`",
        )),
        None => Ok(()),
    }
}
