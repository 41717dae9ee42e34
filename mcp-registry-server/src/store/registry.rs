//! The one row that describes the whole database, and the checks that it allows at start-up.

use sqlx::{AnyConnection, Executor};

use super::{
    Cipher, Database, EncryptionKey, Feed, IfAbsent, KeyFile, Store, StoredProject, Write, changes,
    new_id, now, projects,
};
use crate::{Config, Error, OpenError};

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_initial.sql"),
    include_str!("../../migrations/0002_teams_and_sign_in.sql"),
];
const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;

/// What the first start fixed for good.
pub(crate) struct RegistryInfo {
    key_fingerprint: [u8; 32],
    pub id: String,
    pub created_at: i64,
    pub default_project_id: String,
}

impl Store {
    /// Checks the schema and the key before it changes anything, then migrates.
    pub(crate) async fn open(config: &Config, if_absent: IfAbsent) -> Result<Self, OpenError> {
        let database = Database::connect(config, if_absent).await?;
        match prepare(&database, config, if_absent).await {
            Ok((key, info, feed)) => {
                Ok(Self { database, cipher: Cipher::new(&key), key, feed, info })
            }
            Err(error) => {
                database.close().await;
                Err(error)
            }
        }
    }

    /// Takes the write lock, and the number of the change that will be made under it.
    pub(super) async fn lock(&self, connection: &mut AnyConnection) -> Result<i64, Error> {
        let query = "UPDATE registry SET last_change = last_change + 1 \
            RETURNING last_change, schema_version, key_fingerprint";
        let (number, version, key): (_, _, Vec<u8>) =
            sqlx::query_as(query).fetch_one(connection).await?;
        self.check_schema_and_key(version, &key).map(|()| number)
    }

    pub(super) fn check_schema_and_key(&self, version: i64, key: &[u8]) -> Result<(), Error> {
        let problem = if version != SCHEMA_VERSION {
            "another release has migrated the database; restart with that release"
        } else if key != self.info.key_fingerprint {
            "the encryption key has been rotated; restart with the new key"
        } else {
            return Ok(());
        };
        Err(Error::Unavailable(problem.into()))
    }
}

impl Write<'_> {
    pub(crate) async fn next_key_id(&mut self) -> Result<i64, Error> {
        let query = "UPDATE registry SET last_key_id = last_key_id + 1 RETURNING last_key_id";
        Ok(sqlx::query_scalar(query).fetch_one(&mut *self.transaction).await?)
    }

    pub(crate) async fn set_key_fingerprint(&mut self, key: &EncryptionKey) -> Result<(), Error> {
        let query = sqlx::query("UPDATE registry SET key_fingerprint = $1");
        query.bind(key.fingerprint().to_vec()).execute(&mut *self.transaction).await?;
        Ok(())
    }
}

async fn prepare(
    database: &Database,
    config: &Config,
    if_absent: IfAbsent,
) -> Result<(EncryptionKey, RegistryInfo, Feed), OpenError> {
    let mut transaction = database.begin_exclusive().await?;
    let (key, info) = if database.has_tables(&mut transaction).await? {
        resume(database, &mut transaction, config).await?
    } else if if_absent == IfAbsent::Create {
        initialise(database, &mut transaction, config).await?
    } else {
        return Err(OpenError::NoRegistry("this database".into()));
    };
    let feed = Feed::starting_at(changes::position(&mut transaction).await?);
    transaction.commit().await?;
    Ok((key, info, feed))
}

async fn initialise(
    database: &Database,
    connection: &mut AnyConnection,
    config: &Config,
) -> Result<(EncryptionKey, RegistryInfo), OpenError> {
    let key = match &config.encryption_key {
        Some(key) => key.clone(),
        None => KeyFile::of(config).read_or_create()?,
    };
    migrate(database, connection, 0).await?;
    let project = StoredProject::new("default".into(), None);
    projects::put(connection, &project).await?;
    let info = RegistryInfo {
        key_fingerprint: key.fingerprint(),
        id: new_id(),
        created_at: now(),
        default_project_id: project.id,
    };
    sqlx::query(
        "INSERT INTO registry (schema_version, id, created_at, default_project_id, \
         key_fingerprint, last_change, last_key_id) VALUES ($1, $2, $3, $4, $5, 0, 0)",
    )
    .bind(SCHEMA_VERSION)
    .bind(&info.id)
    .bind(info.created_at)
    .bind(&info.default_project_id)
    .bind(key.fingerprint().to_vec())
    .execute(connection)
    .await?;
    Ok((key, info))
}

async fn resume(
    database: &Database,
    connection: &mut AnyConnection,
    config: &Config,
) -> Result<(EncryptionKey, RegistryInfo), OpenError> {
    let version = sqlx::query_scalar("SELECT schema_version FROM registry");
    let found: i64 = version.fetch_one(&mut *connection).await?;
    if found > SCHEMA_VERSION {
        return Err(OpenError::NewerSchema { found, known: SCHEMA_VERSION });
    }
    let query = "SELECT id, created_at, default_project_id, key_fingerprint FROM registry";
    let (id, created_at, default_project_id, fingerprint): (_, _, _, Vec<u8>) =
        sqlx::query_as(query).fetch_one(&mut *connection).await?;
    let key = match &config.encryption_key {
        Some(key) if key.fingerprint() == *fingerprint => key.clone(),
        Some(_) => return Err(OpenError::WrongKey("MCP_REGISTRY_ENCRYPTION_KEY".into())),
        None => KeyFile::of(config).read_matching(&fingerprint)?,
    };
    migrate(database, connection, found).await?;
    let key_fingerprint = key.fingerprint();
    Ok((key, RegistryInfo { key_fingerprint, id, created_at, default_project_id }))
}

async fn migrate(
    database: &Database,
    connection: &mut AnyConnection,
    from: i64,
) -> sqlx::Result<()> {
    for (version, migration) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > from) {
        connection.execute(sqlx::raw_sql(database.in_dialect(migration))).await?;
        let query = sqlx::query("UPDATE registry SET schema_version = $1").bind::<i64>(version);
        query.execute(&mut *connection).await?;
    }
    Ok(())
}
