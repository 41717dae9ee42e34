//! The programs under test, and what the kernel says they have used.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::{
        resource::{UsageWho, getrusage},
        signal::{Signal, kill},
        time::TimeValLike,
    },
    time::clock_getcpuclockid,
    unistd::Pid,
};

const TIMEOUT: Duration = Duration::from_secs(180);

/// A program that runs until it is dropped.
pub struct Process {
    name: String,
    child: Child,
    output: BufReader<ChildStdout>,
}

/// Whose CPU time and memory are counted.
#[derive(Clone, Copy)]
pub enum Meter {
    Process(Pid),
    /// The commands that a round runs to their end.
    Commands,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {name}"))?;
        let output = BufReader::new(child.stdout.take().context("its output is piped")?);
        Ok(Self { name, child, output })
    }

    pub fn meter(&self) -> Meter {
        Meter::Process(self.pid())
    }

    pub fn write_line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().context("its input is piped")?, "{line}")?)
    }

    pub fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "{} ended early", self.name);
        Ok(line.trim_end().into())
    }

    /// Asks again and again, at a pause that keeps the error in a start time near one percent.
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_ready() {
            if let Some(status) = self.child.try_wait()? {
                bail!("{} ended before it was ready ({status})", self.name);
            }
            ensure!(start.elapsed() < TIMEOUT, "{} was not ready in {TIMEOUT:?}", self.name);
            thread::sleep(start.elapsed() / 100);
        }
        Ok(())
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

impl Drop for Process {
    /// Lets it end its own children first.
    fn drop(&mut self) {
        let start = Instant::now();
        if let Ok(None) = self.child.try_wait() {
            let _ = kill(self.pid(), Signal::SIGTERM);
        }
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed().as_secs() < 3 {
            thread::sleep(Duration::from_millis(2));
        }
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Meter {
    /// User and system time so far, of all threads.
    pub fn cpu(self) -> Result<Duration> {
        Ok(match self {
            Self::Process(pid) => clock_getcpuclockid(pid)?.now()?.into(),
            Self::Commands => {
                let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
                let total = usage.user_time() + usage.system_time();
                Duration::from_micros(total.num_microseconds().try_into()?)
            }
        })
    }

    /// The most resident memory since the last time of asking.
    pub fn take_peak_mebibytes(self) -> Result<Option<f64>> {
        let Self::Process(pid) = self else { return Ok(None) };
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        fs::write(format!("/proc/{pid}/clear_refs"), "5")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kibibytes = peak.context("no VmHWM")?.trim_end_matches("kB").trim().parse::<f64>()?;
        Ok(Some(kibibytes / 1024.0))
    }
}

/// A command that none of the user's keys, proxies, logins or telemetry settings can reach.
pub fn isolated(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", home).env("SSL_CERT_FILE", root_certificate()).current_dir(home);
    command
}

/// The one root that the programs trust. It is beside the binaries, and new for each run.
pub fn root_certificate() -> PathBuf {
    sibling("bench-root.pem").expect("a running program has a path")
}

/// One of the binaries that are built beside this one.
pub fn sibling(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

/// Runs a command to its end, and checks that it succeeds and prints `expected`.
pub fn run_expecting(command: &mut Command, expected: &str) -> Result<String> {
    let output = command.stdin(Stdio::null()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(
        output.status.success() && printed.contains(expected),
        "{} did not print {expected:?}: {printed:.500}{:.2000}",
        command.get_program().display(),
        String::from_utf8_lossy(&output.stderr),
    );
    Ok(printed)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}
