//! `cargo xtask codegen`

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::support::{Features, Run, build_binary, root};

const SERVER: &str = "mcp-registry-server";
const BINARIES: [&str; 3] = ["mcp-agent", "mcp-registry", SERVER];

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    pub check: bool,
}

pub fn run(options: &Options, features: &Features) -> Result<()> {
    let files = [
        ("docs/openapi.json", output(&build_binary(SERVER, features)?, &["openapi"])?),
        ("docs/cli.md", command_reference(features)?),
    ];
    for (name, text) in files {
        let path = root().join(name);
        // Git may have checked the file out with Windows line ends.
        if fs::read_to_string(&path).is_ok_and(|held| held.lines().eq(text.lines())) {
            continue;
        }
        ensure!(!options.check, "{name} is out of date; run `cargo xtask codegen`");
        fs::write(&path, text).with_context(|| format!("cannot write {name}"))?;
        eprintln!("wrote {name}");
    }
    Ok(())
}

fn command_reference(features: &Features) -> Result<String> {
    let mut page = String::from(
        "# Command-line reference\n\n\
         `cargo xtask codegen` writes this page from each command's `--help`.\n",
    );
    for name in BINARIES {
        describe(&build_binary(name, features)?, &[name], &mut page)?;
    }
    Ok(page)
}

/// Adds a section for the command that `words` name, and one for each command under it.
fn describe(binary: &Path, words: &[&str], page: &mut String) -> Result<()> {
    let help = output(binary, &[&words[1..], &["--help"]].concat())?;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let level = "#".repeat(words.len() + 1);
    *page += &format!("\n{level} {}\n\n```text\n{}\n```\n", words.join(" "), lines.join("\n"));

    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty());
    // A line that is indented further goes on with a description.
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !matches!(*name, "" | "help")) {
        describe(binary, &[words, &[name]].concat(), page)?;
    }
    Ok(())
}

/// Help shows the values of environment variables, so there are none.
fn output(binary: &Path, arguments: &[&str]) -> Result<String> {
    Command::new(binary).env_clear().args(arguments).text()
}
