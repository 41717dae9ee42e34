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
use sha2::{Digest, Sha256};

use super::{Step, StepOutcome, Work, Workflow};
use crate::{BoxError, BoxFuture};

/// The steps of one run, in a file that only its owner can read.
///
/// Each record is one line of JSON and is on the disk before the run goes on. The file holds the
/// model's replies and the tools' results. It is locked while it is open.
pub struct FileJournal {
    path: PathBuf,
    file: Arc<Mutex<File>>,
    records: Mutex<HashMap<(String, String), Record>>,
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
    #[error(
        "the journal {} belongs to a run with another prompt, history, model or tools; resume that run unchanged, or use a new file",
        path.display()
    )]
    OtherRun { path: PathBuf },
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    step: String,
    key: String,
    /// A digest, since each model request's input is the whole conversation so far.
    input: String,
    state: State,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Started,
    Failed,
    Finished(Json),
}

const RECORD_START: &[u8] = br#"{"step":"#;

impl FileJournal {
    /// Opens the journal of an earlier attempt, or starts one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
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

        let mut records = HashMap::new();
        for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
            let is_whole = line.ends_with(b"\n");
            match serde_json::from_slice::<Record>(line) {
                Ok(record) => {
                    drop(records.insert((record.step.clone(), record.key.clone()), record))
                }
                Err(_) if line.trim_ascii().is_empty() => {}
                // The process died while it wrote this, so the run never acted on it.
                Err(_) if !is_whole && line.iter().zip(RECORD_START).all(|(a, b)| a == b) => {
                    file.set_len((bytes.len() - line.len()) as u64).map_err(failed)?;
                    break;
                }
                Err(_) => return Err(JournalError::Damaged { path, line: index + 1 }),
            }
            if !is_whole {
                file.write_all(b"\n").map_err(failed)?;
            }
        }
        Ok(Self { path, file: Arc::new(Mutex::new(file)), records: Mutex::new(records) })
    }

    async fn append(&self, record: Record) -> Result<(), BoxError> {
        let mut line = on_one_line(serde_json::to_vec(&record)?);
        line.push(b'\n');
        let record: Record = serde_json::from_slice(&line)?;
        let file = self.file.clone();
        let written = tokio::task::spawn_blocking(move || {
            let mut file = file.lock();
            file.write_all(&line).and_then(|()| file.sync_data())
        });
        written.await?.map_err(|source| JournalError::Io { path: self.path.clone(), source })?;
        self.records.lock().insert((record.step.clone(), record.key.clone()), record);
        Ok(())
    }

    async fn run(&self, step: Step, work: Work<'_>) -> Result<StepOutcome, BoxError> {
        let digest = input_digest(&step.input);
        let identity = (step.name, step.key);
        let recorded = || self.records.lock().get(&identity).cloned();
        match recorded() {
            Some(Record { state: State::Failed, .. }) | None => {}
            Some(record) if record.input != digest => {
                return Err(JournalError::OtherRun { path: self.path.clone() }.into());
            }
            Some(Record { state: State::Finished(output), .. }) => {
                return Ok(StepOutcome::Finished(output));
            }
            Some(_) => return Ok(StepOutcome::Interrupted),
        }
        let (name, key) = &identity;
        let record =
            |state| Record { step: name.clone(), key: key.clone(), input: digest.clone(), state };
        if !step.is_repeatable {
            self.append(record(State::Started)).await?;
        }
        let output = work.await;
        let state = output.as_ref().map_or(State::Failed, |output| State::Finished(output.clone()));
        self.append(record(state)).await?;
        output.map(StepOutcome::Finished)
    }
}

/// JSON that is kept as it came can have line breaks between its tokens.
fn on_one_line(mut json: Vec<u8>) -> Vec<u8> {
    json.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    json
}

/// Of the input on one line, as it is when made from replayed outputs.
fn input_digest(input: &Json) -> String {
    Sha256::digest(on_one_line(input.as_str().into()))
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Workflow for FileJournal {
    fn step<'a>(
        &'a self,
        step: Step,
        work: Work<'a>,
    ) -> BoxFuture<'a, Result<StepOutcome, BoxError>> {
        Box::pin(self.run(step, work))
    }
}

impl fmt::Debug for FileJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileJournal").field(&self.path).finish()
    }
}
