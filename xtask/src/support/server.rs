//! A program that serves until it is dropped.

use std::{
    io::{BufRead, BufReader},
    net::{Ipv4Addr, TcpListener},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use super::command::describe;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Server {
    name: String,
    child: Child,
    lines: Receiver<String>,
}

impl Server {
    pub fn start(command: &mut Command) -> Result<Self> {
        let name = describe(command);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start `{name}`"))?;
        let output = BufReader::new(child.stdout.take().context("standard output is piped")?);
        // Always read, so that a talkative server never blocks on its output.
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { name, child, lines })
    }

    /// The next line of its standard output.
    pub fn next_line(&mut self) -> Result<String> {
        self.lines.recv_timeout(TIMEOUT).with_context(|| format!("`{}` printed no line", self.name))
    }

    /// Waits until it is ready, and fails if it exits first.
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_ready() {
            if let Some(status) = self.child.try_wait()? {
                bail!("`{}` ended before it was ready ({status})", self.name);
            }
            ensure!(start.elapsed() < TIMEOUT, "`{}` was not ready in {TIMEOUT:?}", self.name);
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}
