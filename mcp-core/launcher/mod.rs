//! The launcher: a small program that stands between the registry and each of its commands.
//!
//! It runs twice for each command. The first process stays outside the sandbox, as the
//! supervisor. The second shuts itself in and starts the command.

mod landlock;
mod namespaces;
mod plan;
mod private_home;
mod seccomp;
mod supervisor;

use std::{env, error::Error, fmt::Display, os::unix::process::CommandExt, process::ExitCode};

use caps::{CapSet, Capability, CapsHashSet};
use nix::{
    sys::{
        prctl,
        signal::{SigSet, Signal},
    },
    unistd::{geteuid, setsid},
};
use plan::{Means, Plan};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// As a shell reports a command that it found and could not run.
const CANNOT_RUN: u8 = 126;
/// What root keeps: enough to work with files and users, and nothing that reaches the kernel,
/// another process's memory, a raw disk or the packets of others.
const KEPT_BY_ROOT: [Capability; 9] = [
    Capability::CAP_CHOWN,
    Capability::CAP_DAC_OVERRIDE,
    Capability::CAP_FOWNER,
    Capability::CAP_FSETID,
    Capability::CAP_KILL,
    Capability::CAP_NET_BIND_SERVICE,
    Capability::CAP_SETGID,
    Capability::CAP_SETUID,
    Capability::CAP_SYS_CHROOT,
];

pub fn run(role: &str) -> ExitCode {
    // Otherwise `top` would show the number of a file descriptor.
    let _ = prctl::set_name(c"mcp-launcher");
    let outcome = match role {
        "landlock-version" => {
            println!("{}", landlock::version());
            Ok(0)
        }
        "supervise" => Plan::from_arguments().and_then(|plan| supervisor::run(&plan)),
        "confine" => Plan::from_arguments().and_then(|plan| confine(&plan)),
        _ => Err(format!("unknown role `{role}`").into()),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("{error}");
        CANNOT_RUN
    }))
}

fn confine(plan: &Plan) -> Result<u8> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    // With no terminal of its own, the command cannot type into the operator's.
    setsid()?;
    match plan.means {
        Means::None => {}
        Means::Namespaces => {
            namespaces::enter(plan)?;
            drop_privileges()?;
            if plan.is_narrowed() {
                landlock::close_abstract_sockets()?;
            }
        }
        Means::Landlock => {
            drop_privileges()?;
            landlock::restrict(plan)?;
            seccomp::restrict(plan)?;
        }
    }
    private_home::furnish(plan);
    env::set_current_dir(&plan.directory).during(format!("enter {}", plan.directory.display()))?;
    let Some(mut command) = plan.command() else { return Ok(0) };
    let starting = format!("start {}", command.get_program().display());
    if plan.means != Means::Namespaces {
        return Err(command.exec()).during(starting);
    }
    // This process is the namespace's init. It stays, to reap orphans and pass signals on.
    prctl::set_dumpable(false)?;
    supervisor::watch(&command.process_group(0).spawn().during(starting)?, None)
}

fn drop_privileges() -> Result<()> {
    prctl::set_no_new_privs()?;
    let mut kept = CapsHashSet::new();
    if geteuid().is_root() {
        kept = caps::read(None, CapSet::Permitted)?;
        kept.retain(|capability| KEPT_BY_ROOT.contains(capability));
    }
    // This empties the ambient set too.
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &kept)?;
    Ok(caps::set(None, CapSet::Permitted, &kept)?)
}

trait During<T> {
    /// Names the step that failed.
    fn during(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> Result<T> {
        self.map_err(|error| format!("cannot {step}: {error}").into())
    }
}
