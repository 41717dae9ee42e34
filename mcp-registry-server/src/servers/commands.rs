//! What the registry keeps from the commands that it launches, and who may use them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use mcp_core::{
    StdioTransport,
    connect::{Confinement, ConfinementBuilder},
    registry::{ConfinementReport, Login, Means},
};
use sqlx::postgres::PgConnectOptions;
use url::Url;

use super::Servers;
use crate::{
    Config,
    store::{Change, Changes, KeyFile, Store},
};

/// Whoever runs one of these holds an operator's key, or soon will.
const PROGRAMS: [&str; 3] = ["mcp-agent", "mcp-registry", "mcp-registry-server"];
const SQLITE_SUFFIXES: [&str; 4] = ["", "-journal", "-shm", "-wal"];
/// How the name of a PostgreSQL socket begins. The port follows.
const SOCKET_PREFIX: &str = ".s.PGSQL.";

#[derive(Debug)]
pub(crate) struct Commands {
    pub confinement: Confinement,
    allows_unconfined: bool,
}

impl Commands {
    pub(super) fn new(config: &Config, store: &Store) -> Self {
        let data_dir = Path::new(".").join(&config.data_dir);
        let mut builder = Confinement::builder(data_dir.join("homes"));
        let database_file = store.database_file();
        // With its data elsewhere, a registry may have been given any folder at all.
        if KeyFile::of(config).exists() || config.database_url.is_none() {
            builder = builder.hide(&data_dir);
        }
        builder = database_file
            .into_iter()
            .flat_map(sqlite_files)
            .fold(builder, ConfinementBuilder::hide);
        builder = Login::locations().iter().fold(builder, ConfinementBuilder::hide);
        builder = programs().iter().fold(builder, ConfinementBuilder::read_only);
        let url = config.database_url.as_ref().filter(|_| database_file.is_none());
        let postgres = url.and_then(|url| url.expose().trim().parse().ok());
        builder = postgres.iter().flat_map(sockets).fold(builder, ConfinementBuilder::hide_socket);
        let url = url.and_then(|url| url.expose().trim().parse().ok());
        builder = url.iter().flat_map(credential_files).fold(builder, ConfinementBuilder::hide);

        builder = match config.confinement {
            Means::Landlock => builder.without_namespaces(),
            Means::None => builder.without_namespaces().max_landlock_version(0),
            _ => builder,
        };
        Self { confinement: builder.build(), allows_unconfined: config.allow_unconfined_commands }
    }

    /// Through a command that nothing confines, any caller could read the operator's key.
    pub fn are_for_operators_only(&self) -> bool {
        !self.allows_unconfined && self.confinement.means() == Means::None
    }

    pub fn report(&self, command: &StdioTransport) -> ConfinementReport {
        let mut report = self.confinement.report(command);
        report.operators_only = self.are_for_operators_only();
        report
    }
}

impl Servers {
    /// Deletes the home of each server that is deleted, through whichever replica.
    pub async fn remove_unused_homes(self: Arc<Self>, mut changes: Changes<Change>) {
        let mut change = Change::Everything;
        loop {
            let confinement = &self.commands.confinement;
            let ids = match change {
                Change::Server { id, .. } => {
                    confinement.home_names().into_iter().filter(|name| *name == id).collect()
                }
                Change::Project { .. } | Change::ProjectDeleted { .. } | Change::Everything => {
                    confinement.home_names()
                }
                _ => Vec::new(),
            };
            for id in ids {
                if let Ok(None) = self.store.server(&id).await {
                    let confinement = confinement.clone();
                    let removal = tokio::task::spawn_blocking(move || confinement.remove_home(&id));
                    if let Ok(Err(error)) = removal.await {
                        tracing::warn!(%error, "cannot remove the home of a deleted server");
                    }
                }
            }
            change = changes.next().await;
        }
    }
}

/// This program, and ours beside it or on the `PATH`.
fn programs() -> Vec<PathBuf> {
    let own = env::current_exe().ok();
    let searched = env::var_os("PATH").unwrap_or_default();
    let beside = own.as_deref().and_then(Path::parent).map(Path::to_owned);
    let folders = env::split_paths(&searched).chain(beside);
    let ours = folders.flat_map(|folder| PROGRAMS.map(|name| folder.join(name)));
    ours.filter(|program| program.is_file()).chain(own).collect()
}

/// The database, and the files that SQLite keeps beside it.
fn sqlite_files(database: &Path) -> Vec<PathBuf> {
    let name = database.file_name().unwrap_or_default().to_string_lossy();
    match folder_of_its_own(database, &name) {
        Some(folder) => vec![folder],
        None => SQLITE_SUFFIXES.map(|end| database.with_file_name(format!("{name}{end}"))).into(),
    }
}

/// The files from which sqlx may take the password or the private key for PostgreSQL.
fn credential_files(database: &Url) -> Vec<PathBuf> {
    let named = |names: &'static [&str]| {
        database.query_pairs().filter(|(name, _)| names.contains(&name.as_ref()))
    };
    let mut files = Vec::from_iter(named(&["sslkey", "ssl-key"]).map(|it| PathBuf::from(&*it.1)));
    files.extend(env::var_os("PGSSLKEY").map(PathBuf::from));
    let has_password = database.password().is_some()
        || named(&["password"]).next().is_some()
        || env::var("PGPASSWORD").is_ok();
    if !has_password {
        files.extend(env::var_os("PGPASSFILE").map(PathBuf::from));
        files.extend(env::home_dir().map(|home| home.join(".pgpass")));
    }
    // A key may also be given as its text, which must not become an argument of the launcher.
    files.retain(|file| file.is_file());
    files
}

/// The local sockets of the database. They often admit our user with no password, so they count
/// even if we connect through loopback.
fn sockets(database: &PgConnectOptions) -> Vec<PathBuf> {
    let (host, name) = (database.get_host(), format!("{SOCKET_PREFIX}{}", database.get_port()));
    let folder = database.get_socket().cloned().or(host.starts_with('/').then(|| host.into()));
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    if folder.is_none() && host != "localhost" && !address.is_ok_and(|it| it.is_loopback()) {
        return Vec::new();
    }
    // Linux lists each socket that is bound, with its path last.
    let bound = fs::read("/proc/net/unix").unwrap_or_default();
    let bound = String::from_utf8_lossy(&bound);
    let bound = bound.lines().filter_map(|line| Some(PathBuf::from(&line[line.find(" /")? + 1..])));
    let sockets = bound.chain(folder.map(|folder| folder.join(&name)));
    let sockets = sockets.filter(|socket| socket.ends_with(&name) && socket.exists());
    sockets.map(|socket| folder_of_its_own(&socket, SOCKET_PREFIX).unwrap_or(socket)).collect()
}

/// The folder of `file`, if it has no other use. Hiding that also covers the files that come
/// later, such as the new socket of a database that has restarted.
fn folder_of_its_own(file: &Path, name_prefix: &str) -> Option<PathBuf> {
    let folder = file.parent()?;
    let is_shared =
        [Some(env::temp_dir()), env::home_dir()].iter().flatten().any(|it| it == folder);
    let mut names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    let is_its_own = folder.ends_with("run/postgresql")
        || (!is_shared && names.all(|name| name.to_string_lossy().starts_with(name_prefix)));
    is_its_own.then(|| folder.into())
}
