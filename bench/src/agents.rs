//! The agent programs. Each takes its MCP server as an argument, and then one order a line:
//! `MILLISECONDS CONCURRENCY SCRIPT`. It makes runs for that long, each for a new user with a token
//! of its own, checks each answer, and prints the runs' latencies in microseconds.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    Bench,
    measure::Contender,
    process::{Process, isolated, sibling},
    upstream::Script,
};

pub const STREAMING: &str = "ours, streaming";
pub const PAUSING: &str = "ours, pausing";
pub const WHOLE_RESULTS: &str = "ours, whole results";
pub const RIG: &str = "rig";
pub const PYDANTIC_AI: &str = "pydantic-ai";

impl Bench {
    /// A server is a URL, or for our own agent a command and its arguments.
    pub fn agent(
        &self,
        name: &'static str,
        server: &[&str],
        script: Script,
        concurrency: usize,
    ) -> Result<Option<Contender<'_>>> {
        let program = match name {
            RIG => self.options.rig.clone(),
            PYDANTIC_AI => self.options.pydantic_ai.clone(),
            _ => Some(sibling("agent")?),
        };
        let Some(program) = program else { return Ok(None) };
        let mut command = isolated(program, &std::env::temp_dir());
        if name == PYDANTIC_AI {
            command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/pydantic_agent.py"));
        }
        command.env("OPENAI_BASE_URL", self.upstream.model()).env("OPENAI_API_KEY", "unused");
        command.envs(name.strip_prefix("ours, ").map(|variant| ("BENCH_VARIANT", variant)));
        let mut process = Process::start(command.args(server))?;
        let is_remote = server.len() == 1;
        Ok(Some(Contender::new(name, process.meter(), move |length| {
            let listings = self.upstream.listings()?;
            process.write_line(&format!("{} {concurrency} {script}", length.as_millis()))?;
            let latency = |word: &str| Ok(Duration::from_micros(word.parse()?));
            let latencies =
                process.read_line()?.split(' ').map(latency).collect::<Result<Vec<_>>>()?;
            let listings = self.upstream.listings()? - listings;
            ensure!(!is_remote || listings >= latencies.len() as u64, "not every run listed tools");
            Ok(latencies)
        })))
    }
}
