//! The encryption key's file in the data directory.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use mcp_core::registry::write_private_file;

use crate::{Config, EncryptionKey, OpenError};

pub(crate) struct KeyFile {
    current: PathBuf,
    /// Holds the new key during a rotation, so that a crash at any point leaves the right one on disk.
    next: PathBuf,
}

impl KeyFile {
    pub(crate) fn of(config: &Config) -> Self {
        let current = config.data_dir.join("encryption.key");
        Self { next: current.with_extension("key.next"), current }
    }

    pub(crate) fn exists(&self) -> bool {
        self.current.exists()
    }

    /// The key for a new database.
    pub(crate) fn read_or_create(&self) -> Result<EncryptionKey, OpenError> {
        if let Some(key) = read(&self.current)? {
            return Ok(key);
        }
        let key = EncryptionKey::generate();
        write(&self.current, &key)?;
        Ok(key)
    }

    /// The key that an existing database is encrypted with.
    pub(crate) fn read_matching(&self, fingerprint: &[u8]) -> Result<EncryptionKey, OpenError> {
        if let Some(key) = read(&self.next)?.filter(|key| key.fingerprint() == fingerprint) {
            self.finish_rotation()?;
            return Ok(key);
        }
        match read(&self.current)? {
            Some(key) if key.fingerprint() == fingerprint => Ok(key),
            Some(_) => Err(OpenError::WrongKey(self.current.display().to_string())),
            None => Err(OpenError::MissingKey(self.current.clone())),
        }
    }

    pub(crate) fn begin_rotation(&self, new: &EncryptionKey) -> Result<(), OpenError> {
        write(&self.next, new)
    }

    /// Puts the new key in place. The old one is kept, because earlier backups need it.
    pub(crate) fn finish_rotation(&self) -> Result<PathBuf, OpenError> {
        let now = jiff::Timestamp::now().as_millisecond();
        let retired = self.current.with_extension(format!("key.before-{now}"));
        if let Some(old) = read(&self.current)? {
            write(&retired, &old)?;
        }
        fs::rename(&self.next, &self.current)
            .map_err(|error| OpenError::File(self.current.clone(), error))?;
        Ok(retired)
    }
}

fn read(path: &Path) -> Result<Option<EncryptionKey>, OpenError> {
    let parsed = fs::read_to_string(path).and_then(|text| text.parse().map_err(io::Error::other));
    match parsed {
        Ok(key) => Ok(Some(key)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(OpenError::File(path.into(), error)),
    }
}

fn write(path: &Path, key: &EncryptionKey) -> Result<(), OpenError> {
    write_private_file(path, format!("{}\n", key.to_base64().expose()).as_bytes())
        .map_err(|error| OpenError::File(path.into(), error))
}
