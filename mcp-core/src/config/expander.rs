//! Filling in an entry's variables, in the syntax of its client.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    path::Path,
};

use indexmap::IndexSet;

use super::{
    Client, Entry, Error, HeldBack, Missing, Placeholder, Variables,
    document::{self, Node},
    placeholder,
    variables::env_key,
};
use crate::{Secret, ServerEntry};

/// The size limit of a file that an entry names.
const MAX_NAMED_FILE_BYTES: usize = 1 << 20;

/// Fills in variables, and gathers what the current entry lacks and what to note about it.
pub(super) struct Expander<'a> {
    variables: &'a Variables,
    workspace: Option<&'a Path>,
    /// The folder that holds the config file.
    folder: Option<&'a Path>,
    pub client: Option<Client>,
    /// While arguments are read, the names in the entry's `env`. A program such as mcp-remote fills
    /// those in by itself.
    pub own_variables: HashSet<String>,
    input_defaults: HashMap<&'a str, &'a str>,
    /// Bytes still allowed. A long default that is used many times could otherwise fill memory.
    budget: Option<usize>,
    assumed_syntax: bool,
    /// The current entry's name.
    entry: String,
    missing: IndexSet<Missing>,
    defaulted: IndexSet<Missing>,
    unset: IndexSet<Missing>,
    notes: IndexSet<String>,
}

impl<'a> Expander<'a> {
    pub fn new(variables: &'a Variables, file: Option<&'a Path>, budget: usize) -> Self {
        Self {
            variables,
            workspace: variables.workspace_of(file),
            folder: file.and_then(Path::parent),
            client: None,
            own_variables: HashSet::new(),
            input_defaults: HashMap::new(),
            budget: Some(budget),
            assumed_syntax: false,
            entry: String::new(),
            missing: IndexSet::new(),
            defaulted: IndexSet::new(),
            unset: IndexSet::new(),
            notes: IndexSet::new(),
        }
    }

