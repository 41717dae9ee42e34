//! Keeps a registry's commands away from the registry and from each other.
//!
//! This decides what a command gets. The launcher, in this crate's `launcher/` folder, enforces it.

mod launcher;
mod paths;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use launcher::Launcher;
use paths::{Access, Rules};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::invocation::Invocation;
use crate::{
    StdioTransport,
    registry::{ConfinementReport, Means, Protection, Sandbox},
};

/// From this version on, Landlock keeps signals inside the sandbox.
const LANDLOCK_WITH_SIGNALS: u8 = 6;
const HOME_PREFIX: &str = "of-";

/// What a [`Connector`](crate::connect::Connector) keeps from the commands that it launches.
///
/// It uses namespaces where the system allows them, and Landlock where not. Clones are cheap.
///
/// ```
/// use mcp_core::connect::{Confinement, Connector};
///
/// let confinement = Confinement::builder("/var/lib/app/homes").hide("/var/lib/app").build();
/// let connector = Connector::builder().confinement(confinement).build();
/// ```
#[derive(Debug, Clone)]
pub struct Confinement(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: ConfinementBuilder,
    /// Finding out what works here starts a few processes, so it waits until someone asks.
    launcher: OnceLock<Result<Launcher, String>>,
}

/// The settings of a [`Confinement`].
#[derive(Debug)]
#[must_use]
pub struct ConfinementBuilder {
    homes: PathBuf,
    protected: Vec<(PathBuf, Access)>,
    has_sockets: bool,
    tries_namespaces: bool,
    max_landlock_version: u8,
}

impl ConfinementBuilder {
    /// Keeps commands from reading or changing this file or folder.
    ///
    /// Prefer a folder. Under namespaces, a file that is replaced shows to commands that already run.
    pub fn hide(self, path: impl AsRef<Path>) -> Self {
        self.protect(path.as_ref(), Access::Hidden)
    }

    /// Keeps commands from connecting to this local socket, or to those in this folder.
    pub fn hide_socket(self, path: impl AsRef<Path>) -> Self {
        Self { has_sockets: true, ..self.hide(path) }
    }

    /// Keeps commands from changing or replacing this file or folder.
    pub fn read_only(self, path: impl AsRef<Path>) -> Self {
        self.protect(path.as_ref(), Access::Read)
    }

    /// Links are followed now, since a command could point them elsewhere later.
    fn protect(mut self, path: &Path, access: Access) -> Self {
        self.protected.push((paths::resolve(path), access));
        self
    }

    /// Acts as on a system that refuses namespaces.
    pub fn without_namespaces(self) -> Self {
        Self { tries_namespaces: false, ..self }
    }

    /// Acts as on a kernel with this version of Landlock at most. Version 0 is none.
    pub fn max_landlock_version(self, version: u8) -> Self {
        Self { max_landlock_version: version, ..self }
    }

    /// Makes the confinement.
    pub fn build(self) -> Confinement {
        let homes = self.homes.clone();
        Confinement(Arc::new(Shared { settings: self.hide(homes), launcher: OnceLock::new() }))
    }
}

impl Confinement {
    /// Starts a confinement. A command that needs a home of its own gets one inside `homes`.
    pub fn builder(homes: impl AsRef<Path>) -> ConfinementBuilder {
        ConfinementBuilder {
            homes: paths::resolve(homes.as_ref()),
            protected: Vec::new(),
            has_sockets: false,
            tries_namespaces: true,
            max_landlock_version: u8::MAX,
        }
    }

    /// The best means that works here. The first call takes some milliseconds to try them.
    pub fn means(&self) -> Means {
        self.launcher().map_or(Means::None, |launcher| launcher.means)
    }

    /// Why each better means is not used.
    pub fn refusals(&self) -> &[String] {
        self.launcher().map_or_else(std::slice::from_ref, |launcher| &launcher.refusals)
    }

    /// What is enforced on this command.
    pub fn report(&self, stdio: &StdioTransport) -> ConfinementReport {
        let (means, launcher) = (self.means(), self.launcher().ok());
        let sandbox = stdio.sandbox.clone().unwrap_or_default();
        let (confines, has_namespaces) = (means != Means::None, means == Means::Namespaces);
        let scopes_signals =
            launcher.is_some_and(|it| it.landlock_version >= LANDLOCK_WITH_SIGNALS);
        let mut protections = vec![
            (Protection::RegistryFiles, confines),
            (Protection::ProcessMemory, confines),
            (Protection::ProcessList, has_namespaces),
            (Protection::Signals, has_namespaces || scopes_signals),
            (Protection::Lifetime, launcher.is_some()),
        ];
        protections.extend(sandbox.names_paths().then_some((Protection::Paths, confines)));
        protections.extend((!sandbox.network).then_some((Protection::Network, confines)));
        let those = |wanted| protections.iter().filter(move |it| it.1 == wanted).map(|it| it.0);

        let rules = (means == Means::Landlock).then(|| self.rules(&sandbox, None).ok()).flatten();
        let fixed =
            rules.iter().flat_map(Rules::fixed_folders).filter(|it| launcher::may_write(it));
        ConfinementReport {
            means,
            enforced: those(true).collect(),
            not_enforced: those(false).collect(),
            fixed_folders: fixed.map(|folder| folder.display().to_string()).collect(),
            operators_only: false,
        }
    }

