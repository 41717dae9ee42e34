//! The server lists that MCP clients keep: one reader for all of them, and a writer.
//!
//! ```
//! use mcp_core::config::{Reader, Variables};
//!
//! let file = br#"{"mcpServers": {
//!     "docs": {"url": "https://mcp.example.com/mcp", "headers": {"X-Api-Key": "${DOCS_KEY}"}},
//!     "files": {"command": "${TOOLS}/files-mcp"}, // comments and trailing commas are fine
//! }}"#;
//! let config = Reader::new(Variables::new().env("DOCS_KEY", "s3cret")).read(file)?;
//!
//! let [docs, files] = &config.entries[..] else { unreachable!() };
//! assert_eq!(docs.server.as_ref().unwrap().transport.label(), "mcp.example.com");
//! assert_eq!(
//!     files.server.as_ref().unwrap_err().to_string(),
//!     "needs the environment variable `TOOLS`",
//! );
//! # Ok::<(), mcp_core::config::Error>(())
//! ```
//!
//! Reading runs nothing, connects to nothing and opens no file that a config merely names, unless
//! [`Variables::read_named_files`] asks for that. Claude Code's settings are read for their denials.
//! Errors and notes name keys and variables, never values.

mod claude_settings;
mod client;
mod command;
mod document;
mod entry;
mod env_file;
mod error;
mod expander;
mod layout;
mod manifest;
mod placeholder;
mod rules;
mod server;
mod tools;
mod variables;
mod write;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

pub use client::{Client, UnknownClient};
pub use command::is_command_line;
pub use entry::Entry;
pub use env_file::{EnvFileError, parse_env_file};
pub use error::{Error, HeldBack, Missing};
pub use placeholder::Placeholder;
pub use variables::Variables;
pub use write::{GatewayEntry, KEY_PLACEHOLDER, KEY_VARIABLE, write};

use self::{claude_settings::ClaudeSettings, expander::Expander, layout::Listing, rules::Rules};
use crate::ServerEntry;

/// What a file holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Every entry, usable or not, in the file's order. No two usable ones share a name.
    pub entries: Vec<Entry>,
    /// What the reader assumed about the file as a whole.
    pub notes: Vec<String>,
}

impl Config {
    /// What to tell someone who runs these servers: the notes on the file and on its enabled entries.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let enabled = self.entries.iter().filter(|entry| !entry.disabled);
        self.notes.iter().cloned().chain(enabled.flat_map(Entry::warnings))
    }

    /// The servers to run: all that are switched on. The first one that cannot be used is an error.
    pub fn into_servers(self) -> Result<Vec<ServerEntry>, Error> {
        let mut servers = Vec::new();
        for Entry { name, server, .. } in self.entries.into_iter().filter(|entry| !entry.disabled) {
            match server {
                Ok(server) => servers.push(server),
                Err(reason) if !reason.is_fault() => {}
                Err(reason) => return Err(Error::Entry { name, reason }),
            }
        }
        Ok(servers)
    }
}

/// Reads the files of Claude Desktop, Claude Code, Cursor, VS Code, Windsurf, Gemini CLI, Zed,
/// Codex and OpenCode, and `server.json`. The content tells the format.
#[derive(Debug, Clone)]
pub struct Reader {
    variables: Variables,
    client: Option<Client>,
    project: Option<PathBuf>,
    default_name: Option<String>,
    max_bytes: usize,
}

impl Reader {
    /// The default size limit of a file: 16 MiB.
    pub const MAX_BYTES: usize = 16 << 20;

    /// A reader that takes the values of variables from `variables` alone.
    pub fn new(variables: Variables) -> Self {
        Self {
            variables,
            client: None,
            project: None,
            default_name: None,
            max_bytes: Self::MAX_BYTES,
        }
    }

    /// A reader for a program that launches the servers itself, as their client would: with this
    /// process's variables, the files that entries name, and the current directory's project.
    pub fn for_this_process() -> Self {
        Self::new(Variables::from_process().read_named_files())
            .project(std::env::current_dir().unwrap_or_default())
    }

    /// Uses this client's variable syntax, whatever the path and content suggest.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    /// Of the per-project servers in `~/.claude.json`, reads only this directory's, and lets them
    /// win over the user's. By default every project's are read, and the user's win.
    pub fn project(mut self, directory: impl Into<PathBuf>) -> Self {
        self.project = Some(directory.into());
        self
    }

