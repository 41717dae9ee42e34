use std::{
    borrow::Cow,
    collections::HashMap,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;

use super::{
    Client, Entry, Error, HeldBack, Missing,
    document::{self, Node},
};
use crate::{Secret, ServerEntry};

/// The size limit of a file that an entry names.
const MAX_NAMED_FILE_BYTES: usize = 1 << 20;

/// The values that a file may refer to.
#[derive(Debug, Clone, Default)]
pub struct Variables {
    env: HashMap<String, Secret>,
    inputs: HashMap<String, Secret>,
    files: HashMap<String, Secret>,
    pub(super) reads_files: bool,
    workspace: Option<PathBuf>,
    current_directory: Option<PathBuf>,
    home: Option<PathBuf>,
}

impl Variables {
    /// No values.
    pub fn new() -> Self {
        Self::default()
    }

    /// This process's environment and home directory. The workspace folder is the project that
    /// holds the file, as with `.mcp.json` or `.cursor/mcp.json`, or else the current directory.
    pub fn from_process() -> Self {
        let env = std::env::vars_os()
            .filter_map(|(name, value)| Some((env_key(name.to_str()?), value.to_str()?.into())));
        Self {
            env: env.collect(),
            current_directory: std::env::current_dir().ok(),
            home: std::env::home_dir(),
            ..Self::default()
        }
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl Into<Secret>) -> Self {
        self.env.insert(env_key(name), value.into());
        self
    }

    /// Answers a VS Code `${input:id}`, or a variable or setting that a `server.json` asks for.
    pub fn input(mut self, id: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.inputs.insert(id.into(), value.into());
        self
    }

    /// Sets `${workspaceFolder}`, wherever the file is.
    pub fn workspace(mut self, directory: impl Into<PathBuf>) -> Self {
        self.workspace = Some(directory.into());
        self
    }

    /// Sets `${userHome}`.
    pub fn home(mut self, directory: impl Into<PathBuf>) -> Self {
        self.home = Some(directory.into());
        self
    }

    /// Reads the files that entries name, such as an `envFile`. Without this they are missing.
    /// A `.mcp.json` then also gets the denials in Claude Code's settings beside it.
    pub fn read_named_files(mut self) -> Self {
        self.reads_files = true;
        self
    }

    /// Supplies whichever value an entry was found to lack.
    pub fn supply(mut self, missing: &Missing, value: &str) -> Self {
        match missing {
            Missing::Env(name) => self.env(name, value),
            Missing::Input(id) => self.input(id, value),
            Missing::Workspace => self.workspace(value),
            Missing::Home => self.home(value),
            Missing::File(path) => {
                self.files.insert(path.clone(), value.into());
                self
            }
        }
    }

    fn workspace_of<'a>(&'a self, file: Option<&'a Path>) -> Option<&'a Path> {
        let project = file.and_then(|file| self.project_of(file));
        self.workspace.as_deref().or(project).or(self.current_directory.as_deref())
    }

    /// The project that a file belongs to, as its place shows.
    pub(super) fn project_of<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        let folder = file.parent()?;
        let project = match folder.file_name().and_then(|name| name.to_str()) {
            Some(
                ".vscode" | ".cursor" | ".gemini" | ".codex" | ".zed" | ".devin" | ".opencode",
            ) => folder.parent(),
            _ if folder.ends_with(".config/opencode") => None,
            _ => {
                let names = [".mcp.json", "opencode.json", "opencode.jsonc"];
                names.iter().any(|name| file.ends_with(name)).then_some(folder)
            }
        };
        // `~/.cursor/mcp.json` serves every workspace.
        project.filter(|&directory| Some(directory) != self.home.as_deref())
    }
}

/// Windows compares the names of environment variables without case.
fn env_key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

/// Fills in variables, and gathers what the current entry lacks and what to note about it.
pub(super) struct Expander<'a> {
    variables: &'a Variables,
    workspace: Option<&'a Path>,
    /// The folder that holds the config file.
    folder: Option<&'a Path>,
    pub client: Option<Client>,
    input_defaults: HashMap<&'a str, &'a str>,
    /// Bytes still allowed. A long default that is used many times could otherwise fill memory.
    budget: Option<usize>,
    assumed_syntax: bool,
    missing: IndexSet<Missing>,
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
            input_defaults: HashMap::new(),
            budget: Some(budget),
            assumed_syntax: false,
            missing: IndexSet::new(),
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

    /// Ends an entry. What it lacks comes before other faults, which the gaps may have caused.
    pub fn finish_entry(&mut self, name: &str, read: Result<ServerEntry, HeldBack>) -> Entry {
        let missing = Vec::from_iter(std::mem::take(&mut self.missing));
        Entry {
            name: name.to_owned(),
            server: if missing.is_empty() { read } else { Err(HeldBack::Missing(missing)) },
            disabled: false,
            required: false,
            notes: Vec::from_iter(std::mem::take(&mut self.notes)),
            unset: Vec::from_iter(std::mem::take(&mut self.unset)),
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
                let value = self.supplied_input(id).or(self.input_defaults.get(id).copied());
                self.require(value, || Missing::Input(id.to_owned())).into()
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

    fn lookup_env<'t>(&mut self, name: &str, default: Option<&'t str>) -> &'t str
    where
        'a: 't,
    {
        let value = self.variables.env.get(&env_key(name)).map(Secret::expose);
        let value = value.filter(|value| !value.is_empty()).or(default).or(value);
        self.require(value, || Missing::Env(name.to_owned()))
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
