//! Connections, and all that differs between SQLite and PostgreSQL.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::future::BoxFuture;
use sqlx::{
    Any, AnyConnection, AnyPool, AssertSqlSafe, ConnectOptions, Connection, Executor, Transaction,
    any::{AnyConnectOptions, AnyPoolOptions},
    pool::PoolConnectionMetadata,
    sqlite::SqliteConnectOptions,
};

use super::KeyFile;
use crate::{Config, Error, OpenError};

const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
    PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216";
/// The first of these frees the write lock from a replica that has frozen while holding it.
/// PostgreSQL takes a table of one row for thousands until it has analysed it. Its JIT would then
/// compile the change feed's query at every poll, for a tenth of a second.
const POSTGRES_SETUP: &str =
    "SET idle_in_transaction_session_timeout = '10s'; SET statement_timeout = '20s'; SET jit = off";
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// For connecting, for closing, and for a turn at a connection.
const WAIT_TIMEOUT: Duration = Duration::from_secs(10);
/// Reports are slow, and may queue.
const REPORT_WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// What to do when the configuration names a database that holds no registry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfAbsent {
    Create,
    Fail,
}

pub(crate) struct Database {
    /// `None` on PostgreSQL.
    pub(super) file: Option<PathBuf>,
    options: AnyConnectOptions,
    /// For quick lookups, which calls may need.
    pub(super) readers: AnyPool,
    /// For queries that read many rows, so that none keeps a lookup waiting.
    pub(super) reports: AnyPool,
    /// One connection: writes take turns anyway, and waiting here is cheaper than in the database.
    pub(super) writer: AnyPool,
    /// For what callers cause to be written. SQLite has one writer, so there it is `writer`.
    pub(super) log_writer: AnyPool,
}

impl Database {
    pub(crate) async fn connect(config: &Config, if_absent: IfAbsent) -> Result<Self, OpenError> {
        const BAD_URL: OpenError = OpenError::Setting(
            "the database URL must be `postgres://USER:PASSWORD@HOST/NAME` or `sqlite://PATH`, \
             with special characters percent-encoded",
        );
        sqlx::any::install_default_drivers();
        let url = config.database_url.as_ref().map(|url| url.expose().trim());
        let file = match url.map(|url| (url, url.split(':').next())) {
            None => config.data_dir.join("registry.db"),
            Some((url, Some("sqlite"))) => {
                url.parse::<SqliteConnectOptions>().map_err(|_| BAD_URL)?.get_filename().into()
            }
            Some((url, Some("postgres" | "postgresql"))) => {
                return Self::postgres(config, url.parse().map_err(|_| BAD_URL)?).await;
            }
            Some(_) => return Err(BAD_URL),
        };
        let file = std::path::absolute(&file).map_err(|error| OpenError::File(file, error))?;
        // SQLite would take it for a new database, and discard its write-ahead log.
        let has_key = config.encryption_key.is_some() || KeyFile::of(config).exists();
        if has_key && file.metadata().is_ok_and(|file| file.len() == 0) {
            return Err(OpenError::EmptyDatabase(file));
        }
        if !file.exists() {
            if if_absent == IfAbsent::Fail {
                return Err(OpenError::NoRegistry(file.display().to_string()));
            }
            create_private(&file).map_err(|error| OpenError::File(file.clone(), error))?;
        }
        let path = file.as_os_str().as_encoded_bytes();
        let path = percent_encoding::percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
        Ok(Self::pooled(format!("sqlite:{path}").parse()?, Some(file)))
    }

    async fn postgres(config: &Config, options: AnyConnectOptions) -> Result<Self, OpenError> {
        if config.encryption_key.is_none() {
            return Err(OpenError::Setting(
                "PostgreSQL needs MCP_REGISTRY_ENCRYPTION_KEY, the same on every replica; \
                 `openssl rand -base64 32` makes one",
            ));
        }
        // A pool would keep trying, and then report only that it had waited.
        let probe = tokio::time::timeout(WAIT_TIMEOUT, options.connect()).await;
        probe.map_err(|_| OpenError::Database("it does not answer".into()))??.close().await?;
        Ok(Self::pooled(options, None))
    }

    fn pooled(options: AnyConnectOptions, file: Option<PathBuf>) -> Self {
        let is_sqlite = file.is_some();
        let setup = if is_sqlite { SQLITE_SETUP } else { POSTGRES_SETUP };
        let pool = |size| {
            let pool = AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(WAIT_TIMEOUT)
                .test_before_acquire(false)
                .after_connect(move |connection, _| {
                    Box::pin(async move { connection.execute(setup).await.map(drop) })
                });
            match is_sqlite {
                true => pool,
                false => pool.before_acquire(is_reusable).after_release(is_reusable),
            }
        };
        let options = options.disable_statement_logging();
        let open = |pool: AnyPoolOptions| pool.connect_lazy_with(options.clone());
        let open_writer = || open(pool(1).after_release(is_reusable));
        let writer = open_writer();
        Self {
            readers: open(pool(if is_sqlite { 4 } else { 5 })),
            reports: open(pool(if is_sqlite { 1 } else { 2 }).acquire_timeout(REPORT_WAIT_TIMEOUT)),
            log_writer: if is_sqlite { writer.clone() } else { open_writer() },
            writer,
            options,
            file,
        }
    }

