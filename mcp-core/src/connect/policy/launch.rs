//! Starts a server's command.

use std::{collections::BTreeMap, env, ffi::OsString, process::Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap};

use super::Trust;
use crate::{
    StdioTransport,
    connect::{Error, ErrorKind, Stage},
};

/// What a child inherits: where things are, but nothing that grants access.
const INHERITED: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    // Certificate bundles, without which package runners fail behind a company's proxy.
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    // Windows.
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
];

/// How a connector launches commands.
#[derive(Default)]
pub struct LaunchPolicy {
    /// The variables of ours that a child gets, beside those that it always inherits.
    pub pass_env: Vec<String>,
}

impl LaunchPolicy {
    /// Starts the command with its three standard streams piped.
    pub fn launch(&self, stdio: &StdioTransport, trust: Trust) -> Result<ProcessGroup, Error> {
        if trust == Trust::Untrusted {
            let reason = "it launches a command, which needs an operator's trust";
            return Err(Error::new(ErrorKind::Untrusted, reason).at(Stage::Launch));
        }
        spawn(stdio, &self.pass_env).map_err(|cause| {
            let reason = format!("cannot start `{}`: {cause}", stdio.command);
            Error::new(ErrorKind::Unreachable, reason).at(Stage::Launch)
        })
    }
}

fn spawn(
    stdio: &StdioTransport,
    pass_env: &[String],
) -> Result<ProcessGroup, Box<dyn std::error::Error>> {
    let names = INHERITED.iter().copied().chain(pass_env.iter().map(String::as_str));
    let mut variables: BTreeMap<&str, OsString> =
        names.filter_map(|name| Some((name, env::var_os(name)?))).collect();
    variables.extend(stdio.env.iter().map(|(name, value)| (name.as_str(), value.expose().into())));

    let directory = std::path::absolute(stdio.cwd.as_deref().unwrap_or(".".as_ref()))?;
    if !directory.is_dir() {
        return Err(format!("its directory `{}` does not exist", directory.display()).into());
    }
    // Looked up here so that `npx` finds `npx.cmd` on Windows.
    let program =
        which::which_in(&stdio.command, variables.get("PATH"), &directory).map_err(|_| {
            if stdio.command.contains(' ') {
                "no such program; no shell reads the command, so give its arguments separately"
            } else {
                "no such program in PATH, or it is not executable"
            }
        })?;

    let mut command = CommandWrap::with_new(program, |command| {
        command.args(stdio.args.iter().map(|arg| arg.expose()));
        command.env_clear().envs(variables).current_dir(directory);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    });
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
    Ok(ProcessGroup { child: command.spawn()?, is_killed: false })
}

/// A child and its descendants. They are killed on drop, as when the runtime shuts down.
pub struct ProcessGroup {
    pub child: Box<dyn ChildWrapper>,
    is_killed: bool,
}

impl ProcessGroup {
    pub fn terminate(&self) {
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            let _ = self.child.signal(SIGTERM);
        }
    }

    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killed, true) {
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
