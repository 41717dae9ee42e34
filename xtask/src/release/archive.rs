//! The archive of the three binaries for this machine's platform.

use std::{
    env::consts::EXE_SUFFIX,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use semver::Version;
use sha2::{Digest, Sha256};

use super::version;
pub use super::version::current;
use crate::support::{Run, cargo, git, root, target_dir};

pub const PACKAGES: [&str; 3] = ["mcp-registry-server", "mcp-registry-client", "mcp-capability"];
/// Each binary, and the word that makes it print its completions.
const BINARIES: [(&str, &str); 3] = [
    ("mcp-registry-server", "completions"),
    ("mcp-registry", "completions"),
    ("mcp-agent", "--completions"),
];
const DOCUMENTS: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE"];

/// Apart from the checkout's own, since builds of other copies of the source share it.
pub fn build_dir() -> PathBuf {
    target_dir().join("dist/build")
}

/// Builds the last commit as `version`, in a copy, and returns the archive's path.
/// Its checksum is beside it.
pub fn build(version: &Version) -> Result<PathBuf> {
    let dist = target_dir().join("dist");
    let source = emptied(dist.join("source"))?;
    git(["clone", "--quiet"]).arg(root()).arg(&source).run()?;
    version::set(&source, version)?;
    let packages = PACKAGES.map(|package| format!("--package {package}")).join(" ");
    cargo(&format!("build --release --locked --features cli {packages}"))
        .current_dir(&source)
        .env("CARGO_TARGET_DIR", build_dir())
        .run()?;

    let platform = Command::new("rustc").args(["--print", "host-tuple"]).text()?;
    let name = format!("mcp-{version}-{}", platform.trim());
    let folder = emptied(dist.join(&name))?;
    fill(&folder, &source)?;

    let file_name = format!("{name}.tar.gz");
    Command::new("tar").current_dir(&dist).args(["-czf", &file_name, &name]).run()?;
    fs::remove_dir_all(folder)?;
    fs::remove_dir_all(source)?;
    let archive = dist.join(&file_name);
    let digest = hex::encode(Sha256::digest(fs::read(&archive)?));
    fs::write(dist.join(format!("{file_name}.sha256")), format!("{digest}  {file_name}\n"))?;
    Ok(archive)
}

fn fill(folder: &Path, source: &Path) -> Result<()> {
    let (bin, completions) = (emptied(folder.join("bin"))?, emptied(folder.join("completions"))?);
    for (binary, word) in BINARIES {
        let file_name = format!("{binary}{EXE_SUFFIX}");
        fs::copy(build_dir().join("release").join(&file_name), bin.join(&file_name))?;
        let scripts = [
            ("bash", format!("{binary}.bash")),
            ("fish", format!("{binary}.fish")),
            ("zsh", format!("_{binary}")),
            ("powershell", format!("_{binary}.ps1")),
        ];
        for (shell, script) in scripts {
            fs::write(
                completions.join(script),
                Command::new(bin.join(&file_name)).args([word, shell]).text()?,
            )?;
        }
    }
    for document in DOCUMENTS {
        fs::copy(source.join(document), folder.join(document))?;
    }
    fs::rename(source.join("docs"), folder.join("docs"))?;
    Ok(())
}

fn emptied(directory: PathBuf) -> Result<PathBuf> {
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    fs::create_dir_all(&directory)?;
    Ok(directory)
}