    /// Reads a file that is one server without a name, such as `{"command": "x"}`, under this name.
    /// By default such a file is an error.
    pub fn default_name(mut self, name: impl Into<String>) -> Self {
        self.default_name = Some(name.into());
        self
    }

    /// Replaces [`Reader::MAX_BYTES`].
    pub fn max_bytes(mut self, limit: usize) -> Self {
        self.max_bytes = limit;
        self
    }

    /// Reads a file. Its path suggests the variable syntax and the workspace folder.
    pub fn read_file(&self, path: impl AsRef<Path>) -> Result<Config, Error> {
        let path = std::path::absolute(path)?;
        self.parse(&document::read_up_to(File::open(&path)?, self.max_bytes)?, Some(&path))
    }

    /// Reads the content of a file.
    pub fn read(&self, bytes: impl AsRef<[u8]>) -> Result<Config, Error> {
        self.parse(bytes.as_ref(), None)
    }

    /// Reads a stream, such as standard input, to its end or to the size limit.
    pub fn read_from(&self, source: impl Read) -> Result<Config, Error> {
        self.read(document::read_up_to(source, self.max_bytes)?)
    }

    fn parse(&self, bytes: &[u8], path: Option<&Path>) -> Result<Config, Error> {
        if bytes.len() > self.max_bytes {
            return Err(Error::TooLarge { limit: self.max_bytes });
        }
        let text = document::decode(bytes)?;
        let root = document::parse(&text)?;
        let mut expander = Expander::new(&self.variables, path, self.max_bytes.saturating_mul(4));
        let mut entries = Vec::new();
        let mut names = HashMap::new();
        let project = path.and_then(|path| self.variables.project_of(path));
        let home = self.variables.home.as_deref();
        let is_mcp_json = path.is_some_and(|path| path.ends_with(".mcp.json"));
        for listing in layout::find(&root, self.project.as_deref(), self.default_name.as_deref())? {
            let start = entries.len();
            match listing {
                Listing::Manifests(manifests) => {
                    entries
                        .extend(manifests.iter().map(|node| manifest::read(node, &mut expander)));
                }
                Listing::Servers(list) if list.servers.is_empty() => {}
                Listing::Servers(list) => {
                    let client = self.client.or(list.client).or(path.and_then(Client::from_path));
                    let client =
                        client.or_else(|| list.looks_like_gemini(&root).then_some(Client::Gemini));
                    expander.use_syntax(client, list.inputs);
                    let settings = ClaudeSettings::read(path, list.project, home, self.max_bytes)?;
                    let settings = settings.parse()?;
                    let rules = Rules::read(&root, &settings, list.client)?;
                    let rejected = settings.iter().filter(|_| is_mcp_json);
                    let rejected = rejected.flat_map(|it| it.texts_at(&["disabledMcpjsonServers"]));
                    let rejected = HashSet::<_>::from_iter(rejected);
                    entries.extend(list.servers.iter().map(|&(name, node)| {
                        let mut entry = server::read(name, node, &rules, &mut expander);
                        entry.disabled |= !list.switches.admits(name) || rejected.contains(name);
                        entry.project = list.project.map(Path::new).or(project).map(Path::to_owned);
                        if let Some(project) = list.project {
                            entry.notes.push(format!("from the project {project:.200}"));
                        }
                        entry
                    }));
                }
            }
            resolve_repeated_names(&mut entries, start, &mut names);
        }
        Ok(Config { entries, notes: expander.finish()? })
    }
}

/// Leaves one entry for each name. An earlier list beats the one at `start`, and within a list the
/// last entry wins, as it does in the clients' own JSON parsers.
fn resolve_repeated_names(entries: &mut [Entry], start: usize, names: &mut HashMap<String, usize>) {
    for index in (start..entries.len()).rev() {
        if entries[index].name.trim().is_empty() {
            entries[index].server = Err(HeldBack::Unusable("its name is blank".into()));
            continue;
        }
        let winner = *names.entry(entries[index].name.clone()).or_insert(index);
        if winner != index {
            let same = entries[winner].server.is_ok()
                && entries[winner].server == entries[index].server
                && entries[winner].registry_settings == entries[index].registry_settings
                && entries[winner].disabled == entries[index].disabled;
            entries[index].server = Err(if same { HeldBack::Repeat } else { HeldBack::NameTaken });
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/import.md")]
struct ImportPage;