    pub fn use_syntax(&mut self, client: Option<Client>, inputs: &'a [Node<'a>]) {
        let default = |input: &'a Node<'a>| {
            Some((input.get("id")?.scalar()?, input.get("default")?.scalar()?))
        };
        self.client = client;
        self.input_defaults = inputs.iter().filter_map(default).collect();
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    pub fn note_missing(&mut self, missing: Missing) {
        self.missing.insert(missing);
    }

    /// Notes an optional value that was not supplied.
    pub fn note_unset(&mut self, value: Missing) {
        self.note(format!("{value} is not set, and was left out"));
        self.unset.insert(value);
    }

    /// Notes a value for which the file's default was taken.
    pub fn note_default(&mut self, value: Missing) {
        self.defaulted.insert(value);
    }

    pub fn begin_entry(&mut self, name: &str) {
        name.clone_into(&mut self.entry);
    }

    /// Ends an entry. What it lacks comes before other faults, which the gaps may have caused.
    pub fn finish_entry(&mut self, read: Result<ServerEntry, HeldBack>) -> Entry {
        let missing = Vec::from_iter(std::mem::take(&mut self.missing));
        Entry {
            name: std::mem::take(&mut self.entry),
            server: if missing.is_empty() { read } else { Err(HeldBack::Missing(missing)) },
            disabled: false,
            required: false,
            notes: Vec::from_iter(std::mem::take(&mut self.notes)),
            unset: Vec::from_iter(std::mem::take(&mut self.unset)),
            defaulted: Vec::from_iter(std::mem::take(&mut self.defaulted)),
            project: None,
            registry_settings: Default::default(),
        }
    }

    /// Ends the file, with the notes about all of it.
    pub fn finish(self) -> Result<Vec<String>, Error> {
        self.budget.ok_or(Error::Expansion)?;
        let note = "the path does not tell which client wrote this file, so only ${env:X}, ${X} and \
                    ${X:-default} were expanded; name the client to use its own syntax";
        Ok(Vec::from_iter(self.assumed_syntax.then(|| note.to_owned())))
    }

    /// Counts a variable's value against the budget. Once that is spent, every value is empty.
    pub fn spend<'v>(&mut self, value: &'v str) -> &'v str {
        self.budget = self.budget.and_then(|left| left.checked_sub(value.len()));
        if self.budget.is_some() { value } else { "" }
    }

    pub fn supplied_input(&self, id: &str) -> Option<&'a str> {
        self.variables.inputs.get(id).map(Secret::expose)
    }

    /// The value of an environment variable that the file names outright.
    pub fn env(&mut self, name: &str) -> String {
        let value = self.lookup_env(name, None);
        self.spend(value).to_owned()
    }

    /// Like [`Self::env`], for a variable that its client leaves out if it is not set.
    pub fn optional_env(&mut self, name: &str) -> Option<String> {
        let is_set = self.variables.env.contains_key(&env_key(name));
        if !is_set {
            self.note_unset(Missing::Env(name.to_owned()));
        }
        is_set.then(|| self.env(name))
    }

    /// The content of the `envFile` at `path`, which is relative to the workspace.
    pub fn env_file(&mut self, path: &str) -> Result<String, HeldBack> {
        self.file(path, self.workspace, Self::expand_path)
    }

    /// The content of the file that a `{file:path}` names, which is relative to the config file.
    fn referenced_file(&mut self, path: &str) -> Result<String, HeldBack> {
        let content =
            self.file(path, self.folder, |this, path| Ok(this.expand_home(path.into())))?;
        Ok(content.trim().to_owned())
    }

    fn file(
        &mut self,
        written: &str,
        folder: Option<&Path>,
        expand: impl FnOnce(&mut Self, &str) -> Result<String, HeldBack>,
    ) -> Result<String, HeldBack> {
        let supplied = self.variables.files.get(written).map(Secret::expose);
        if supplied.is_some() || !self.variables.reads_files || self.budget.is_none() {
            let supplied = self.require(supplied, || Missing::File(written.to_owned()));
            return Ok(self.spend(supplied).to_owned());
        }
        let path = folder.unwrap_or(Path::new("")).join(expand(self, written)?);
        let text = document::read_text(&path, MAX_NAMED_FILE_BYTES)
            .map_err(|why| HeldBack::Unusable(format!("cannot read `{written:.200}`: {why}")))?;
        Ok(self.spend(&text).to_owned())
    }

    /// What is written at `place`, with its variables and its placeholders filled in.
    pub fn value(
        &mut self,
        place: &str,
        written: &str,
        expand: impl FnOnce(&mut Self, &str) -> Result<String, HeldBack>,
    ) -> Result<String, HeldBack> {
        let mut value = expand(self, written)?;
        let mut found = if written.is_empty() { vec![""] } else { placeholder::find(written) };
        // What looked like one may have been a variable.
        found.retain(|text| {
            value.contains(text) && !self.own_variables.contains(text.trim_matches(['$', '{', '}']))
        });
        for text in found {
            let (entry, place) = (self.entry.clone(), place.to_owned());
            let found = Placeholder { entry, place, text: text.into() };
            match (self.variables.placeholders.get(&found), self.variables.asks_for_placeholders) {
                (Some(typed), _) => value = placeholder::fill(&value, text, typed.expose()),
                (None, true) if text.is_empty() => self.note_default(Missing::Placeholder(found)),
                (None, true) => self.note_missing(Missing::Placeholder(found)),
                (None, false) if text.is_empty() => {}
                (None, false) => self.note(format!(
                    "`{:.200}` looks like a placeholder, and stays as written",
                    found.place
                )),
            }
        }
        Ok(value)
    }

    /// Like [`Self::expand`], and a leading `~` is the home directory.
    pub fn expand_path(&mut self, text: &str) -> Result<String, HeldBack> {
        self.expand(text).map(|path| self.expand_home(path))
    }

    fn expand_home(&mut self, path: String) -> String {
        match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']))
        {
            Some(rest) => {
                self.directory(self.variables.home.as_deref(), Missing::Home).into_owned() + rest
            }
            None => path,
        }
    }

    /// OpenCode writes `{env:NAME}` and `{file:path}`, with no `$`.
    fn expand_for_opencode(&mut self, text: &str) -> Result<String, HeldBack> {
        let mut output = String::new();
        for piece in text.split_inclusive('}') {
            let reference = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once('{'));
            let (before, body) = reference.unwrap_or_default();
            match body.split_once(':') {
                Some(("env", name)) => output.extend([before, &self.env(name)]),
                Some(("file", path)) => output.extend([before, &self.referenced_file(path)?]),
                _ => output.push_str(piece),
            }
        }
        Ok(output)
    }

    pub fn expand(&mut self, text: &str) -> Result<String, HeldBack> {
        match self.client {
            Some(Client::ClaudeDesktop | Client::Zed | Client::Codex) => return Ok(text.to_owned()),
            Some(Client::OpenCode) => return self.expand_for_opencode(text),
            _ => {}
        }
        self.assumed_syntax |= self.client.is_none() && text.contains('$');
        let last_brace = text.rfind('}').unwrap_or(0);
        let (mut output, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            output.push_str(before);
            let closes = text.len() - after.len() < last_brace;
            let braced = after.strip_prefix('{').filter(|_| closes).and_then(|s| s.split_once('}'));
            let (value, length) = match braced {
                Some((body, _)) => (self.braced(body)?, body.len() + 2),
                None => self.bare(after),
            };
            match value {
                Some(value) => output.push_str(self.spend(&value)),
                None => output.extend(["$", &after[..length]]),
            }
            rest = &after[length..];
        }
        Ok(output + rest)
    }

    /// The value of `$NAME` at the start of `text`, and the length of the name.
    fn bare(&mut self, text: &str) -> (Option<Cow<'a, str>>, usize) {
        let name = &text[..text.find(|c| !is_name_char(c)).unwrap_or(text.len())];
        let expands = self.client == Some(Client::Gemini) && is_name(name);
        (expands.then(|| self.lookup_env(name, None).into()), name.len())
    }

    /// The value of `${body}`, or `None` if this client leaves it as text.
    fn braced<'t>(&mut self, body: &'t str) -> Result<Option<Cow<'t, str>>, HeldBack>
    where
        'a: 't,
    {
        let is_editor = matches!(self.client, Some(Client::Cursor | Client::VsCode));
        let is_shell_like = matches!(self.client, None | Some(Client::ClaudeCode | Client::Gemini));
        let (reference, default) =
            body.split_once(":-").map_or((body, None), |(r, d)| (r, Some(d)));
        if default.is_some_and(|default| default.contains("${")) {
            return Err(HeldBack::unusable("a variable inside another's default is not supported"));
        }
        let workspace = self.workspace;
        Ok(Some(match reference.split_once(':') {
            Some(("env", name)) => self.lookup_env(name, default).into(),
            Some(("input", id)) => {
                let (input, default) = (Missing::Input(id.to_owned()), self.input_defaults.get(id));
                let value = self.or_default(self.supplied_input(id), default.copied(), &input);
                self.require(value, || input).into()
            }
            Some(("file", path)) => self.referenced_file(path)?.into(),
            Some((kind @ ("command" | "config" | "workspaceFolder"), _)) => {
                return Err(HeldBack::Unusable(format!(
                    "only the client can fill in `${{{kind}:…}}`; write the value, or `${{env:NAME}}`"
                )));
            }
            Some(_) => return Ok(None),
            None => match reference {
                "workspaceFolder" | "workspaceRoot" | "cwd" if is_editor => {
                    self.directory(workspace, Missing::Workspace)
                }
                "workspaceFolderBasename" if is_editor => {
                    let name = workspace.and_then(Path::file_name).map(Path::new);
                    self.directory(name, Missing::Workspace)
                }
                "userHome" if is_editor => {
                    self.directory(self.variables.home.as_deref(), Missing::Home)
                }
                "pathSeparator" | "/" if is_editor => std::path::MAIN_SEPARATOR_STR.into(),
                name if default.is_none() && self.is_left_to_the_program(name) => return Ok(None),
                name if is_shell_like && is_name(name) => self.lookup_env(name, default).into(),
                name => {
                    if let Some(client) = self.client.filter(|_| is_name(name)) {
                        self.note(format!(
                            "a `${{NAME}}` stays as text: {client} writes `${{env:NAME}}`"
                        ));
                    }
                    return Ok(None);
                }
            },
        }))
    }

    fn is_left_to_the_program(&self, name: &str) -> bool {
        self.own_variables.contains(name) && !self.variables.env.contains_key(&env_key(name))
    }

    fn lookup_env<'t>(&mut self, name: &str, default: Option<&'t str>) -> &'t str
    where
        'a: 't,
    {
        let value = self.variables.env.get(&env_key(name)).map(Secret::expose);
        let (variable, filled) = (Missing::Env(name.to_owned()), value.filter(|it| !it.is_empty()));
        let value = self.or_default(filled, default, &variable).or(value);
        self.require(value, || variable)
    }

    fn or_default<T>(&mut self, value: Option<T>, default: Option<T>, of: &Missing) -> Option<T> {
        value.or_else(|| default.inspect(|_| self.note_default(of.clone())))
    }

    fn directory(&mut self, path: Option<&'a Path>, missing: Missing) -> Cow<'a, str> {
        self.require(path.map(Path::to_string_lossy), || missing)
    }

    fn require<T: Default>(&mut self, value: Option<T>, missing: impl FnOnce() -> Missing) -> T {
        value.unwrap_or_else(|| {
            self.note_missing(missing());
            T::default()
        })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
