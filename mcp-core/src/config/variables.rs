//! The values that a file may refer to.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{Missing, Placeholder};
use crate::Secret;

/// The values that a file may refer to.
#[derive(Debug, Clone, Default)]
pub struct Variables {
    pub(super) env: HashMap<String, Secret>,
    pub(super) inputs: HashMap<String, Secret>,
    pub(super) files: HashMap<String, Secret>,
    pub(super) placeholders: HashMap<Placeholder, Secret>,
    pub(super) reads_files: bool,
    pub(super) asks_for_placeholders: bool,
    workspace: Option<PathBuf>,
    current_directory: Option<PathBuf>,
    pub(super) home: Option<PathBuf>,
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
    pub fn read_named_files(mut self) -> Self {
        self.reads_files = true;
        self
    }

    /// Counts an example such as `<YOUR_TOKEN>` as a missing value. Without this it only gets a note.
    pub fn ask_for_placeholders(mut self) -> Self {
        self.asks_for_placeholders = true;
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
            Missing::Placeholder(placeholder) => {
                self.placeholders.insert(placeholder.clone(), value.into());
                self
            }
        }
    }

    pub(super) fn workspace_of<'a>(&'a self, file: Option<&'a Path>) -> Option<&'a Path> {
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
pub(super) fn env_key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}
