//! Work on a registry's data by someone who has the database itself, and so needs no API key.

use std::path::{Path, PathBuf};

use crate::{
    Config, EncryptionKey, OpenError, Registry,
    store::{Actor, Database, Event, IfAbsent, KeyFile, Store, Target},
};

/// Writes a consistent copy of a SQLite database to a new file, even while a server is using it.
pub async fn back_up(config: &Config, to: &Path) -> Result<(), OpenError> {
    Database::connect(config, IfAbsent::Fail).await?.back_up(to).await
}

/// Opens a registry that must exist already, so that a mistyped path makes no new one.
pub async fn open_existing(config: Config) -> Result<Registry, OpenError> {
    Registry::open_with(config, IfAbsent::Fail).await
}

/// Encrypts every record with a new key, all or none. A server that has the old key stops serving.
///
/// A key in the data directory is replaced by `new` or a random one, and the result is the file that
/// keeps the old one. A key from the configuration needs `new`.
pub async fn rotate_encryption_key(
    config: &Config,
    new: Option<EncryptionKey>,
) -> Result<Option<PathBuf>, OpenError> {
    let file = config.encryption_key.is_none().then(|| KeyFile::of(config));
    let new = new.or_else(|| file.as_ref().map(|_| EncryptionKey::generate()));
    let new =
        new.ok_or(OpenError::Setting("set MCP_REGISTRY_NEW_ENCRYPTION_KEY to the new key"))?;
    let store = Store::open(config, IfAbsent::Fail).await?;

    // The lock comes first, so that two rotations cannot overwrite each other's key file.
    let mut write = store.begin().await?;
    file.as_ref().map(|file| file.begin_rotation(&new)).transpose()?;
    write.reseal_servers(&new).await?;
    write.reseal_accounts(&new).await?;
    write.reseal_upstream_tokens(&new).await?;
    write.reseal_events(&new).await?;
    write.set_key_fingerprint(&new).await?;
    let (project_id, target) =
        (&store.info.default_project_id, Target::new(&store.info.id, "registry"));
    let event = Event::new(project_id, Actor::host(), "registry.rotate_encryption_key", target);
    write.commit(crate::Change::Everything, event).await?;
    store.close().await;
    file.map(|file| file.finish_rotation()).transpose()
}
