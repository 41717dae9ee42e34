//! `cargo xtask release`

pub mod archive;
mod version;

use anyhow::{Result, ensure};
use semver::Version;

use crate::support::{Run, cargo, git, root};

#[derive(clap::Args)]
pub struct Options {
    /// The version to release, such as 0.2.0
    version: Version,
    /// Only build the archive, from the last commit, and change nothing else
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Options { version, dry_run }: &Options) -> Result<()> {
    let current = version::current();
    ensure!(*version >= current, "{version} is older than the current version, {current}");
    if *dry_run {
        println!("{}", archive::build(version)?.display());
        eprintln!("Dry run: no test was run, and nothing was committed or tagged.");
        return Ok(());
    }

    let tag = format!("v{version}");
    let changes = git(["status", "--porcelain"]).text()?;
    ensure!(changes.is_empty(), "commit or remove these changes first:\n{changes}");
    ensure!(git(["tag", "--list", &tag]).text()?.is_empty(), "the tag {tag} exists already");
    cargo("xtask codegen --check").run()?;

    let prepare = || {
        version::date_changelog(root(), version)?;
        version::set(root(), version)?;
        cargo("xtask codegen").run()?;
        cargo("xtask test").run()?;
        git(["commit", "--all", "--message", &format!("Release {version}")]).run()
    };
    // The tree was clean, so this undoes only our own edits.
    prepare().inspect_err(|_| drop(git(["checkout", "--", "."]).run()))?;
    let archive =
        archive::build(version).inspect_err(|_| drop(git(["reset", "--keep", "HEAD~"]).run()))?;
    git(["tag", "--annotate", &tag, "--message", &format!("Release {version}")]).run()?;

    println!("{}", archive.display());
    eprintln!("Tagged {tag}. Nothing was published: `git push --follow-tags` does that.");
    Ok(())
}
