//! Takes the person at this machine to a page.

use std::io::{self, IsTerminal, Write};

use super::SignInPrompt;
use crate::text::printable_line;

pub async fn open(prompt: SignInPrompt) -> Result<(), String> {
    let (server, url) = (printable_line(&prompt.server), prompt.url.expose_url().as_str());
    let _ = writeln!(io::stderr(), "Sign in to `{server}` at:\n  {url}");
    for command in crate::browser::commands(&prompt.url) {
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
