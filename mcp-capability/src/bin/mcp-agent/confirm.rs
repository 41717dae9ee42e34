//! Asks the person at the terminal before a call that may change something.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    sync::Arc,
};

use mcp_capability::{Decision, Mcp};
use mcp_core::text::{printable_line, revealed};
use tokio::sync::{Mutex, oneshot};

struct Terminal {
    input: BufReader<Box<dyn Read + Send>>,
    output: Box<dyn Write + Send>,
}

impl Terminal {
    /// `None` in a script. A pipe into the command, or out of its errors, still leaves a person to ask.
    fn open() -> Option<Self> {
        let device = || File::options().read(true).write(true).open("/dev/tty").ok().map(Box::new);
        let (input, output): (Box<dyn Read + Send>, Box<dyn Write + Send>) =
            match (io::stdin().is_terminal(), io::stderr().is_terminal()) {
                (true, true) => (Box::new(io::stdin()), Box::new(io::stderr())),
                (true, false) => (Box::new(io::stdin()), device()?),
                (false, true) => (device()?, Box::new(io::stderr())),
                (false, false) => return None,
            };
        Some(Self { input: BufReader::new(input), output })
    }

    fn confirm(&mut self, question: &str) -> io::Result<bool> {
        write!(self.output, "{question} [y/N] ")?;
        self.output.flush()?;
        let mut answer = String::new();
        self.input.read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

/// Makes each server ask before a call that is not marked read-only, if there is a terminal.
pub fn on_terminal(servers: Vec<Mcp>) -> Vec<Mcp> {
    let Some(terminal) = Terminal::open() else { return servers };
    let terminal = Arc::new(Mutex::new(terminal));
    let asking = |server: Mcp| {
        let (terminal, id) = (terminal.clone(), server.resolved_id().unwrap_or_default());
        server.on_tool_call_async(async move |_, call| {
            if call.is_read_only() {
                return Ok(Decision::Approve);
            }
            // The arguments are shown whole, since they are what the person agrees to.
            let question = format!("Call {} on {id} with {}?", call.name, call.arguments);
            let question = printable_line(&revealed(&question)).to_string();
            let (mut terminal, (sender, answer)) =
                (terminal.lock_owned().await, oneshot::channel());
            // The runtime would wait for a blocking task at exit, and so outlast Ctrl-C.
            std::thread::spawn(move || sender.send(terminal.confirm(&question)));
            Ok(match answer.await?? {
                true => Decision::Approve,
                false => Decision::Refuse("The user said no.".into()),
            })
        })
    };
    servers.into_iter().map(asking).collect()
}
