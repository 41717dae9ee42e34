//! The registry launches commands from its own directory, and perhaps on another machine, so a
//! relative path would not mean there what it meant to whoever wrote it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_core::StdioTransport;
use mcp_registry_client::{McpServerUpdate, Patch, Secret};

use crate::output;

/// By the rules of any system, since the registry may run on another.
fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '\\']) && path.as_bytes().get(1) != Some(&b':')
}

/// A bare name is looked up in the registry's `PATH`.
fn is_relative_program(command: &str) -> bool {
    is_relative(command) && command.contains(['/', '\\'])
}

/// Whether an argument is spelled as a relative path, or names something in `directory`.
fn is_relative_argument(argument: &Secret, directory: Option<&Path>) -> bool {
    let argument = argument.expose();
    let path = argument.split_once('=').map_or(argument, |(_, value)| value);
    let is_dotted = matches!(path.split(['/', '\\']).next(), Some("." | ".."));
    let exists = directory.is_some_and(|directory| directory.join(path).exists());
    is_dotted || exists && !path.is_empty() && is_relative(path)
}

fn absolute(path: &str) -> Result<String> {
    let path = std::path::absolute(path)?.into_os_string();
    path.into_string().ok().context("the current directory's name is not UTF-8")
}

/// Makes typed paths mean what they mean in this shell, or refuses if the registry is elsewhere.
pub fn anchor_typed(
    update: &mut McpServerUpdate,
    stored_cwd: Option<&str>,
    is_local: bool,
) -> Result<()> {
    let resolve = |path: &str| {
        ensure!(
            is_local,
            "{path:?} is relative, and the registry is on another machine; give the full path there"
        );
        ensure!(
            Path::new(path).exists(),
            "{path:?} is not in the current directory; give its full path"
        );
        absolute(path)
    };
    if let Some(cwd) = update.cwd.value().filter(|cwd| is_relative(cwd)) {
        update.cwd = Patch::Value(resolve(cwd)?);
    }
    if let Patch::Value(sandbox) = &mut update.sandbox {
        for path in sandbox.read.iter_mut().chain(&mut sandbox.write).filter(|it| is_relative(it)) {
            *path = resolve(path)?;
        }
    }
    let has_cwd = update.cwd.clone().apply(stored_cwd.map(str::to_owned)).is_some();
    if let Some(command) = update.command.value().filter(|command| is_relative_program(command))
        && (!has_cwd || is_local && Path::new(command).exists())
    {
        update.command = Patch::Value(resolve(command)?);
    }
    let mut arguments = update.args.value().into_iter().flatten();
    if !has_cwd && arguments.any(|argument| is_relative_argument(argument, Some(Path::new(".")))) {
        if is_local {
            let here = absolute(".")?;
            output::note(format!(
                "An argument is a relative path, so the server will run in {here}."
            ));
            update.cwd = Patch::Value(here);
        } else {
            output::note(
                "An argument looks like a relative path; --cwd sets where the server runs.",
            );
        }
    }
    Ok(())
}

/// Has an imported server run in `workspace`, as its client would. Without one, returns a note if
/// that matters.
pub fn anchor_imported(
    stdio: &mut StdioTransport,
    workspace: Option<&Path>,
) -> Option<&'static str> {
    let depends_on_directory = match &stdio.cwd {
        Some(cwd) => is_relative(&cwd.to_string_lossy()),
        None => {
            let directory = workspace.or(Some(Path::new(".")));
            is_relative_program(&stdio.command)
                || stdio.args.iter().any(|argument| is_relative_argument(argument, directory))
        }
    };
    match workspace {
        _ if !depends_on_directory => None,
        None => Some("has a relative path; --workspace DIR says where it starts"),
        Some(workspace) => {
            let cwd = workspace.join(stdio.cwd.take().unwrap_or_default());
            stdio.cwd = Some(cwd.components().collect());
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_elsewhere_takes_only_paths_that_are_plain_there() {
        let program = |command| McpServerUpdate::new().stdio(command);
        for mut update in [program("./serve"), program("python").cwd("src")] {
            let error = anchor_typed(&mut update, None, false).unwrap_err();
            assert!(error.to_string().contains("on another machine"), "{error}");
        }
        for typed in
            [program("./serve").cwd("/srv"), program(r"C:\tools\serve.exe"), program("npx")]
        {
            let mut update = typed.clone();
            anchor_typed(&mut update, None, false).unwrap();
            assert_eq!(update, typed);
        }
    }
}
