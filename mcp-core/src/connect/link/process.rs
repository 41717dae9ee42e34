//! Starts a server's command, and sees to it that nothing of it outlives the link.

use std::{collections::BTreeMap, env, ffi::OsString, process::Stdio, sync::Arc, time::Duration};

use futures_util::FutureExt;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::{io::AsyncReadExt, time::timeout};

use super::{
    Inbox,
    pipe::{self, GRACE, Pipe},
};
use crate::{
    StdioTransport,
    connect::{Error, ErrorKind, Stage, Trust},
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
/// How long the exit status and the last output may lag behind each other.
const SETTLE: Duration = Duration::from_millis(200);

pub fn launch(stdio: &StdioTransport, inbox: &Arc<Inbox>) -> Result<Pipe, Error> {
    let settings = &inbox.context.settings;
    if settings.trust == Trust::Untrusted {
        let reason = "it launches a command, which needs an operator's trust";
        return Err(Error::new(ErrorKind::Untrusted, reason).at(Stage::Launch));
    }
    let mut group = spawn(stdio, &settings.connector.0.pass_env).map_err(|cause| {
        let reason = format!("cannot start `{}`: {cause}", stdio.command);
        Error::new(ErrorKind::Unreachable, reason).at(Stage::Launch)
    })?;
    let stdin = group.child.stdin().take().expect("stdin is piped");
    inbox.context.spawn(supervise(group, inbox.clone()));
    Ok(Pipe::writing_to(stdin, inbox))
}

fn spawn(stdio: &StdioTransport, pass_env: &[String]) -> Result<Group, Box<dyn std::error::Error>> {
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
    Ok(Group { child: command.spawn()?, is_killed: false })
}

/// A child and its descendants. They are killed on drop, as when the runtime shuts down.
struct Group {
    child: Box<dyn ChildWrapper>,
    is_killed: bool,
}

impl Group {
    fn terminate(&self) {
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            let _ = self.child.signal(SIGTERM);
        }
    }

    fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killed, true) {
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

async fn supervise(mut group: Group, inbox: Arc<Inbox>) {
    let stdout = group.child.stdout().take().expect("stdout is piped");
    let mut stderr = group.child.stderr().take().expect("stderr is piped");
    let messages = pipe::read(stdout, &inbox).shared();
    let complaints = async {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            inbox.keep_stderr(&buffer[..length]);
        }
    };
    // Both pipes close only when the launcher and the real server behind it have gone.
    let silence = futures_util::future::join(messages.clone(), complaints).shared();

    tokio::select! {
        () = inbox.ended.cancelled() => {}
        () = messages => {}
        _ = silence.clone() => {}
        _ = group.child.wait() => {}
    }
    if !inbox.ended.is_cancelled() {
        inbox.retire();
        let (_, exit) =
            tokio::join!(timeout(SETTLE, silence.clone()), timeout(SETTLE, group.child.wait()));
        inbox.end(Error::lost(match exit {
            Ok(Ok(status)) => format!("the server exited ({status})"),
            _ => "the server closed its output".to_owned(),
        }));
    }

    // Ending the link has closed stdin, which is the polite request to stop.
    let gone = async |group: &mut Group| {
        timeout(GRACE, async { tokio::join!(silence.clone(), group.child.wait()) }).await.is_ok()
    };
    if !gone(&mut group).await {
        group.terminate();
        gone(&mut group).await;
    }
    group.kill();
    gone(&mut group).await;
}
