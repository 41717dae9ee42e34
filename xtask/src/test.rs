//! `cargo xtask test`

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::support::{
    Features, Node, Postgres, Python, Report, Run, cargo, git, install_temporal, is_ci, peers_dir,
    root, target_dir,
};

const HEAVY: &[&str] = &["rmcp", "axum", "sqlx"];

/// The other two have the name of their library, whose pages theirs would overwrite.
const DOCUMENTED_BINARIES: &str = "--bin mcp-agent --bin mcp-registry --bin xtask";

/// A package, its feature flags, and what it must then not compile.
const LAYERS: &[(&str, &str, &[&str])] = &[
    ("mcp-core", "", HEAVY),
    ("mcp-core", "", &["tokio", "reqwest"]),
    ("mcp-registry-client", "", HEAVY),
    ("mcp-capability", "--no-default-features", HEAVY),
    ("mcp-capability", "--features=cli,in-process", &["temporalio-common", "object_store"]),
    (
        "mcp-core",
        "--all-features",
        &["mcp-capability", "mcp-registry-client", "mcp-registry-server"],
    ),
    ("mcp-capability", "--all-features", &["mcp-registry-client", "mcp-registry-server"]),
    ("mcp-registry-client", "--all-features", &["mcp-capability", "mcp-registry-server"]),
    ("mcp-registry-server", "--all-features", &["mcp-capability", "mcp-registry-client"]),
    ("mcp-testkit", "--all-features", &["mcp-core", "rmcp"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// Also build the `temporal` feature, install the peers, check our scripts and run the tests
    /// that use them
    #[arg(long)]
    interop: bool,
    /// Also install the last commit in each way that a user can, and do the main job with it
    #[arg(long)]
    install: bool,
    /// Run only these steps
    #[arg(long, value_delimiter = ',')]
    only: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    Format,
    Layers,
    Clippy,
    Features,
    Docs,
    Tests,
    Codegen,
    Scripts,
    Interop,
    Install,
}

pub fn run(options: &Options) -> Result<()> {
    let steps = if options.only.is_empty() { Step::value_variants() } else { &options.only };
    let with_peers = options.interop || is_ci() || !options.only.is_empty();
    let with_temporal = options.interop || options.only.contains(&Step::Interop);
    let features = if with_temporal { Features::all()? } else { Features::usual()? };
    let workspace = features.flags();
    let mut report = Report::default();
    let postgres = if steps.contains(&Step::Tests) || steps.contains(&Step::Interop) {
        let postgres = Postgres::start()?;
        if postgres.is_none() {
            report.skip("the tests on PostgreSQL", "its programs are not installed");
        }
        postgres
    } else {
        None
    };
    let tests = |more: &str| {
        let mut command = cargo(&format!("test {workspace} --no-fail-fast {more}"));
        command.envs(postgres.as_ref().map(|it| ("MCP_REGISTRY_TEST_POSTGRES_URL", it.url())));
        command
    };
    let lacks = |tool: &str| cargo(&format!("{tool} --version")).text().is_err();

    for step in steps {
        let name = step.to_possible_value().context("every step has a name")?;
        let name = name.get_name();
        match step {
            Step::Format if lacks("fmt") => report.skip(name, "rustfmt is not installed"),
            Step::Clippy | Step::Features if lacks("clippy") => {
                report.skip(name, "clippy is not installed")
            }
            Step::Scripts | Step::Interop if !with_peers => report.skip(name, "pass --interop"),
            Step::Format => report.step(name, check_format),
            Step::Install if options.install || !options.only.is_empty() => {
                report.step(name, crate::install::run)
            }
            Step::Install => report.not_asked_for(name, "--install"),
            Step::Layers => report.step(name, check_layers),
            Step::Clippy => report.step(name, || {
                cargo(&format!("clippy {workspace} --all-targets --keep-going -- -D warnings"))
                    .run()
            }),
            Step::Features => report.step(name, || check_each_feature(&features)),
            Step::Docs => report.step(name, || {
                cargo(&format!(
                    "doc {} --no-deps --lib {DOCUMENTED_BINARIES}",
                    features.as_the_tests()
                ))
                .env("RUSTDOCFLAGS", "-D warnings")
                .run()
            }),
            Step::Tests => report.step(name, || tests("").run()),
            Step::Codegen => report.step(name, || {
                crate::codegen::run(&crate::codegen::Options { check: true }, &features)
            }),
            Step::Scripts => report.step(name, check_scripts),
            Step::Interop => report.step(name, || {
                Node::install()?;
                Python::install()?;
                install_temporal()?;
                tests("--tests -- --ignored interop::").env("MCP_INTEROP_DIR", peers_dir()).run()
            }),
        }
    }
    report.finish()
}

fn check_format() -> Result<()> {
    cargo("fmt --all --check").run()?;
    let mut apart = crate::bench::MANIFESTS.into_iter().chain(["fuzz/Cargo.toml"]);
    apart.try_for_each(|manifest| cargo(&format!("fmt --check --manifest-path {manifest}")).run())
}

fn check_layers() -> Result<()> {
    for (package, flags, forbidden) in LAYERS {
        let tree =
            cargo(&format!("tree --package {package} {flags} --edges normal,build --prefix none"))
                .text()?;
        let names = tree.lines().filter_map(|line| line.split(' ').next());
        let found: BTreeSet<_> = names.filter(|name| forbidden.contains(name)).collect();
        ensure!(found.is_empty(), "{package} {flags} must not depend on {found:?}");
    }
    crate::imports::check()
}

/// In a workspace build one crate's features hide what another forgot to ask for.
///
/// xtask is in each of these builds, so that they share their dependencies: see its manifest.
fn check_each_feature(features: &Features) -> Result<()> {
    const SHARED: &str = "--package xtask --no-default-features --features=xtask/shared-builds";
    let mut failed = Vec::new();
    for (name, features) in features.0.iter().filter(|(name, _)| name != "xtask") {
        for feature in std::iter::once("").chain(features.iter().map(String::as_str)) {
            let flags = format!("{SHARED} --package {name} --features={feature}");
            if cargo(&format!("clippy {flags} -- -D warnings")).run().is_err() {
                failed.push(format!("{name} [{feature}]"));
            }
        }
    }
    ensure!(failed.is_empty(), "clippy failed on {}", failed.join(", "));
    Ok(())
}

fn check_scripts() -> Result<()> {
    let (node, python) = (Node::install()?, Python::install()?);
    let javascript = sources(&["*.js", "*.cjs", "*.mjs"])?;
    node.tool("eslint")
        .args(["--config", "interop/eslint.config.js", "--max-warnings=0"])
        .args(javascript)
        .run()?;
    node.tool("tsc").args(["--project", "interop"]).run()?;

    let scripts = sources(&["*.py"])?;
    let check = |words: &[&str], config_flag| {
        let mut command = python.tool(words[0]);
        command.args(&words[1..]).args([config_flag, "interop/pyproject.toml", "--cache-dir"]);
        command.arg(target_dir().join(words[0])).args(&scripts).run()
    };
    check(&["ruff", "check"], "--config")?;
    check(&["ruff", "format", "--check"], "--config")?;
    check(&["mypy"], "--config-file")
}

/// The files that match, committed or not, unless git ignores them.
fn sources(patterns: &[&str]) -> Result<Vec<String>> {
    let mut git = git(["ls-files", "--cached", "--others", "--exclude-standard"]);
    let exists = |path: &&str| root().join(path).exists();
    Ok(git.args(patterns).text()?.lines().filter(exists).map(str::to_owned).collect())
}
