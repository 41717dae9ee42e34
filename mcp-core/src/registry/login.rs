use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{InvalidInput, exposed::exposed, read_input};
use crate::Secret;

/// The registry and key that the command line uses when it is given none.
///
/// A server writes it when it makes an operator key. The key is for that URL alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// The registry's base URL.
    pub url: String,
    /// The key.
    #[serde(serialize_with = "exposed")]
    pub api_key: Secret,
}

/// A saved login that is there but cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoginError {
    /// The file cannot be read.
    #[error("cannot read the saved login {}", .0.display())]
    Unreadable(PathBuf, #[source] io::Error),
    /// The file does not hold a login.
    #[error("the saved login {} is damaged", .0.display())]
    Damaged(PathBuf, #[source] InvalidInput),
}

impl Login {
    /// The variable that names another file than the usual one.
    pub const PATH_VARIABLE: &str = "MCP_REGISTRY_LOGIN_FILE";

    /// [`Self::PATH_VARIABLE`], or `mcp-registry/login.json` in the user's configuration directory.
    pub fn path() -> Option<PathBuf> {
        match std::env::var_os(Self::PATH_VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Some(path.into()),
            None => Some(usual_folder()?.join("login.json")),
        }
    }

    /// The files and folders that hold this user's logins, present and earlier ones.
    pub fn locations() -> Vec<PathBuf> {
        let mut locations = Vec::from_iter(usual_folder().filter(|folder| folder.exists()));
        let chosen = Self::path().filter(|path| path.parent() != usual_folder().as_deref());
        if let Some(path) = chosen.and_then(|path| std::path::absolute(path).ok()) {
            let earlier = path.with_extension("before-").to_string_lossy().into_owned();
            let beside = path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
            let beside = beside.map(|entry| entry.path());
            locations.extend(beside.filter(|it| it.to_string_lossy().starts_with(&earlier)));
            locations.push(path);
        }
        locations
    }

    /// Reads the login at `path`, if there is one.
    pub fn load(path: &Path) -> Result<Option<Self>, LoginError> {
        match fs::read(path) {
            Ok(text) => {
                read_input(&text).map(Some).map_err(|why| LoginError::Damaged(path.into(), why))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(LoginError::Unreadable(path.into(), error)),
        }
    }

    /// Writes the login to `path`, for its owner's eyes only.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_private_file(path, format!("{}\n", serde_json::to_string_pretty(self)?).as_bytes())
    }
}

fn usual_folder() -> Option<PathBuf> {
    Some(directories::BaseDirs::new()?.config_dir().join("mcp-registry"))
}

/// Replaces a file, whole or not at all, with one that only its owner can read.
pub fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    // A temporary file is made owner-only.
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    #[cfg(unix)]
    fs::File::open(directory)?.sync_all()?;
    Ok(())
}
