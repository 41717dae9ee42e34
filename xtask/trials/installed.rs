//! An installed registry, started as a new user starts it, in a home of its own.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

pub struct Registry {
    pub url: String,
    pub key: String,
    home: TempDir,
    process: Child,
}

impl Registry {
    pub fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut server = command("mcp-registry-server", home.path());
        let mut process =
            server.args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut welcome =
            BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let url = welcome.next().unwrap().rsplit(' ').next().unwrap().to_owned();
        let key = welcome.find(|line| line.starts_with(' ')).unwrap().trim().to_owned();
        Self { url, key, home, process }
    }

    /// One of the installed binaries, for the same user.
    pub fn command(&self, binary: &str) -> Command {
        command(binary, self.home.path())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn command(binary: &str, home: &Path) -> Command {
    let mut command = Command::new(Path::new(&env::var_os("MCP_BINARIES").unwrap()).join(binary));
    command.env_clear().env("HOME", home).current_dir(home);
    command
}

/// The standard output of a command that must succeed.
pub fn succeed(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}
