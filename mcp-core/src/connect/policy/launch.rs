//! Starts a server's command.

use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap};

use super::{Trust, invocation::Invocation};
use crate::{
    StdioTransport,
    connect::{Error, ErrorKind, Stage},
};

const SIGHUP: i32 = 1;
const SIGTERM: i32 = 15;

/// How a connector launches commands.
#[derive(Default)]
pub struct LaunchPolicy {
    /// The variables of ours that a child gets, beside those that it always inherits.
    pub pass_env: Vec<String>,
    #[cfg(feature = "confine")]
    pub confinement: Option<super::Confinement>,
}

impl LaunchPolicy {
    /// Starts the command with its three standard streams piped.
    pub fn launch(&self, stdio: &StdioTransport, trust: Trust) -> Result<ProcessGroup, Error> {
        if trust == Trust::Untrusted {
            let reason = "it launches a command, which needs an operator's trust";
            return Err(Error::new(ErrorKind::Untrusted, reason).at(Stage::Launch));
        }
        self.invocation(stdio).and_then(|it| Ok(it.spawn()?)).map_err(|cause| {
            let reason = format!("cannot start `{}`: {cause}", stdio.command);
            Error::new(ErrorKind::Unreachable, reason).at(Stage::Launch)
        })
    }

    fn invocation(&self, stdio: &StdioTransport) -> Result<Invocation, Box<dyn std::error::Error>> {
        let command = Invocation::of(stdio, &self.pass_env)?;
        #[cfg(feature = "confine")]
        if let Some(confinement) = &self.confinement {
            return confinement.wrap(stdio, command);
        }
        match stdio.sandbox {
            Some(_) => Err("it has a sandbox, which only a registry enforces".into()),
            None => Ok(command),
        }
    }
}

impl Invocation {
    fn spawn(self) -> std::io::Result<ProcessGroup> {
        let mut command = CommandWrap::with_new(self.program, |command| {
            #[cfg(unix)]
            if self.is_launcher {
                command.arg0("mcp-launcher");
            }
            command
                .args(self.arguments)
                .env_clear()
                .envs(self.variables)
                .current_dir(self.directory);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        });
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
        Ok(ProcessGroup {
            child: command.spawn()?,
            is_launcher: self.is_launcher,
            is_killed: false,
        })
    }
}

/// A child and its descendants. They are killed on drop, as when the runtime shuts down.
pub struct ProcessGroup {
    pub child: Box<dyn ChildWrapper>,
    is_launcher: bool,
    is_killed: bool,
}

impl ProcessGroup {
    pub fn terminate(&self) {
        self.signal(SIGTERM);
    }

    pub fn kill(&mut self) {
        match std::mem::replace(&mut self.is_killed, true) {
            true => {}
            // The launcher must live to kill the processes that have left the group.
            false if self.is_launcher => self.signal(SIGHUP),
            false => drop(self.child.start_kill()),
        }
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    fn signal(&self, number: i32) {
        #[cfg(unix)]
        let _ = self.child.signal(number);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
