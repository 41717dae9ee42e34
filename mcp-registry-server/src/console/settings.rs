//! Between a server's record and the fields of its form, which are named as in the API.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use mcp_core::{
    HttpUrl, Secret,
    config::parse_env_file,
    registry::{
        AuthConfigInput, AuthType, InvalidInput, McpServer, McpServerUpdate, Patch, Sandbox,
        SignInMode, TransportKind,
    },
    secrets::masking::{MASK, Masker, has_mask},
};

use super::{
    command_line::{self, CommandLine},
    form::Fields,
    pasted,
    text::url_encoded,
};

pub(super) const SANDBOX_FIELDS: [&str; 3] = ["sandbox.read", "sandbox.write", "noNetwork"];
pub(super) const TIMEOUT_FIELDS: [&str; 2] = ["connectTimeoutSeconds", "callTimeoutSeconds"];
const LOST_MASK: &str = "has a mask that stands for no stored value; type the value instead";

/// What a form began with. The default is the form for a new server.
#[derive(Default)]
pub(super) struct Shown {
    pub fields: Fields,
    record: Option<McpServer>,
    masker: Masker,
}

impl Shown {
    pub(super) fn new(record: McpServer) -> Self {
        let (mut fields, mut masker) = (Fields::default(), Masker::for_editing());
        fields.set("revision", record.revision.unwrap_or_default());
        fields.set("name", &record.name);
        fields.set("description", record.description.as_deref().unwrap_or_default());
        fields.set("transport", record.transport);
        fields.set("authType", record.auth_type);
        if let Some(url) = &record.url {
            fields.set("url", masker.url(url.expose()));
        }
        let headers = record.headers.iter().flatten().map(|(name, _)| format!("{name}: {MASK}"));
        fields.set("headers", one_a_line(headers));
        if let Some(auth) = record.auth_config.clone() {
            fields.set("authConfig.tenantId", auth.tenant_id.unwrap_or_default());
            fields.set("authConfig.clientId", auth.client_id.unwrap_or_default());
            fields.set("authConfig.scope", auth.scope.unwrap_or_default());
            let token_url = auth.token_url.map(|url| masker.url(url.expose()));
            fields.set("authConfig.tokenUrl", token_url.unwrap_or_default());
        }
        let args = masker.arguments(record.command.as_deref().unwrap_or_default(), &record.args);
        let words = record.command.iter().cloned().chain(args);
        fields.set("command", command_line::join(words));
        fields.set("env", one_a_line(record.env_names.iter().map(|name| format!("{name}={MASK}"))));
        fields.set("cwd", record.cwd.as_deref().unwrap_or_default());
        let sandbox = record.sandbox.clone().unwrap_or_default();
        fields.set("sandbox.read", sandbox.read.join("\n"));
        fields.set("sandbox.write", sandbox.write.join("\n"));
        fields.set("noNetwork", if sandbox.network { "" } else { "on" });
        fields.set("sharing", record.sharing);
        fields.set("signIn", record.sign_in.map_or("none".into(), |mode| mode.to_string()));
        let limits = [record.connect_timeout_seconds, record.call_timeout_seconds];
        for (name, seconds) in TIMEOUT_FIELDS.into_iter().zip(limits) {
            fields.set_optional(name, seconds);
        }
        fields.set("pinned", if record.pinned { "on" } else { "" });
        fields.set("disabled", if record.disabled { "on" } else { "" });
        fields.set("limitsTools", if record.allowed_tools.is_some() { "on" } else { "" });
        let allowed = record.allowed_tools.as_deref().unwrap_or_default();
        for (list, names) in [("allowedTools", allowed), ("deniedTools", &record.denied_tools)] {
            fields.set(list, names.join("\n"));
            fields.set_all(&format!("{list}.ticked"), names.iter().map(|name| url_encoded(name)));
        }
        fields.set_optional("rate", record.rate);
        fields.set("userHeaders", record.user_headers.join("\n"));
        Self { fields, record: Some(record), masker }
    }

