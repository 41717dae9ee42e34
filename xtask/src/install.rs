//! `cargo xtask test --install`: takes the last commit in each way that a user can, outside the
//! checkout, and does the main job with it. The jobs are the tests in `xtask/trials`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    release::archive,
    support::{Run, cargo, root, target_dir},
};

/// Each trial: its file, the one layer that it takes with its features, and other dependencies.
const LAYERS: [(&str, &str, &str, &str); 4] = [
    ("core", "mcp-core", r#""connect", "config""#, ""),
    ("capability", "mcp-capability", "", ""),
    ("client", "mcp-registry-client", "", ""),
    (
        "server",
        "mcp-registry-server",
        "",
        "axum = \"0.8\"\nreqwest = { version = \"0.13\", features = [\"json\"] }\n",
    ),
];

pub fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let repository = format!("file://{}", root().display());

    let unpacked = outside.path().join("unpacked");
    fs::create_dir(&unpacked)?;
    let tarball = archive::build(&archive::current())?;
    Command::new("tar")
        .arg("-xzf")
        .arg(tarball)
        .arg("--strip-components=1")
        .current_dir(&unpacked)
        .run()?;

    let installed = outside.path().join("installed");
    cargo("install --locked --features cli --git")
        .arg(&repository)
        .args(archive::PACKAGES)
        .arg("--root")
        .arg(&installed)
        .current_dir(outside.path())
        .env("CARGO_TARGET_DIR", archive::build_dir())
        .run()?;

    let binaries = new_crate(outside.path(), "binaries", "", &repository)?;
    for prefix in [&unpacked, &installed] {
        test(&binaries, prefix)?;
    }
    for (trial, layer, features, others) in LAYERS {
        let dependencies =
            format!("{layer} = {{ git = {repository:?}, features = [{features}] }}\n{others}");
        test(&new_crate(outside.path(), trial, &dependencies, &repository)?, &installed)?;
    }
    Ok(())
}

/// A crate with no lock file, whose tests are the trial.
fn new_crate(parent: &Path, trial: &str, dependencies: &str, repository: &str) -> Result<PathBuf> {
    let folder = parent.join(trial);
    fs::create_dir_all(folder.join("src"))?;
    let trials = root().join("xtask/trials");
    fs::copy(trials.join(format!("{trial}.rs")), folder.join("src/lib.rs"))?;
    fs::copy(trials.join("installed.rs"), folder.join("src/installed.rs"))?;
    let manifest = format!(
        r#"[package]
name = "{trial}-trial"
edition = "2024"

[dependencies]
{dependencies}
[dev-dependencies]
mcp-testkit = {{ git = {repository:?} }}
tempfile = "3"
tokio = {{ version = "1", features = ["full"] }}

[profile.dev]
debug = false
"#
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(folder)
}

fn test(folder: &Path, prefix: &Path) -> Result<()> {
    for words in ["clippy --tests -- -D warnings", "test --lib"] {
        cargo(words)
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", target_dir().join("trials"))
            .env("MCP_BINARIES", prefix.join("bin"))
            .run()?;
    }
    Ok(())
}
