//! Node and Python, with the packages that `interop/` pins, and Temporal.

#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::{Run, root, target_dir};

const NODE_MAJOR: u32 = 22;

/// Holds `bin/node`, `node_modules/`, `venv/` and `temporal/`.
pub fn peers_dir() -> PathBuf {
    env::var_os("MCP_INTEROP_DIR")
        .map_or_else(|| target_dir().join("interop"), |dir| root().join(dir))
}

pub struct Node {
    /// The search path, with this Node first.
    path: OsString,
}

impl Node {
    /// Finds or installs Node, and installs the packages of `interop/package.json`.
    pub fn install() -> Result<Self> {
        let dir = peers_dir();
        fs::create_dir_all(dir.join("bin"))?;
        let node = dir.join("bin/node");
        if !is_new_enough(&node) {
            link(&find_or_fetch_node(&dir)?, &node)?;
        }
        let home = node.canonicalize()?.with_file_name("");
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([home].into_iter().chain(env::split_paths(&inherited)))?;

        when_changed(&root().join("interop/package.json"), &dir, |manifest| {
            fs::copy(manifest, dir.join("package.json"))?;
            let flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
            Command::new("npm")
                .arg("install")
                .args(flags)
                .current_dir(&dir)
                .env("PATH", &path)
                .run()
        })?;
        // Node, eslint and tsc look for packages beside the script that imports them.
        link(&dir.join("node_modules"), &root().join("interop/node_modules"))?;
        Ok(Self { path })
    }

    /// A package's program, run at the root.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(peers_dir().join("node_modules/.bin").join(name));
        command.current_dir(root()).env("PATH", &self.path);
        command
    }

    /// One of our scripts in `interop/`.
    pub fn script(&self, name: &str) -> Command {
        let mut command = Command::new(peers_dir().join("bin/node"));
        command.arg(root().join("interop").join(name));
        command
    }

    /// A package's program, with all its listeners held to loopback.
    pub fn on_loopback(&self, name: &str) -> Command {
        let mut command = self.tool(name);
        let preload = root().join("interop/loopback.cjs");
        command.env("NODE_OPTIONS", format!("--require {preload:?}"));
        command
    }
}

fn is_new_enough(node: &Path) -> bool {
    let version = Command::new(node).arg("--version").text().unwrap_or_default();
    let major = version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
    major >= Some(NODE_MAJOR)
}

fn find_or_fetch_node(dir: &Path) -> Result<PathBuf> {
    if let Some(node) = which::which("node").ok().filter(|node| is_new_enough(node)) {
        return Ok(node);
    }
    let prefix = dir.join("node");
    conda_forge(&format!("nodejs={NODE_MAJOR}"), &prefix)
        .with_context(|| format!("install Node {NODE_MAJOR} or later"))?;
    Ok(prefix.join("bin/node"))
}

/// Installs the `temporal` command, which has Temporal's development server.
pub fn install_temporal() -> Result<()> {
    let prefix = peers_dir().join("temporal");
    if !prefix.join("bin/temporal").exists() {
        conda_forge("temporalio-cli", &prefix).context("install Temporal's command")?;
    }
    Ok(())
}

/// Installs a program under `prefix`.
pub fn conda_forge(package: &str, prefix: &Path) -> Result<()> {
    Command::new(which::which("micromamba").context("there is no micromamba to fetch it")?)
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg(package)
        .run()
}

pub struct Python {
    programs: PathBuf,
}

impl Python {
    /// Makes a virtual environment with the packages of `interop/requirements.txt`.
    pub fn install() -> Result<Self> {
        let requirements = root().join("interop/requirements.txt");
        Self::install_at(&peers_dir().join("venv"), Path::new("python3"), &requirements)
    }

    /// Makes one from the interpreter `base`, with other packages.
    pub fn install_at(venv: &Path, base: &Path, requirements: &Path) -> Result<Self> {
        let python = Self { programs: venv.join("bin") };
        when_changed(requirements, venv.parent().unwrap_or(venv), |requirements| {
            Command::new(base).args(["-m", "venv"]).arg(venv).run()?;
            python.tool("pip").args(["install", "--quiet", "--requirement"]).arg(requirements).run()
        })?;
        Ok(python)
    }

    /// `python` or a package's program, run at the root.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.current_dir(root());
        command
    }
}

/// Installs from a manifest, unless the last success in `dir` had the same contents.
fn when_changed(
    manifest: &Path,
    dir: &Path,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let stamp =
        dir.join(format!("{}.installed", manifest.file_name().unwrap_or_default().display()));
    let wanted = fs::read(manifest)?;
    if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        install(manifest)?;
        fs::write(stamp, wanted)?;
    }
    Ok(())
}

fn link(target: &Path, link: &Path) -> Result<()> {
    if link.is_symlink() {
        fs::remove_file(link)?;
    }
    symlink(target, link).with_context(|| format!("cannot create the link {}", link.display()))
}

#[cfg(not(unix))]
fn symlink(_: &Path, _: &Path) -> std::io::Result<()> {
    Err(std::io::Error::other("the Node and Python peers need Linux or macOS"))
}
