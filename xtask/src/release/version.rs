//! The one version that all crates share, and its entry in the changelog.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use semver::Version;

use crate::support::{Run, cargo};

const UNRELEASED: &str = "## Unreleased\n";

pub fn current() -> Version {
    env!("CARGO_PKG_VERSION").parse().expect("cargo checked it")
}

/// Sets it in the manifest and the lock file of the workspace at `source`.
pub fn set(source: &Path, version: &Version) -> Result<()> {
    let path = source.join("Cargo.toml");
    let manifest = fs::read_to_string(&path)?;
    let (before, rest) =
        manifest.split_once("\nversion = ").context("Cargo.toml has no version")?;
    let (_, after) = rest.split_once('\n').context("Cargo.toml ends in its version")?;
    fs::write(path, format!("{before}\nversion = \"{version}\"\n{after}"))?;
    cargo("update --workspace --quiet").current_dir(source).run()
}

/// Moves what stands under "Unreleased" under the version and today's date.
pub fn date_changelog(source: &Path, version: &Version) -> Result<()> {
    let path = source.join("CHANGELOG.md");
    let changelog = fs::read_to_string(&path)?;
    let (_, entries) =
        changelog.split_once(UNRELEASED).context("CHANGELOG.md has no `## Unreleased`")?;
    let entries = entries.trim_start();
    ensure!(
        !entries.is_empty() && !entries.starts_with("## "),
        "CHANGELOG.md lists nothing under Unreleased"
    );
    let heading =
        format!("{UNRELEASED}\n## {version} - {}\n", jiff::Timestamp::now().strftime("%F"));
    Ok(fs::write(path, changelog.replacen(UNRELEASED, &heading, 1))?)
}
