//! The `mcp-registry-server` command.

mod args;
mod gateway_args;
mod login;
mod memory;
mod sign_in_args;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;
use clap::CommandFactory;
use mcp_core::{
    registry::Means,
    telemetry::{self, Level, Telemetry},
};
use mcp_registry_server::{Listening, Registry, maintenance};

use crate::args::{Args, Command};

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::read();
    let telemetry = telemetry::start("mcp-registry-server", Level::INFO, args.log_format);
    match run(&args, &telemetry).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: &Args, telemetry: &Telemetry) -> anyhow::Result<()> {
    let report = match &args.command {
        None => return serve(args, telemetry).await,
        Some(Command::Backup { file }) => {
            maintenance::back_up(&args.config()?, file).await?;
            format!(
                "Wrote {}\nIt is of no use without the encryption key, so keep a copy of that too, \
                 in another place.\n",
                file.display()
            )
        }
        Some(Command::ReplaceOperatorKey) => replace_operator_key(args).await?,
        Some(Command::RotateEncryptionKey) => {
            let new = args::encryption_key("MCP_REGISTRY_NEW_ENCRYPTION_KEY")?;
            match maintenance::rotate_encryption_key(&args.config()?, new).await? {
                Some(old) => format!(
                    "Rotated. Restart the server if it is running.\n\
                     Earlier backups need the old key, which is now in {}\n",
                    old.display()
                ),
                None => "Rotated. Restart every replica with the new key in \
                    MCP_REGISTRY_ENCRYPTION_KEY.\nEarlier backups still need the old one.\n"
                    .into(),
            }
        }
        Some(Command::Openapi) => mcp_registry_server::openapi() + "\n",
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(
                *shell,
                &mut Args::command(),
                "mcp-registry-server",
                &mut script,
            );
            String::from_utf8(script)?
        }
    };
    Ok(io::stdout().write_all(report.as_bytes())?)
}

async fn replace_operator_key(args: &Args) -> anyhow::Result<String> {
    let registry = maintenance::open_existing(args.config()?).await?;
    let known_url = login::saved_for(&registry).await.map(|login| login.url);
    let key = registry.replace_operator_key().await;
    registry.shut_down().await;
    let url = known_url.unwrap_or_else(|| format!("http://{}", args.listen));
    let mut report = login::save_and_show(key?, url);
    report += "The key that the server made before is revoked. \
        `mcp-registry keys` shows any that operators have issued.\n";
    if registry.config().operator_key.is_some() {
        report += "The key in MCP_REGISTRY_OPERATOR_KEY works until you change that variable.\n";
    }
    Ok(report)
}

async fn serve(args: &Args, telemetry: &Telemetry) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let mut config = args.config()?;
    config.gateway.records_content = telemetry.records_content();
    login::make_folder();
    tokio::spawn(memory::release_periodically());
    let registry = Registry::open(config).await?;
    log_confinement(&registry);
    let listening = Listening::start(registry.clone(), &args.listen).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen HOST:PORT", args.listen)
    })?;
    let url = listening.url();

    // Only now, so that a key is never made by a start that then fails.
    let key_report = match registry.first_operator_key().await? {
        Some(key) => login::save_and_show(key, url.clone()) + "\n",
        None => login::update_url(&registry, url.clone()).await,
    };
    let welcome = format!(
        "MCP registry is ready at {url}\n\n{key_report}\
         Open that address for the console, or register a server from the command line:\n\n    \
         mcp-registry add NAME URL\n    \
         mcp-registry add NAME -- COMMAND ARGS...\n    \
         mcp-registry connect NAME\n"
    );
    // A reader that has gone away is no reason to stop serving.
    let _ = io::stdout().write_all(welcome.as_bytes());

    stop.await;
    tracing::info!("stopping; interrupt again to stop at once");
    tokio::select! {
        () = listening.stop() => {}
        () = stop_signal()? => {}
    }
    Ok(())
}

fn log_confinement(registry: &Registry) {
    let (means, why) =
        (registry.confinement().means(), registry.confinement().refusals().join("; "));
    match (means, registry.config().allow_unconfined_commands) {
        (Means::None, true) => {
            tracing::warn!(why, "commands are not confined, and every key may use them")
        }
        (Means::None, false) => {
            tracing::warn!(why, "commands are not confined, so only operator keys may use them")
        }
        (Means::Landlock, _) => tracing::info!(why, "commands are confined by Landlock"),
        _ => tracing::info!("commands are confined by {means}"),
    }
}

/// Listens from the moment it is called, not from the first poll.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
