//! Waits beside a command, and ends all that it started once it or the registry has ended.
//!
//! The registry sends `SIGTERM` to ask the command to stop, and `SIGHUP` to have everything killed.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use nix::{
    errno::Errno,
    sys::{
        prctl,
        signal::{SigSet, Signal, kill, killpg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, dup2_stdin, dup2_stdout, getpid, getppid, mkdtemp},
};

use super::{
    During, Result, namespaces,
    plan::{Means, Plan, TEMP_VARIABLE},
};

pub fn run(plan: &Plan) -> Result<u8> {
    awaited_signals().thread_block()?;
    // A grandchild that detaches itself then becomes our child, where we can find it.
    prctl::set_child_subreaper(true)?;
    if plan.means == Means::Namespaces {
        namespaces::prepare()?;
    }
    // It also comes when the one thread that started us ends, so it only wakes us to look.
    prctl::set_pdeathsig(Signal::SIGCHLD)?;

    let temp = plan.temp_parent.as_ref().map(|parent| mkdtemp(&parent.join("mcp-XXXXXX")));
    let temp = temp.transpose().during("make a temporary folder")?;
    let mut inner = Command::new("/proc/self/exe");
    inner.arg0(env::args_os().next().unwrap_or_default());
    inner.arg("confine").args(env::args_os().skip(2));
    inner.envs(temp.iter().map(|temp| (TEMP_VARIABLE, temp)));
    let status = inner.spawn().during("start").and_then(|child| watch(&child, plan.registry));

    kill_descendants();
    if let Some(temp) = temp {
        let _ = fs::remove_dir_all(temp);
    }
    status
}

/// Returns the child's exit status as a shell would, or that of `SIGKILL` if it is to be killed.
pub fn watch(child: &Child, registry: Option<Pid>) -> Result<u8> {
    let child = Pid::from_raw(child.id().cast_signed());
    let killed_by = |signal| 128 + signal as u8;
    awaited_signals().thread_block()?;
    // The registry learns from these pipes that the command has closed them.
    let null = fs::File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;

    let (mut status, mut is_stopping) = (None, false);
    while registry.is_none_or(|registry| getppid() == registry) {
        match (waitpid(None, Some(WaitPidFlag::WNOHANG)), status) {
            (Ok(WaitStatus::Exited(pid, code)), _) if pid == child => status = Some(code as u8),
            (Ok(WaitStatus::Signaled(pid, signal, _)), _) if pid == child => {
                status = Some(killed_by(signal));
            }
            // After `SIGTERM`, `npx` may be gone while the server behind it is still tidying up.
            (Ok(WaitStatus::StillAlive), Some(status)) if !is_stopping => return Ok(status),
            (Ok(WaitStatus::StillAlive), _) => match awaited_signals().wait()? {
                Signal::SIGHUP => break,
                Signal::SIGTERM => {
                    is_stopping = true;
                    let _ = killpg(child, Signal::SIGTERM);
                }
                _ => {}
            },
            (Ok(_), _) => {}
            (Err(_), Some(status)) => return Ok(status),
            (Err(error), None) => return Err(error).during("wait for the command"),
        }
    }
    Ok(killed_by(Signal::SIGKILL))
}

fn awaited_signals() -> SigSet {
    Signal::SIGCHLD | Signal::SIGHUP | Signal::SIGTERM
}

/// Kills our own children alone, whose ids cannot have been reused. Each that dies leaves us its own.
fn kill_descendants() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        let killed = children().filter(|child| kill(*child, Signal::SIGKILL).is_ok());
        for child in killed.collect::<Vec<_>>() {
            let _ = waitpid(child, None);
        }
        // Keeps a child that we may not kill from turning this into a busy loop.
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let us = getpid().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(process.path().join("stat")).ok()?;
        // The state and the parent follow the program's name, which can hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        (parent == us).then(|| Pid::from_raw(pid))
    })
}