    /// The fields that were changed, and no others: an operator who sends a whole target trusts it,
    /// and a secret that is sent again is bound to wherever the server now leads.
    pub(super) fn update(&self, sent: &Fields) -> Result<McpServerUpdate, InvalidInput> {
        let edit = Edit { shown: self, sent };
        let mut update = edit.common()?;
        if sent.text("transport") == "STDIO" {
            update.transport = Patch::Value(TransportKind::Stdio);
            // The form hides that choice for a command, and still sends it.
            update.sign_in = edit.sign_in(None);
            edit.environment(&mut update)?;
            edit.command(&mut update)?;
        } else {
            update.transport = Patch::Value(TransportKind::Http);
            edit.address(&mut update)?;
            edit.authentication(&mut update)?;
        }
        Ok(update)
    }
}

/// What the form for a new server sets, apart from its URL or command line.
pub(super) fn without_target(sent: &Fields) -> Result<McpServerUpdate, InvalidInput> {
    let edit = Edit { shown: &Shown::default(), sent };
    let mut update = edit.common()?;
    edit.environment(&mut update)?;
    edit.authentication(&mut update)?;
    Ok(update)
}

fn one_a_line(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

struct Edit<'a> {
    shown: &'a Shown,
    sent: &'a Fields,
}

impl Edit<'_> {
    /// Browsers rewrite line breaks, and drop them from a field of one line.
    fn changed(&self, name: &str) -> bool {
        let (shown, sent) = (self.shown.fields.text(name), self.sent.text(name));
        let unify = |text: &str| text.replace("\r\n", "\n").replace('\r', "\n");
        let is_flattened =
            matches!(name, "name" | "cwd") && shown.replace(['\r', '\n'], "") == sent;
        unify(shown) != unify(sent) && !is_flattened
    }

    fn patch<T>(&self, name: &str, value: impl FnOnce() -> Option<T>) -> Patch<T> {
        if self.changed(name) { value().into() } else { Patch::Absent }
    }

    fn text(&self, name: &str) -> Patch<String> {
        self.patch(name, || self.sent.has(name).then(|| self.sent.multiline(name).trim().into()))
    }

    fn list(&self, name: &str) -> Patch<Vec<String>> {
        self.patch(name, || Some(self.sent.names(name)).filter(|names| !names.is_empty()))
    }

    /// A list of tools: as it was ticked if the form offered their names, or else as it was typed.
    fn tools(&self, list: &str) -> Patch<Vec<String>> {
        if !self.sent.has("offersTools") {
            return self.list(list);
        }
        let ticked = |fields: &Fields| {
            let applies = list != "allowedTools" || fields.has("limitsTools");
            applies.then(|| BTreeSet::from_iter(fields.ticked(&format!("{list}.ticked"))))
        };
        let sent = ticked(self.sent);
        if sent == ticked(&self.shown.fields) {
            Patch::Absent
        } else {
            sent.map(Vec::from_iter).into()
        }
    }

    fn seconds(&self, name: &str) -> Result<Patch<u32>, InvalidInput> {
        self.sent.count(name, "seconds").map(|seconds| self.patch(name, || seconds))
    }

    fn common(&self) -> Result<McpServerUpdate, InvalidInput> {
        let (mut update, rate) = (McpServerUpdate::new(), self.sent.rate()?);
        update.rate = self.patch("rate", || rate);
        update.name = self.text("name");
        update.description = self.text("description");
        update.pinned = self.patch("pinned", || Some(self.sent.has("pinned")));
        update.disabled = self.patch("disabled", || Some(self.sent.has("disabled")));
        update.allowed_tools = self.tools("allowedTools");
        update.denied_tools = self.tools("deniedTools");
        let shown = self.shown.record.as_ref().map(|record| record.sharing).unwrap_or_default();
        let sharing = self.sent.text("sharing").parse().ok().filter(|sent| *sent != shown);
        update.sharing = sharing.map_or(Patch::Absent, Patch::Value);
        let [connect, call] = TIMEOUT_FIELDS.map(|name| self.seconds(name));
        (update.connect_timeout_seconds, update.call_timeout_seconds) = (connect?, call?);
        Ok(update)
    }

    fn sign_in(&self, mode: Option<SignInMode>) -> Patch<SignInMode> {
        let shown = self.shown.record.as_ref().and_then(|record| record.sign_in);
        if mode == shown { Patch::Absent } else { mode.into() }
    }

    fn stored_url(&self) -> Option<&Secret> {
        self.shown.record.as_ref()?.url.as_ref()
    }

    fn address(&self, update: &mut McpServerUpdate) -> Result<(), InvalidInput> {
        if !self.sent.has("url") {
            return Err(InvalidInput::new("url", "is required"));
        }
        update.url = self.url("url", self.stored_url())?;
        Ok(())
    }

    fn authentication(&self, update: &mut McpServerUpdate) -> Result<(), InvalidInput> {
        let record = self.shown.record.as_ref();
        update.user_headers = self.list("userHeaders");
        if self.sent.has("signIn") {
            update.sign_in = self.sign_in(self.sent.text("signIn").parse().ok());
        }
        let auth_type = [AuthType::OauthClientCredentials, AuthType::AzureAd]
            .into_iter()
            .find(|kind| kind.to_string() == self.sent.text("authType"));
        update.auth_type = Patch::Value(auth_type.unwrap_or_default());
        let Some(auth_type) = auth_type else {
            self.check_headers_may_move()?;
            if self.changed("headers") {
                update.headers = Patch::Value(self.headers()?);
            }
            return Ok(());
        };
        let mut config = AuthConfigInput::new();
        config.client_id = self.text("authConfig.clientId");
        config.scope = self.text("authConfig.scope");
        if self.sent.has("authConfig.clientSecret") {
            config = config.client_secret(self.sent.text("authConfig.clientSecret"));
        }
        if auth_type == AuthType::AzureAd {
            config.tenant_id = self.text("authConfig.tenantId");
        } else {
            let stored = record.and_then(|record| record.auth_config.as_ref()?.token_url.as_ref());
            config.token_url = self.url("authConfig.tokenUrl", stored)?;
        }
        update.auth_config = Patch::Value(config);
        Ok(())
    }

    fn url(&self, name: &str, stored: Option<&Secret>) -> Result<Patch<Secret>, InvalidInput> {
        let Patch::Value(typed) = self.text(name) else { return Ok(self.patch(name, || None)) };
        let typed = pasted::to_url(&typed).map_err(|problem| InvalidInput::new(name, problem))?;
        let url =
            self.shown.masker.restore(&typed).ok_or_else(|| InvalidInput::new(name, LOST_MASK))?;
        let origin = |url: &str| url.parse().ok().map(|url: HttpUrl| url.origin());
        if has_mask(&typed) && origin(&url) != stored.and_then(|url| origin(url.expose())) {
            let problem = "leads to another origin now, so type its hidden parts again";
            return Err(InvalidInput::new(name, problem));
        }
        Ok(Patch::Value(url.into()))
    }

    /// A stored header goes to a new origin only if someone has said yes to that very origin.
    fn check_headers_may_move(&self) -> Result<(), InvalidInput> {
        let moved_to =
            self.shown.record.as_ref().and_then(|it| it.other_origin(self.sent.text("url")));
        match moved_to.filter(|origin| self.sent.text("moveHeadersTo") != origin) {
            Some(origin) if has_mask(self.sent.text("headers")) => {
                let problem = format!(
                    "would send the stored values to {origin}; type them again, or allow that below"
                );
                Err(InvalidInput::new("headers", problem))
            }
            _ => Ok(()),
        }
    }

    fn headers(&self) -> Result<IndexMap<String, Secret>, InvalidInput> {
        let stored = self.shown.record.as_ref().and_then(|record| record.headers.as_ref());
        let mut headers = header_lines(self.sent.lines("headers"))?;
        for (name, value) in &mut headers {
            if has_mask(value.expose()) {
                let kept =
                    stored.and_then(|stored| stored.get(name)).filter(|_| value.expose() == MASK);
                *value = kept.ok_or_else(|| InvalidInput::new("headers", LOST_MASK))?.clone();
            }
        }
        Ok(headers)
    }

    fn environment(&self, update: &mut McpServerUpdate) -> Result<(), InvalidInput> {
        update.cwd = self.text("cwd");
        if update.cwd.value().is_some_and(|cwd| cwd.starts_with(['~', '$', '%'])) {
            return Err(InvalidInput::new("cwd", "is not read by a shell; write the full path"));
        }
        if SANDBOX_FIELDS.iter().any(|name| self.changed(name)) {
            let sandbox = self.sent.lines("sandbox.read").fold(Sandbox::new(), Sandbox::read);
            let mut sandbox = self.sent.lines("sandbox.write").fold(sandbox, Sandbox::write);
            sandbox.network = !self.sent.has("noNetwork");
            update.sandbox = Patch::Value(sandbox);
        }
        if self.changed("env") {
            update.env = Patch::Value(self.variables()?);
        }
        Ok(())
    }

    fn variables(&self) -> Result<IndexMap<String, Secret>, InvalidInput> {
        let invalid = |problem: String| InvalidInput::new("env", problem);
        let env = parse_env_file(self.sent.exact("env")).map_err(|why| invalid(why.to_string()))?;
        if env.values().any(|value| has_mask(value.expose())) {
            let problem = "is replaced as a whole, and its values cannot be read back; \
                type every value again";
            return Err(invalid(problem.into()));
        }
        Ok(env)
    }

    fn command(&self, update: &mut McpServerUpdate) -> Result<(), InvalidInput> {
        let invalid = |problem: &str| InvalidInput::new("command", problem);
        if self.sent.has("command") && !self.changed("command") {
            return Ok(());
        }
        let CommandLine { variables, program, args } =
            command_line::parse(&self.sent.multiline("command")).map_err(|why| invalid(&why))?;
        let restore = |word: &String| self.shown.masker.restore(word).map(Secret::from);
        let restored: Option<Vec<_>> = args.iter().map(restore).collect();
        update.args = Patch::Value(restored.ok_or_else(|| invalid(LOST_MASK))?);
        if self.shown.record.as_ref().and_then(|record| record.command.as_ref()) != Some(&program) {
            if args.iter().chain([&program]).any(|word| has_mask(word)) {
                return Err(invalid("runs another program now, so type its hidden parts again"));
            }
            update.command = Patch::Value(program);
        }
        if variables.iter().any(|(_, value)| has_mask(value)) {
            return Err(invalid("sets a variable now, so type its value again"));
        }
        if !variables.is_empty() {
            let mut env = self.variables()?;
            env.extend(variables.into_iter().map(|(name, value)| (name, value.into())));
            update.env = Patch::Value(env);
        }
        Ok(())
    }
}

/// Reads lines such as `Name: value`.
fn header_lines<'a>(
    lines: impl Iterator<Item = &'a str>,
) -> Result<IndexMap<String, Secret>, InvalidInput> {
    let mut headers = IndexMap::new();
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.starts_with('#')) {
        let invalid =
            |problem| InvalidInput::new("headers", format!("{problem}, on line {number}"));
        let (name, value) = line.split_once(':').ok_or_else(|| invalid("needs `Name: value`"))?;
        if headers.insert(name.trim().to_owned(), value.trim().into()).is_some() {
            return Err(invalid("has a name for the second time"));
        }
    }
    Ok(headers)
}
