use std::{fmt, path::PathBuf};

use super::Placeholder;
use crate::InvalidValue;

/// Why a file cannot be read at all. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be opened or read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file is over the size limit.
    #[error("the file is larger than the limit of {limit} bytes")]
    TooLarge {
        /// The limit, in bytes.
        limit: usize,
    },
    /// Filling in the variables would take too much memory.
    #[error("the file's variables expand to more than four times the limit on its size")]
    Expansion,
    /// The file has too many rules about tools.
    #[error("the file has more than {limit} permission rules")]
    TooManyRules {
        /// The limit.
        limit: usize,
    },
    /// The file is not valid text, JSON or TOML, or is nested too deeply.
    #[error("line {line}, column {column}: {problem}")]
    Syntax {
        /// Counted from 1.
        line: usize,
        /// In characters, counted from 1.
        column: usize,
        /// What is wrong there.
        problem: String,
    },
    /// Another file, which may deny some of its tools, cannot be read.
    #[error("{} may deny tools, and cannot be read: {cause}", path.display())]
    Settings {
        /// That file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// The file is valid but holds no server list.
    #[error("no MCP servers found: {0}")]
    NoServers(String),
    /// [`Config::into_servers`](super::Config::into_servers) met an entry that cannot be used.
    #[error("server {name:?} cannot be used: {reason}")]
    Entry {
        /// The entry's name.
        name: String,
        /// What is wrong with it.
        reason: HeldBack,
    },
}

/// Why one entry cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HeldBack {
    /// It refers to values that were not supplied.
    #[error("needs {}", .0.iter().map(Missing::to_string).collect::<Vec<_>>().join(", "))]
    Missing(Vec<Missing>),
    /// An editor extension launches it, so the file does not say how.
    #[error("no command or URL: an editor extension provides it")]
    Extension,
    /// Another entry has the same name and the same settings.
    #[error("repeats another entry of this file")]
    Repeat,
    /// Another entry has the same name and other settings.
    #[error("another entry of this file has the same name and takes precedence; rename one")]
    NameTaken,
    /// A setting is wrong or unsupported.
    #[error("{0}")]
    Unusable(String),
}

impl HeldBack {
    /// Whether the file's author has something to put right. An editor's own extension is no fault,
    /// and neither is an entry that another of its name replaces.
    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::Extension | Self::Repeat | Self::NameTaken)
    }

    pub(super) fn unusable(reason: impl Into<String>) -> Self {
        Self::Unusable(reason.into())
    }
}

impl From<InvalidValue> for HeldBack {
    fn from(invalid: InvalidValue) -> Self {
        Self::Unusable(invalid.to_string())
    }
}

/// A value to supply through [`Variables`](super::Variables).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Missing {
    /// An environment variable.
    Env(String),
    /// An input that the client would prompt for.
    Input(String),
    /// The workspace folder.
    Workspace,
    /// The user's home directory.
    Home,
    /// The content of a file that an entry names, such as its `envFile`. The path is as written.
    File(String),
    /// A value in place of an example. See [`Variables::ask_for_placeholders`](super::Variables::ask_for_placeholders).
    Placeholder(Placeholder),
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "the environment variable `{name}`"),
            Self::Input(id) => write!(f, "the input `{id}`"),
            Self::Workspace => f.write_str("the workspace folder"),
            Self::Home => f.write_str("the home directory"),
            Self::File(path) => write!(f, "the file `{path:.200}`"),
            Self::Placeholder(it) => write!(f, "a value of your own in `{:.200}`", it.place),
        }
    }
}
