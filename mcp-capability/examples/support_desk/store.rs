//! Each user's conversation and paused run, as files. A table in your database does as well.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use mcp_capability::{Message, RunState};
use serde::{Serialize, de::DeserializeOwned};

pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        Ok(Self { folder: folder.into() })
    }

    pub fn history(&self, user: &str) -> io::Result<Vec<Message>> {
        Ok(read(&self.path(user, "history"))?.unwrap_or_default())
    }

    pub fn paused(&self, user: &str) -> io::Result<Option<RunState>> {
        read(&self.path(user, "paused"))
    }

    /// Where the run's decisions and calls are recorded until it has been stored.
    pub fn journal(&self, state: &RunState) -> PathBuf {
        self.folder.join(format!("{}.jsonl", state.run_id()))
    }

    pub fn save(&self, user: &str, state: RunState) -> io::Result<()> {
        if state.pending().next().is_some() {
            return write(&self.path(user, "paused"), &state);
        }
        let journal = self.journal(&state);
        write(&self.path(user, "history"), &state.into_messages())?;
        // In this order, a crash never leaves a decided call pending without its journal.
        remove(&self.path(user, "paused"))?;
        remove(&journal)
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

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// A reader sees the old file or the new one, and never half of it.
fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, serde_json::to_vec(value)?)?;
    fs::rename(draft, path)
}
