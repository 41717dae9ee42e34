//! Each user's conversation and paused run, as files. A table in your database does as well.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use mcp_capability::{Message, RunState};
use serde::{Serialize, de::DeserializeOwned};

pub struct Store {
    folder: PathBuf,
    writing: Mutex<()>,
}

impl Store {
    pub fn open(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self { folder: folder.into(), writing: Mutex::default() })
    }

    pub fn history(&self, user: &str) -> io::Result<Vec<Message>> {
        Ok(read(&self.path(user, "history"))?.unwrap_or_default())
    }

    pub fn paused(&self, user: &str) -> io::Result<Option<RunState>> {
        read(&self.path(user, "paused"))
    }

    /// Only one caller gets the state. In SQL, this is `DELETE … RETURNING`.
    pub fn take_paused(&self, user: &str) -> io::Result<Option<RunState>> {
        let _writing = self.writing.lock();
        let state = self.paused(user)?;
        if state.is_some() {
            fs::remove_file(self.path(user, "paused"))?;
        }
        Ok(state)
    }

    pub fn save(&self, user: &str, state: RunState) -> io::Result<()> {
        let _writing = self.writing.lock();
        if state.pending().next().is_some() {
            write(&self.path(user, "paused"), &state)
        } else {
            write(&self.path(user, "history"), &state.into_messages())
        }
    }

    fn path(&self, user: &str, kind: &str) -> PathBuf {
        self.folder.join(format!("{user}.{kind}.json"))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

/// A reader sees the old file or the new one, and never half of it.
fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, serde_json::to_vec(value)?)?;
    fs::rename(draft, path)
}
