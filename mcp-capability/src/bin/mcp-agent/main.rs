//! Answers a prompt with a model that can use the tools of MCP servers.

mod arguments;
mod confirm;
mod report;
mod servers;
mod sign_in;

use std::{io, process::ExitCode};

use anyhow::{Context, Result};
use arguments::Arguments;
use clap::{CommandFactory, Parser};
use futures_util::FutureExt;
use mcp_capability::{Agent, Error, Message, RunError, durable::FileJournal};
use mcp_core::telemetry::{self, Level, Telemetry};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(shell) = arguments.completions {
        clap_complete::generate(shell, &mut Arguments::command(), "mcp-agent", &mut io::stdout());
        return ExitCode::SUCCESS;
    }
    // Warnings reach the user as events, so the log would only repeat them.
    let telemetry = telemetry::start("mcp-agent", Level::ERROR, None);
    run(arguments, &telemetry).await.unwrap_or_else(|error| {
        report::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

async fn run(arguments: Arguments, telemetry: &Telemetry) -> Result<ExitCode> {
    let servers = servers::capabilities(&arguments)?;
    let on_event = report::events(servers.len());
    let mut builder = Agent::builder(arguments.model.as_deref().unwrap_or_default())
        .name("mcp-agent")
        .instructions(arguments.instructions.as_deref().unwrap_or_default())
        .capabilities(servers);
    if arguments.tool_search {
        builder = builder.tool_search();
    }
    if let Some(requests) = arguments.max_requests {
        builder = builder.max_requests(requests);
    }
    if let Some(tokens) = arguments.max_output_tokens {
        builder = builder.max_output_tokens(tokens);
    }
    if telemetry.records_content() {
        builder = builder.record_content();
    }
    let agent = builder.build()?;
    let prompt = match arguments.prompt.unwrap_or_default() {
        dash if dash == "-" => io::read_to_string(io::stdin()).context("cannot read the prompt")?,
        prompt => prompt,
    };

    let signal = exit_signal().context("cannot listen for signals")?.shared();
    let mut run = agent.run(prompt, ()).on_event(on_event).cancel_on(signal.clone());
    if let Some(path) = arguments.journal {
        run = run.durable(FileJournal::open(path)?);
    }
    match run.await {
        Ok(answer) if answer.output.trim().is_empty() => report::warning("the answer is empty"),
        Ok(answer) => report::answer(&answer.output).context("cannot write the answer")?,
        Err(RunError { error: Error::Cancelled, .. }) => return Ok(ExitCode::from(signal.await)),
        Err(failure) => {
            let last_reply = failure.messages.iter().rev().find_map(|message| match message {
                Message::Assistant(reply) => Some(reply),
                _ => None,
            });
            if let (Error::CutOff { .. }, Some(reply)) = (&failure.error, last_reply) {
                report::answer(&reply.text)?;
            }
            return Err(report::in_flags(failure));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Listens from now on, before any child starts, and yields the exit code that shells expect.
#[cfg(unix)]
fn exit_signal() -> io::Result<impl Future<Output = u8>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = hangup.recv() => 129,
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    })
}

#[cfg(not(unix))]
fn exit_signal() -> io::Result<impl Future<Output = u8>> {
    Ok(tokio::signal::ctrl_c().map(|_| 130))
}
