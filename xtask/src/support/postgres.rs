//! A throwaway PostgreSQL on loopback.

use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Run, Server, free_port};

/// The user that PostgreSQL runs as when we are root, which it refuses to be.
#[cfg(unix)]
const NOBODY: u32 = 65534;

pub struct Postgres {
    url: String,
    // Dropped in this order, after `drop` has stopped the server's own children.
    _server: Server,
    cluster: Cluster,
}

struct Cluster {
    programs: PathBuf,
    folder: TempDir,
}

impl Postgres {
    /// Starts one, or returns `None` if its programs are not installed.
    pub fn start() -> Result<Option<Self>> {
        let Some(programs) = programs() else { return Ok(None) };
        let cluster = Cluster { programs, folder: TempDir::with_prefix("postgres-")? };
        let folder = cluster.folder.path();
        let password = format!("{:016x}", RandomState::new().hash_one(folder));
        fs::write(folder.join("password"), &password)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
            fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
            if fs::metadata(folder)?.uid() == 0 {
                chown(folder.join("password"), Some(NOBODY), Some(NOBODY))?;
                chown(folder, Some(NOBODY), Some(NOBODY))?;
            }
        }
        // `password` spares unoptimised tests the cost of SCRAM on every connection.
        let setup = "--username=postgres --pwfile=password --auth=password --encoding=UTF8 --no-locale --no-sync";
        cluster.command("initdb").args(setup.split(' ')).text()?;

        let (port, log) = (free_port()?.to_string(), folder.join("log"));
        let settings = "--listen_addresses=127.0.0.1 --unix_socket_directories= --fsync=off --max_connections=500";
        let mut postgres = cluster.command("postgres");
        let mut server = Server::start(
            postgres.args(settings.split(' ')).stderr(File::create(&log)?).args(["-p", &port]),
        )?;
        server
            .wait_until(|| {
                cluster.command("pg_isready").args(["-h", "127.0.0.1", "-p", &port]).text().is_ok()
            })
            .with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
        let url = format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres");
        Ok(Some(Self { url, _server: server, cluster }))
    }

    /// The URL of its superuser, who may create databases.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.cluster.command("pg_ctl").args(["stop", "--mode=immediate"]).text();
    }
}

impl Cluster {
    fn command(&self, program: &str) -> Command {
        let folder = self.folder.path();
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(folder).env("PGDATA", folder.join("data"));
        #[cfg(unix)]
        {
            use std::os::unix::{fs::MetadataExt, process::CommandExt};
            if fs::metadata(folder).is_ok_and(|folder| folder.uid() == NOBODY) {
                command.uid(NOBODY).gid(NOBODY);
            }
        }
        command
    }
}

/// Debian keeps the server's programs off the path.
fn programs() -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian =
        debian.map(|version| version.path().join("bin/initdb")).filter(|it| it.exists()).max();
    let initdb = debian.or_else(|| which::which("initdb").ok())?;
    Some(initdb.canonicalize().ok()?.parent()?.to_owned())
}
