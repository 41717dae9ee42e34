//! `cargo xtask bench`: builds us and the peers, and hands them to the harness in `bench/`.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::support::{Postgres, Python, Run, cargo, conda_forge, root, target_dir};

/// The crates that are apart from the workspace.
pub const MANIFESTS: [&str; 2] = ["bench/Cargo.toml", "bench/rig/Cargo.toml"];

#[derive(clap::Args)]
pub struct Options {
    /// Neither install nor run these. The two in Python take the longest
    #[arg(long, value_delimiter = ',', value_name = "PEER")]
    skip: Vec<Peer>,
    /// Run clippy on the harness and on the rig peer, instead of timing anything
    #[arg(long)]
    lint: bool,
    /// The scenarios to run, and the harness's options: see `-- --help`
    #[arg(last = true)]
    harness: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Peer {
    Rig,
    PydanticAi,
    Nginx,
    McpProxy,
    Contextforge,
    Postgres,
}

pub fn run(options: &Options) -> Result<()> {
    let wants = |peer| !options.skip.contains(&peer);
    // So that our agent is timed on the dependencies that the project locks.
    fs::copy(root().join("Cargo.lock"), root().join("bench/Cargo.lock"))?;
    if options.lint {
        let lint =
            |manifest| apart(&format!("clippy --manifest-path {manifest} -- -D warnings")).run();
        return MANIFESTS.into_iter().try_for_each(lint);
    }
    let packages =
        "--package mcp-registry-server --package mcp-registry-client --package mcp-capability";
    cargo(&format!("build --release {packages} --features cli")).run()?;
    apart("build --release --manifest-path bench/Cargo.toml").run()?;

    let built = target_dir().join("release");
    let mut harness = Command::new(built.join("bench"));
    if wants(Peer::Rig) {
        apart("build --release --locked --manifest-path bench/rig/Cargo.toml").run()?;
        harness.env("BENCH_RIG", built.join("rig-peer"));
    }
    if wants(Peer::PydanticAi) {
        harness.env("BENCH_PYDANTIC_AI", python_with("pydantic-ai")?);
    }
    if wants(Peer::Contextforge) {
        harness.env("BENCH_CONTEXTFORGE", python_with("contextforge")?);
    }
    if wants(Peer::Nginx) {
        let nginx = which::which("nginx").or_else(|_| which::which("/usr/sbin/nginx"));
        harness.env("BENCH_NGINX", nginx.context("install nginx, or pass `--skip nginx`")?);
    }
    if wants(Peer::McpProxy) {
        harness.env("BENCH_MCP_PROXY", install_mcp_proxy()?);
    }
    let postgres = if wants(Peer::Postgres) { Postgres::start()? } else { None };
    harness.envs(postgres.as_ref().map(|it| ("BENCH_POSTGRES", it.url())));
    harness.args(&options.harness).run()
}

/// With the profile of its own releases, and no more features than it needs.
fn install_mcp_proxy() -> Result<PathBuf> {
    let dir = target_dir().join("bench/mcp-proxy");
    let flags = "--locked --profile dist --no-default-features --features protocol-2026-07-28";
    cargo(&format!("install mcp-proxy@0.6.0 {flags} --root")).arg(&dir).run()?;
    Ok(dir.join("bin/mcp-proxy"))
}

/// Cargo for a crate outside the workspace, sharing its target directory.
fn apart(words: &str) -> Command {
    let mut command = cargo(words);
    command.env("CARGO_TARGET_DIR", target_dir());
    command
}

/// Python 3.12 with the packages of one peer, whose versions would clash with the other's.
fn python_with(peer: &str) -> Result<PathBuf> {
    let dir = target_dir().join("bench");
    let fetched = dir.join("python/bin/python");
    let works = |python: &PathBuf| Command::new(python).arg("--version").text().is_ok();
    let base = match [fetched.clone(), "python3.12".into()].into_iter().find(works) {
        Some(python) => python,
        None => {
            conda_forge("python=3.12", &dir.join("python")).context("install Python 3.12")?;
            fetched
        }
    };
    let requirements = root().join(format!("bench/peers/{peer}.txt"));
    Ok(Python::install_at(&dir.join(peer), &base, &requirements)?
        .tool("python")
        .get_program()
        .into())
}
