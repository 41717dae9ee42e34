//! Between a server's record and the fields of its form, which are named as in the API.

use indexmap::IndexMap;
use mcp_core::{
    HttpUrl, Secret,
    registry::{
        AuthConfigInput, AuthType, InvalidInput, McpServer, McpServerUpdate, Patch, TransportKind,
        masking::{MASK, Masker, assignment, has_mask},
    },
};

use super::{command_line, form::Fields};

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
        let words = record.command.iter().cloned().chain(masker.arguments(&record.args));
        fields.set("command", command_line::join(words));
        fields.set("env", one_a_line(record.env_names.iter().map(|name| format!("{name}={MASK}"))));
        fields.set("cwd", record.cwd.as_deref().unwrap_or_default());
        fields.set("pinned", if record.pinned { "on" } else { "" });
        fields.set("disabled", if record.disabled { "on" } else { "" });
        fields.set("allowedTools", record.allowed_tools.as_deref().unwrap_or_default().join("\n"));
        fields.set("deniedTools", record.denied_tools.join("\n"));
        fields.set("userHeaders", record.user_headers.join("\n"));
        Self { fields, record: Some(record), masker }
    }

    /// The fields that were changed, and no others: an operator who sends a whole target trusts it,
    /// and a secret that is sent again is bound to wherever the server now leads.
    pub(super) fn update(&self, sent: &Fields) -> Result<McpServerUpdate, InvalidInput> {
        let edit = Edit { shown: self, sent };
        let mut update = McpServerUpdate::new();
        update.name = edit.text("name");
        update.description = edit.text("description");
        update.pinned = edit.patch("pinned", || Some(sent.has("pinned")));
        update.disabled = edit.patch("disabled", || Some(sent.has("disabled")));
        update.allowed_tools = edit.list("allowedTools");
        update.denied_tools = edit.list("deniedTools");
        if sent.text("transport") == "STDIO" {
            update.transport = Patch::Value(TransportKind::Stdio);
            edit.command(&mut update)?;
        } else {
            update.transport = Patch::Value(TransportKind::Http);
            edit.http(&mut update)?;
        }
        Ok(update)
    }
}

pub(super) fn one_a_line(lines: impl Iterator<Item = String>) -> String {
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
        self.patch(name, || {
            self.sent.has(name).then(|| self.sent.lines(name).map(Into::into).collect())
        })
    }

    fn http(&self, update: &mut McpServerUpdate) -> Result<(), InvalidInput> {
        let record = self.shown.record.as_ref();
        if !self.sent.has("url") {
            return Err(InvalidInput::new("url", "is required"));
        }
        update.url = self.url("url", record.and_then(|record| record.url.as_ref()))?;
        update.user_headers = self.list("userHeaders");
        let auth_type = [AuthType::OauthClientCredentials, AuthType::AzureAd]
            .into_iter()
            .find(|kind| kind.to_string() == self.sent.text("authType"));
        update.auth_type = Patch::Value(auth_type.unwrap_or_default());
        let Some(auth_type) = auth_type else {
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
        let url =
            self.shown.masker.restore(&typed).ok_or_else(|| InvalidInput::new(name, LOST_MASK))?;
        let origin = |url: &str| url.parse().ok().map(|url: HttpUrl| url.origin());
        if has_mask(&typed) && origin(&url) != stored.and_then(|url| origin(url.expose())) {
            let problem = "leads to another origin now, so type its hidden parts again";
            return Err(InvalidInput::new(name, problem));
        }
        Ok(Patch::Value(url.into()))
    }

    fn headers(&self) -> Result<IndexMap<String, Secret>, InvalidInput> {
        let stored = self.shown.record.as_ref().and_then(|record| record.headers.as_ref());
        let mut headers = pairs("headers", self.sent.lines("headers"), ':', "Name: value")?;
        for (name, value) in &mut headers {
            if has_mask(value.expose()) {
                let kept =
                    stored.and_then(|stored| stored.get(name)).filter(|_| value.expose() == MASK);
                *value = kept.ok_or_else(|| InvalidInput::new("headers", LOST_MASK))?.clone();
            }
        }
        Ok(headers)
    }

    fn command(&self, update: &mut McpServerUpdate) -> Result<(), InvalidInput> {
        let invalid = |problem: &str| InvalidInput::new("command", problem);
        update.cwd = self.text("cwd");
        let mut variables = Vec::new();
        if self.changed("command") || !self.sent.has("command") {
            variables =
                command_line::split(&self.sent.multiline("command")).map_err(|p| invalid(&p))?;
            let words = variables.split_off(variables.iter().map_while(|w| assignment(w)).count());
            let (program, typed) = words.split_first().ok_or_else(|| invalid("is required"))?;
            let restore = |word: &String| self.shown.masker.restore(word).map(Secret::from);
            let args: Option<Vec<_>> = typed.iter().map(restore).collect();
            update.args = Patch::Value(args.ok_or_else(|| invalid(LOST_MASK))?);
            let stored = self.shown.record.as_ref().and_then(|record| record.command.as_ref());
            if stored != Some(program) {
                if words.iter().any(|word| has_mask(word)) {
                    return Err(invalid(
                        "runs another program now, so type its hidden parts again",
                    ));
                }
                update.command = Patch::Value(program.clone());
            }
        }
        if self.changed("env") || !variables.is_empty() {
            let lines = self.sent.lines("env").map(|line| line.trim_start_matches("export "));
            let mut env = pairs("env", lines, '=', "NAME=value")?;
            let in_line = variables.iter().filter_map(|word| assignment(word));
            env.extend(in_line.map(|(name, value)| (name.into(), value.into())));
            if env.values().any(|value| has_mask(value.expose())) {
                let problem = "is replaced as a whole, and its values cannot be read back; \
                    type every value again";
                return Err(InvalidInput::new("env", problem));
            }
            update.env = Patch::Value(env);
        }
        Ok(())
    }
}

/// Reads lines such as `Name: value`. A variable's value may be in quotes, as in a `.env` file.
fn pairs<'a>(
    field: &str,
    lines: impl Iterator<Item = &'a str>,
    separator: char,
    shape: &str,
) -> Result<IndexMap<String, Secret>, InvalidInput> {
    let mut pairs = IndexMap::new();
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.starts_with('#')) {
        let invalid = |problem| InvalidInput::new(field, format!("{problem}, on line {number}"));
        let (name, value) =
            line.split_once(separator).ok_or_else(|| invalid(format!("needs `{shape}`")))?;
        let value = value.trim();
        let unquoted = ['"', '\''].iter().find_map(|&q| value.strip_prefix(q)?.strip_suffix(q));
        let value = unquoted.filter(|_| separator == '=').unwrap_or(value);
        if pairs.insert(name.trim().to_owned(), value.into()).is_some() {
            return Err(invalid("has a name for the second time".into()));
        }
    }
    Ok(pairs)
}
