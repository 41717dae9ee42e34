//! What a launched command is narrowed to, and what the registry enforces on it.

use serde::{Deserialize, Serialize};

use super::{InvalidInput, invalid::check_no_nul};

const MAX_PATHS: usize = 100;
/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

/// Narrows a command to named paths, or takes its network away.
///
/// Once any path is named, the command gets those paths, the system's programs, and a home and a
/// temporary folder of its own. With none named, its files are not narrowed.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sandbox {
    /// Full paths of the files and folders that it may read.
    pub read: Vec<String>,
    /// Full paths of those that it may read and write.
    pub write: Vec<String>,
    /// Whether it may use the network.
    pub network: bool,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { read: Vec::new(), write: Vec::new(), network: true }
    }
}

impl Sandbox {
    /// A sandbox that narrows nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the command read this file or folder.
    pub fn read(mut self, path: impl Into<String>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Lets the command read and write this file or folder.
    pub fn write(mut self, path: impl Into<String>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Keeps the command off the network, loopback included.
    pub fn no_network(self) -> Self {
        Self { network: false, ..self }
    }

    /// Whether it narrows the command's files.
    pub(crate) fn names_paths(&self) -> bool {
        !self.read.is_empty() || !self.write.is_empty()
    }

    /// Whether it allows nothing that `other` does not.
    ///
    /// Paths count only if they are the same, since one inside another may be a link that leads out.
    pub fn is_within(&self, other: &Self) -> bool {
        let keeps_to_paths = self.names_paths()
            && self.write.iter().all(|path| other.write.contains(path))
            && self.read.iter().all(|path| other.read.contains(path) || other.write.contains(path))
            // A read-only path may shield a part of a writable one.
            && (self.write.is_empty() || other.read.iter().all(|path| self.read.contains(path)));
        (other.network || !self.network) && (!other.names_paths() || keeps_to_paths)
    }

    pub(super) fn check(&self) -> Result<(), InvalidInput> {
        for (field, paths) in [("sandbox.read", &self.read), ("sandbox.write", &self.write)] {
            if paths.len() > MAX_PATHS || paths.iter().any(|path| path.len() > MAX_PATH_BYTES) {
                let limit = format!("{MAX_PATHS} paths of {MAX_PATH_BYTES} bytes");
                return Err(InvalidInput::new(field, format!("is over the limit of {limit}")));
            }
            paths.iter().try_for_each(|path| check_no_nul(field, path))?;
            if !paths.iter().all(|path| path.starts_with('/')) {
                return Err(InvalidInput::new(field, "takes full paths, which begin with `/`"));
            }
        }
        Ok(())
    }
}

/// What a registry enforces on one command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConfinementReport {
    /// How it does so.
    pub means: Means,
    /// What holds.
    pub enforced: Vec<Protection>,
    /// What this system cannot make hold.
    pub not_enforced: Vec<Protection>,
    /// Folders whose entries the command can use, but in which it can neither add nor remove one.
    /// Landlock does this to each folder that has a protected path somewhere inside.
    pub fixed_folders: Vec<String>,
    /// Whether only an operator's key may use the server, because nothing confines it.
    pub operators_only: bool,
}

/// How a system confines commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Means {
    /// Linux's mount, process and network namespaces.
    Namespaces,
    /// Linux's Landlock, with a seccomp filter.
    Landlock,
    /// It does not.
    None,
    /// A means that this release does not know.
    #[serde(other)]
    Unknown,
}

/// One thing that a confined command cannot do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Protection {
    /// Use the registry's data, keys, saved login or database socket, or replace its programs.
    RegistryFiles,
    /// Read the memory or the variables of the registry or of another server.
    ProcessMemory,
    /// See other processes and their arguments.
    ProcessList,
    /// Signal the registry or another server.
    Signals,
    /// Outlive the registry, even one that is killed.
    Lifetime,
    /// Use files outside its sandbox.
    Paths,
    /// Use the network.
    Network,
    /// One that this release does not know.
    #[serde(other)]
    Unknown,
}

impl Protection {
    /// What it promises, as words that follow "the command".
    pub fn describe(self) -> &'static str {
        match self {
            Self::RegistryFiles => {
                "cannot use the registry's data, login or database socket, or replace its programs"
            }
            Self::ProcessMemory => "cannot read the memory or variables of other processes",
            Self::ProcessList => "cannot see other processes or their arguments",
            Self::Signals => "cannot signal other processes",
            Self::Lifetime => "ends with the registry, even if that is killed",
            Self::Paths => "can use only the paths of its sandbox",
            Self::Network => "cannot use the network",
            Self::Unknown => "has a protection that this release does not know",
        }
    }
}
