//! The journal's file: a header, and then one record for each change of a step.

mod replay;
mod version_1;

use std::{
    collections::HashMap,
    fmt,
    fs::{File, TryLockError},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use mcp_core::Json;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(super) use self::replay::Recorded;

const VERSION: u32 = 2;
/// How a line can begin. A torn line that begins otherwise was never ours.
const LINE_STARTS: [&[u8]; 2] = [br#"{"step":"#, br#"{"version":"#];

/// The steps of one run, in a file that only the process's user can read.
///
/// Each record is one line of JSON and is on the disk before the run goes on. The file holds the
/// model's replies and the tools' results. It is locked while it is open.
pub struct FileJournal {
    path: PathBuf,
    file: Arc<Mutex<File>>,
    /// `None` in a new file, and in one of version 1.
    header: Option<Header>,
    /// What earlier attempts left, by [kind](kind_of) and key.
    records: HashMap<(String, String), Record>,
}

/// A journal that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum JournalError {
    #[error("cannot use the journal {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the journal {} is in use by another run", path.display())]
    InUse { path: PathBuf },
    #[error("line {line} of {} is not a journal record; the file was left as it is", path.display())]
    Damaged { path: PathBuf, line: usize },
    #[error("the journal {} has format {version}; upgrade to resume it", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error(
        "the journal {} belongs to a run with another prompt, history or model; resume that run unchanged, or use a new file",
        path.display()
    )]
    OtherRun { path: PathBuf },
}

/// Says whose run the journal holds.
#[derive(Serialize, Deserialize)]
struct Header {
    pub version: u32,
    pub run_id: Arc<str>,
    pub owner: Option<String>,
    /// A digest of the model's name, the history and the prompt.
    pub input: String,
}

#[derive(Serialize, Deserialize)]
struct Record {
    pub step: String,
    pub key: String,
    /// In version 1, a digest of the step's input.
    #[serde(default, skip_serializing)]
    pub input: Option<String>,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Started,
    Failed,
    Finished(Json),
}

/// A call is known by its place alone, so it is not made again if a deploy renames its server.
fn kind_of(step: &str) -> &str {
    if step.starts_with("tool.") || step.ends_with(".call_tool") {
        "call"
    } else if step.ends_with(".approve") {
        "review"
    } else {
        step
    }
}

impl FileJournal {
    /// Opens the journal of an earlier attempt, or starts one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = path.as_ref().to_owned();
        let failed = |source| JournalError::Io { path: path.clone(), source };
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).append(true).create(true).open(&path).map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => JournalError::InUse { path: path.clone() },
            TryLockError::Error(source) => failed(source),
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;

        let (mut header, mut records) = (None, HashMap::new());
        for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
            let is_whole = line.ends_with(b"\n");
            if let Ok(record) = serde_json::from_slice::<Record>(line) {
                records.insert((kind_of(&record.step).into(), record.key.clone()), record);
            } else if let Ok(Versioned { version }) = serde_json::from_slice(line)
                && version > VERSION
            {
                return Err(JournalError::Newer { path, version });
            } else if let Ok(latest) = serde_json::from_slice(line) {
                header = Some(latest);
            } else if !is_whole
                && LINE_STARTS.iter().any(|it| line.iter().zip(*it).all(|(a, b)| a == b))
            {
                // The process died while it wrote this, so the run never acted on it.
                file.set_len((bytes.len() - line.len()) as u64).map_err(failed)?;
                break;
            } else if !line.trim_ascii().is_empty() {
                return Err(JournalError::Damaged { path, line: index + 1 });
            }
            if !is_whole {
                file.write_all(b"\n").map_err(failed)?;
            }
        }
        Ok(Self { path, file: Arc::new(Mutex::new(file)), header, records })
    }

    pub(crate) fn is_new(&self) -> bool {
        self.header.is_none() && self.records.is_empty()
    }

    /// Whether the model has been asked. Until then, the journal may be given to another prompt.
    fn has_begun(&self) -> bool {
        self.records.values().any(|it| {
            it.step == "model.request" && !matches!(it.state, State::Failed)
                || kind_of(&it.step) == "call"
        })
    }

    fn is_version_1(&self) -> bool {
        self.header.is_none() && self.has_begun()
    }

    /// What an earlier attempt left of a step. One that failed is to be done again, so it has none.
    fn recorded(&self, step: &str, key: &str) -> Option<&Record> {
        let record = self.records.get(&(kind_of(step).into(), key.into()));
        record.filter(|record| !matches!(record.state, State::Failed))
    }

    async fn append(&self, entry: &(impl Serialize + Sync)) -> Result<(), JournalError> {
        let mut line = on_one_line(Json::of(entry).as_str());
        line.push(b'\n');
        let file = self.file.clone();
        let written = tokio::task::spawn_blocking(move || {
            let mut file = file.lock();
            file.write_all(&line).and_then(|()| file.sync_data())
        });
        let written = written.await.unwrap_or_else(|error| Err(io::Error::other(error)));
        written.map_err(|source| JournalError::Io { path: self.path.clone(), source })
    }
}

/// JSON that is kept as it came can have line breaks between its tokens.
fn on_one_line(json: &str) -> Vec<u8> {
    json.bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect()
}

impl fmt::Debug for FileJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileJournal").field(&self.path).finish()
    }
}
