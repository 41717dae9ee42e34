//! Which paths a command may read and write.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{Invocation, launcher};
use crate::{connect::policy::invocation::CERTIFICATE_VARIABLES, registry::Sandbox};

/// What every sandbox may read, so that programs start, look up names and find fonts.
const SYSTEM: [&str; 12] = [
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
    "/var/cache/fontconfig",
];
const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/shm", "/dev/urandom", "/dev/zero"];
/// What an installation such as `~/.nvm/versions/node/v22` keeps beside its `bin`.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "pyvenv.cfg", "ssl"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Default)]
pub(super) struct Rules {
    /// By canonical path. The nearest rule at or above a file decides, and no rule means hidden.
    by_path: BTreeMap<PathBuf, Access>,
    /// Paths that lead through a link, each with its canonical form.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Rules {
    pub fn new(
        sandbox: &Sandbox,
        protected: &[(PathBuf, Access)],
        command: Option<&Invocation>,
    ) -> Result<Self, String> {
        let is_hidden = |path: &Path| {
            let path = resolve(path);
            protected.iter().any(|(it, access)| *access == Access::Hidden && path.starts_with(it))
        };
        let named = || sandbox.read.iter().chain(&sandbox.write).map(Path::new);
        if let Some(path) = named().chain(command.map(|it| &*it.program)).find(|it| is_hidden(it)) {
            return Err(format!("{} is among the registry's own files", path.display()));
        }
        let mut rules = Self::default();
        if sandbox.names_paths() {
            rules.allow_named(sandbox)?;
            let mut needed = Vec::from(SYSTEM.map(PathBuf::from));
            needed.extend(command.into_iter().flat_map(|command| rules.needed_by(command)));
            needed.retain(|path| !is_hidden(path));
            needed.iter().for_each(|path| rules.widen(path, Access::Read));
            DEVICES.iter().for_each(|device| rules.widen(device.as_ref(), Access::Write));
        } else {
            rules.by_path.insert("/".into(), Access::Write);
        }

        // Through control groups, a process can stop others that it may not signal.
        rules.narrow("/sys".into(), Access::Read);
        if launcher::is_root() {
            // Root could name a program in `/proc/sys` for the kernel to run.
            rules.narrow("/proc".into(), Access::Read);
        }
        launcher::readable_disks().into_iter().for_each(|disk| rules.narrow(disk, Access::Hidden));
        protected.iter().for_each(|(path, access)| rules.narrow(path.clone(), *access));
        Ok(rules)
    }

    fn allow_named(&mut self, sandbox: &Sandbox) -> Result<(), String> {
        for (paths, access) in [(&sandbox.read, Access::Read), (&sandbox.write, Access::Write)] {
            for path in paths {
                let real = Path::new(path).canonicalize();
                let real = real.map_err(|error| format!("its sandbox names {path}: {error}"))?;
                self.insert(path.as_ref(), real, access);
            }
        }
        match sandbox.read.iter().chain(&sandbox.write).find(|it| self.can_redirect(it.as_ref())) {
            Some(path) => Err(format!(
                "its sandbox names {path}, through a link that it could change; name the link's target"
            )),
            None => Ok(()),
        }
    }

    /// The program, the installations on its `PATH`, and its certificates.
    fn needed_by(&self, command: &Invocation) -> Vec<PathBuf> {
        let variable = |name: &str| command.variables.get(name);
        let with_target = |path: PathBuf| {
            let target = (!self.can_redirect(&path)).then(|| resolve(&path));
            [path].into_iter().chain(target)
        };
        let searched = variable("PATH").into_iter().flat_map(env::split_paths);
        let mut needed: Vec<_> =
            searched.filter(|it| it.is_absolute()).flat_map(with_target).collect();
        let folders =
            with_target(command.program.clone()).filter_map(|it| Some(it.parent()?.into()));
        needed.extend(folders.filter(|folder: &PathBuf| folder.ends_with("bin")));
        let prefixes = needed.iter().filter(|it| it.ends_with("bin")).filter_map(|it| it.parent());
        let beside: Vec<_> = prefixes.flat_map(|it| BESIDE_BIN.map(|name| it.join(name))).collect();
        needed.extend(beside);
        needed.push(command.program.clone());
        needed.extend(CERTIFICATE_VARIABLES.into_iter().filter_map(variable).map(PathBuf::from));
        needed.retain(|path| path.is_absolute());
        needed
    }

    /// Whether the command could make `path` lead elsewhere at its next start.
    fn can_redirect(&self, path: &Path) -> bool {
        let links = path.ancestors().filter(|step| step.is_symlink());
        links.filter_map(Path::parent).any(|folder| self.access(&resolve(folder)) == Access::Write)
    }

    /// Allows at least `access`, if `path` exists.
    fn widen(&mut self, path: &Path, access: Access) {
        let Some(real) = path.canonicalize().ok().filter(|_| !self.can_redirect(path)) else {
            return;
        };
        if self.access(&real) < access {
            self.insert(path, real, access);
        } else if real != path {
            self.links.insert(path.into(), real);
        }
    }

    /// Allows at most `access`, here and further down.
    fn narrow(&mut self, path: PathBuf, access: Access) {
        for (_, held) in self.by_path.iter_mut().filter(|(inner, _)| inner.starts_with(&path)) {
            *held = access.min(*held);
        }
        if self.access(&path) > access {
            self.by_path.insert(path, access);
        }
    }

    fn insert(&mut self, path: &Path, real: PathBuf, access: Access) {
        self.links.extend((real != path).then(|| (path.into(), real.clone())));
        self.by_path.insert(real, access);
    }

    /// The one thing that a command gets inside a hidden folder.
    pub fn add_home(&mut self, home: PathBuf) {
        self.by_path.insert(home, Access::Write);
    }

    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|it| self.by_path.get(it)).copied().unwrap_or(Access::Hidden)
    }

    /// The writable folders with a stricter rule somewhere inside.
    pub fn fixed_folders(&self) -> BTreeSet<&Path> {
        let stricter = self.by_path.iter().filter(|(_, access)| **access < Access::Write);
        let above = stricter.flat_map(|(path, _)| path.ancestors().skip(1));
        above.filter(|folder| self.access(folder) == Access::Write).collect()
    }

    pub fn into_flags(self) -> impl Iterator<Item = OsString> {
        let rules = self.by_path.into_iter().flat_map(|(path, access)| {
            let flag = match access {
                Access::Hidden => "--hide",
                Access::Read => "--read",
                Access::Write => "--write",
            };
            [flag.into(), path.into()]
        });
        let links = self.links.into_iter();
        rules.chain(links.flat_map(|(link, target)| ["--link".into(), link.into(), target.into()]))
    }
}

/// The canonical form of a path whose last parts need not exist yet.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let through = |base: &Path| {
        let mut resolved = base.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(base).ok()?);
        Some(resolved)
    };
    path.ancestors().find_map(through).unwrap_or_else(|| path.clone())
}
