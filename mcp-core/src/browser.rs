//! Opens a page for the person at this machine.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

use crate::HttpUrl;

/// The commands to try until one succeeds: those in `BROWSER`, or else the system's own.
pub fn commands(page: &HttpUrl) -> Vec<Command> {
    let url = page.expose_url().as_str();
    let mut commands = match env::var_os("BROWSER").filter(|it| !it.is_empty()) {
        Some(list) => env::split_paths(&list).filter_map(|entry| command(&entry, url)).collect(),
        None => open::commands(url),
    };
    for command in &mut commands {
        // A browser that outlives us must not hold our output open.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    }
    commands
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