    /// Each [`StdioTransport::home_name`] under which a home is kept.
    pub fn home_names(&self) -> Vec<String> {
        let folders = fs::read_dir(&self.0.settings.homes).into_iter().flatten().flatten();
        let name = |folder: fs::DirEntry| {
            let file_name = folder.file_name();
            let encoded = file_name.to_str()?.strip_prefix(HOME_PREFIX)?;
            Some(percent_decode_str(encoded).decode_utf8().ok()?.into_owned())
        };
        folders.filter_map(name).collect()
    }

    /// Deletes the home that is kept under this name.
    pub fn remove_home(&self, name: &str) -> io::Result<()> {
        fs::remove_dir_all(self.folder_of(name))
    }

    fn folder_of(&self, home_name: &str) -> PathBuf {
        const UNSAFE_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
        let name = utf8_percent_encode(home_name, UNSAFE_IN_NAMES);
        self.0.settings.homes.join(format!("{HOME_PREFIX}{name}"))
    }

    fn launcher(&self) -> Result<&Launcher, &String> {
        let ConfinementBuilder { tries_namespaces, max_landlock_version, .. } = self.0.settings;
        let load = || Launcher::load(tries_namespaces, max_landlock_version);
        self.0.launcher.get_or_init(load).as_ref()
    }

    fn rules(&self, sandbox: &Sandbox, command: Option<&Invocation>) -> Result<Rules, String> {
        Rules::new(sandbox, &self.0.settings.protected, command)
    }

    /// Has `command` run through the launcher. It stays as it is on a system with no launcher.
    pub(super) fn wrap(
        &self,
        stdio: &StdioTransport,
        mut command: Invocation,
    ) -> Result<Invocation, Box<dyn std::error::Error>> {
        let sandbox = stdio.sandbox.clone().unwrap_or_default();
        let launcher = match self.launcher() {
            Ok(launcher) if launcher.means != Means::None => launcher,
            _ if stdio.sandbox.is_some() => {
                let why = self.refusals().join("; ");
                return Err(
                    format!("it has a sandbox, which cannot be enforced here: {why}").into()
                );
            }
            Ok(launcher) => return Ok(launcher.wrap(command, Vec::new())),
            Err(_) => return Ok(command),
        };
        let mut rules = self.rules(&sandbox, Some(&command))?;
        // Under Landlock, a first `~/.npm` cannot be made beside a hidden `~/.config/mcp-registry`.
        let takes_new_files = |folder: &Path| {
            rules.access(folder) == Access::Write
                && (launcher.means != Means::Landlock || !rules.fixed_folders().contains(folder))
        };
        let folder = |name| command.variables.get(name).map(|it| paths::resolve(it.as_ref()));
        let temp = folder("TMPDIR").unwrap_or_else(|| paths::resolve("/tmp".as_ref()));
        let home = folder("HOME").filter(|home| !takes_new_files(home));

        let mut needs_temp = !takes_new_files(&temp);
        let mut flags = Vec::new();
        // It must be there to be hidden, since the homes of later commands go into it.
        let _ = make_private_folder(&self.0.settings.homes);
        if let Some(home) = home {
            flags.extend(["--user-home".into(), home.into()]);
            match self.make_home(stdio, &sandbox) {
                Ok(private) => {
                    if stdio.cwd.is_none() && rules.access(&command.directory) == Access::Hidden {
                        command.directory.clone_from(&private);
                    }
                    rules.add_home(private.clone());
                    flags.extend(["--home".into(), private.into()]);
                }
                // As on a read-only disk. The temporary folder is its home then, for this run.
                Err(_) => needs_temp = true,
            }
        }
        if needs_temp {
            flags.extend(["--temp-in".into(), temp.into()]);
        }
        flags.extend((!sandbox.network).then(|| "--no-network".into()));
        let guards_sockets = self.0.settings.has_sockets || sandbox.names_paths();
        flags.extend(guards_sockets.then(|| "--guard-sockets".into()));
        flags.extend(rules.into_flags());
        Ok(launcher.wrap(command, flags))
    }

    /// Other paths get another home, so that nothing is carried from a wide sandbox into a narrow one.
    fn make_home(&self, stdio: &StdioTransport, sandbox: &Sandbox) -> io::Result<PathBuf> {
        let paths = Sha256::digest(crate::Json::of(&(&sandbox.read, &sandbox.write)).as_str());
        let folder = self.folder_of(stdio.home_name.as_deref().unwrap_or_default());
        let home = folder.join(hex::encode(&paths[..8]));
        make_private_folder(&home).map(|()| home)
    }
}

fn make_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
