//! The summary at the end of a command.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::is_ci;

/// Runs every step, even after one fails, so that one run shows all that is wrong.
#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
    failures: usize,
}

impl Report {
    pub fn step(&mut self, name: &str, run: impl FnOnce() -> Result<()>) {
        eprintln!("\n== {name}");
        let start = Instant::now();
        match run() {
            Ok(()) => self.lines.push(format!("ok       {name} ({} s)", start.elapsed().as_secs())),
            Err(error) => self.fail(format!("{name}: {error:#}")),
        }
    }

    /// In CI a skipped step is a failure.
    pub fn skip(&mut self, name: &str, reason: &str) {
        if is_ci() {
            self.fail(format!("{name}: {reason}, and CI skips nothing"));
        } else {
            self.lines.push(format!("skipped  {name}: {reason}"));
        }
    }

    /// A step that CI too runs only on request.
    pub fn not_asked_for(&mut self, name: &str, flag: &str) {
        self.lines.push(format!("skipped  {name}: pass {flag}"));
    }

    pub fn finish(self) -> Result<()> {
        eprintln!("\n{}", self.lines.join("\n"));
        ensure!(self.failures == 0, "{} of {} steps failed", self.failures, self.lines.len());
        Ok(())
    }

    fn fail(&mut self, what: String) {
        self.failures += 1;
        self.lines.push(format!("FAILED   {what}"));
    }
}