    /// A connection for reading that belongs to no pool.
    pub(super) async fn connect_alone(&self) -> Result<AnyConnection, Error> {
        self.check_present()?;
        Ok(self.options.connect().await?)
    }

    /// Selects a column as bytes. In SQLite a damaged value can be text that is not UTF-8, which
    /// would fail the whole query.
    pub(super) fn text_as_bytes(&self, column: &str) -> String {
        match self.file {
            Some(_) => self.binary_as_bytes(column),
            None => format!("convert_to({column}, 'UTF8') AS {column}"),
        }
    }

    pub(super) fn binary_as_bytes(&self, column: &str) -> String {
        match self.file {
            Some(_) => format!("CAST({column} AS BLOB) AS {column}"),
            None => column.to_owned(),
        }
    }

    /// SQLite would go on using a deleted file, and every write to it would be lost.
    pub(super) fn check_present(&self) -> Result<(), Error> {
        match &self.file {
            Some(file) if !file.exists() => {
                Err(Error::Unavailable(format!("{} is gone", file.display()).into()))
            }
            _ => Ok(()),
        }
    }

    /// A transaction that no other starting replica runs beside, even before there are tables.
    pub(super) async fn begin_exclusive(&self) -> sqlx::Result<Transaction<'static, Any>> {
        if self.file.is_some() {
            return self.writer.begin_with("BEGIN IMMEDIATE").await;
        }
        let mut transaction = self.writer.begin().await?;
        transaction.execute("SELECT 1 FROM pg_advisory_xact_lock(7300)").await?;
        Ok(transaction)
    }

    pub(super) async fn has_tables(&self, connection: &mut AnyConnection) -> sqlx::Result<bool> {
        let query = match self.file {
            Some(_) => "SELECT 1 FROM sqlite_master WHERE name = 'registry'",
            None => "SELECT 1 WHERE to_regclass('registry') IS NOT NULL",
        };
        Ok(connection.fetch_optional(query).await?.is_some())
    }

    pub(super) fn in_dialect(&self, migration: &'static str) -> AssertSqlSafe<String> {
        AssertSqlSafe(match self.file {
            Some(_) => migration.replace("BYTEA", "BLOB"),
            None => migration.replace(" WITHOUT ROWID", ""),
        })
    }

    /// Numbers each `?` for PostgreSQL. SQLite takes numbers too, but binds them in quadratic time.
    pub(super) fn with_parameters(&self, statement: String) -> String {
        if self.file.is_some() {
            return statement;
        }
        let number = |(index, part): (usize, &str)| match index {
            0 => part.to_owned(),
            _ => format!("${index}{part}"),
        };
        statement.split('?').enumerate().map(number).collect()
    }

    pub(crate) async fn back_up(self, to: &Path) -> Result<(), OpenError> {
        if self.file.is_none() {
            return Err(OpenError::Setting("back PostgreSQL up with `pg_dump`"));
        }
        let failed = |error| OpenError::File(to.into(), error);
        let to = std::path::absolute(to).map_err(failed)?;
        // The copy gets its name only when it is whole, and never that of an existing file.
        let copy = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(&to)).map_err(failed)?;
        let name = copy.path().to_str().ok_or(OpenError::Setting("the path must be UTF-8"))?;
        sqlx::query("VACUUM INTO $1").bind(name).execute(&self.readers).await?;
        self.close().await;
        copy.as_file().sync_all().map_err(failed)?;
        copy.persist_noclobber(&to).map(drop).map_err(|error| failed(error.error))
    }

    pub(super) async fn close(&self) {
        let close_all = async {
            for pool in [&self.readers, &self.reports, &self.log_writer, &self.writer] {
                pool.close().await;
            }
        };
        // Whatever was acknowledged is on disk already.
        let _ = tokio::time::timeout(WAIT_TIMEOUT, close_all).await;
    }
}

/// The pool's own check would wait for ever on a server that has gone silent, as in a failover.
fn is_reusable(
    connection: &mut AnyConnection,
    _: PoolConnectionMetadata,
) -> BoxFuture<'_, sqlx::Result<bool>> {
    Box::pin(async move {
        let answer = tokio::time::timeout(PING_TIMEOUT, connection.ping()).await;
        answer.map_err(io::Error::from)??;
        // On a full disk SQLite ends a transaction by itself, and the driver loses count of them.
        Ok(!connection.is_in_transaction())
    })
}

/// SQLite gives its side files the permissions of this one.
fn create_private(file: &Path) -> io::Result<()> {
    let (mut directory, mut options) = (fs::DirBuilder::new(), fs::OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut directory, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    directory.recursive(true).create(file.parent().unwrap_or(file))?;
    options.create(true).append(true).open(file).map(drop)
}
