//! Tokens in a file.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::store::{Grant, StoreLock, TokenStore, digest};
use crate::{connect::BoxFuture, registry::write_private_file};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 16 << 20;
/// Waiting inside the operating system could not be cancelled.
const LOCK_POLL: Duration = Duration::from_millis(25);

/// Keeps tokens in a JSON file that only its owner can read, and that processes can share.
///
/// Each write replaces the file whole. Locks are empty files in the directory `FILE.locks`.
#[derive(Debug, Clone)]
pub struct FileTokenStore(PathBuf);

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    servers: BTreeMap<String, Grant>,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

impl FileTokenStore {
    /// Uses the file at `path`, which is made, with its directory, at the first sign-in.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    async fn with_path<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.0.clone();
        // Through a link, both names share the file and its locks.
        let work = move || work(&fs::canonicalize(&path).unwrap_or(path));
        let outcome = tokio::task::spawn_blocking(work).await?;
        outcome
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", self.0.display())))
    }
}

impl TokenStore for FileTokenStore {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Grant>>> {
        Box::pin(async move { Ok(self.with_path(read).await?.remove(key)) })
    }

    fn save<'a>(&'a self, key: &'a str, grant: Option<Grant>) -> BoxFuture<'a, io::Result<()>> {
        let key = key.to_owned();
        Box::pin(self.with_path(move |path| {
            let writing = lock_file(path, "write")?;
            writing.lock()?;
            let mut servers = read(path)?;
            servers.remove(&key);
            servers.extend(grant.map(|grant| (key, grant)));
            let text =
                serde_json::to_string_pretty(&Contents { version: VERSION, servers })? + "\n";
            check_size(text.len())?;
            write_private_file(path, text.as_bytes())
        }))
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<StoreLock>> {
        let name = digest(key);
        Box::pin(async move {
            let file = self.with_path(move |path| lock_file(path, &name)).await?;
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(Box::new(file) as StoreLock),
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
        })
    }
}

fn lock_file(path: &Path, name: &str) -> io::Result<File> {
    let directory = path.with_added_extension("locks");
    fs::create_dir_all(&directory)?;
    File::create(directory.join(name))
}

fn read(path: &Path) -> io::Result<BTreeMap<String, Grant>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        file => check_size(file?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?)?,
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    if text.trim().is_empty() {
        return Ok(BTreeMap::new());
    }
    // serde's own words could quote a token.
    let damaged = |error: serde_json::Error| {
        let (line, column) = (error.line(), error.column());
        invalid(format!(
            "it is not a token file, or is damaged at line {line}, column {column}; mend it, or remove it and sign in again"
        ))
    };
    match serde_json::from_str::<Header>(&text).map_err(damaged)?.version {
        VERSION => Ok(serde_json::from_str::<Contents>(&text).map_err(damaged)?.servers),
        other => Err(invalid(format!(
            "its format is version {other}, and this release reads version {VERSION}"
        ))),
    }
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > MAX_BYTES {
        return Err(invalid(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
