//! Takes the person at this machine to a page.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::Path,
    process::{Command, Stdio},
};

use super::SignInPrompt;
use crate::text::printable_line;

pub async fn open(prompt: SignInPrompt) -> Result<(), String> {
    let (server, url) = (printable_line(&prompt.server), prompt.url.expose_url().as_str());
    let _ = writeln!(io::stderr(), "Sign in to `{server}` at:\n  {url}");
    let chosen = env::var_os("BROWSER").filter(|it| !it.is_empty());
    let commands = match &chosen {
        Some(list) => env::split_paths(list).filter_map(|entry| command(&entry, url)).collect(),
        None => open::commands(url),
    };
    for mut command in commands {
        // A browser that outlives us must not hold our output open.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if tokio::process::Command::from(command).status().await.is_ok_and(|it| it.success()) {
            return Ok(());
        }
    }
    if io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "No browser opened. Visit that address yourself.");
        return Ok(());
    }
    Err("no browser opened, and there is no terminal for anyone to read the address on; sign in from a terminal, or set BROWSER".into())
}

/// One entry of `BROWSER`: a program's path, or words in which `%s` stands for the URL.
fn command(entry: &Path, url: &str) -> Option<Command> {
    let text = entry.to_str()?;
    let words = if entry.is_file() { vec![text] } else { text.split_whitespace().collect() };
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|word| word.replace("%s", url)));
    command.args((!arguments.iter().any(|word| word.contains("%s"))).then_some(url));
    Some(command)
}
