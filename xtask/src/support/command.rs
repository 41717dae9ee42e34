//! Running programs to their end.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Features, root};

pub trait Run {
    /// Shows the command and its output, and fails if it does.
    fn run(&mut self) -> Result<()>;
    /// Returns its standard output, and fails with its standard error.
    fn text(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let line = describe(self);
        eprintln!("$ {line}");
        let status = self.status().with_context(|| format!("cannot start `{line}`"))?;
        ensure!(status.success(), "`{line}` failed ({status})");
        Ok(())
    }

    fn text(&mut self) -> Result<String> {
        let line = describe(self);
        let output = self.output().with_context(|| format!("cannot start `{line}`"))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{line}` failed ({})\n{errors}", output.status);
        Ok(String::from_utf8(output.stdout)?)
    }
}

pub(super) fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// Cargo at the root, with these words as its arguments.
pub fn cargo(words: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).args(words.split_whitespace());
    // `cargo run` set these for xtask. Build scripts that watch them would run again for nothing.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|it| it.starts_with("CARGO_PKG_") || it.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

/// Git at the root.
pub fn git<'a>(args: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new("git");
    command.current_dir(root()).args(args);
    command
}

/// Builds one of the workspace's binaries as the tests do, and returns its path.
pub fn build_binary(name: &str, features: &Features) -> Result<PathBuf> {
    build(&format!("{} --bin {name}", features.as_the_tests()), name)
}

/// Runs `cargo build` with these flags, and returns the path of the executable called `name`.
pub fn build(flags: &str, name: &str) -> Result<PathBuf> {
    let mut command = cargo(&format!("build --message-format=json-render-diagnostics {flags}"));
    let messages = command.stderr(Stdio::inherit()).text()?;
    let executable = |line: &str| {
        let message = serde_json::from_str::<Value>(line).ok()?;
        Some(message["executable"].as_str().filter(|_| message["target"]["name"] == name)?.into())
    };
    messages.lines().find_map(executable).with_context(|| format!("`{flags}` builds no `{name}`"))
}
