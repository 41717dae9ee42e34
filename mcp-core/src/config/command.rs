//! Telling a whole command line from a program whose path has spaces.

use crate::secrets::masking::assignment;

/// Programs that run a server which their arguments name.
const RUNNERS: [&str; 12] =
    ["bash", "bun", "cmd", "deno", "docker", "java", "node", "npx", "python", "sh", "uv", "uvx"];

/// Whether what should name one program holds variables or arguments too. Those may be secrets, and
/// a program's name is shown unmasked.
pub fn is_command_line(program: &str) -> bool {
    let Some((first, rest)) = program.trim().split_once(char::is_whitespace) else { return false };
    let name = first.rsplit_once("/bin/").map_or(first, |(_, name)| name);
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    // A dash by itself is part of folders such as `OneDrive - Team`.
    let is_argument = |word: &str| {
        word != "-" && word.starts_with(['-', '/', '@', '"', '\'']) || word.contains(['=', ':'])
    };
    assignment(first).is_some()
        || RUNNERS.contains(&name)
        || rest.split_whitespace().any(is_argument)
}

/// Cursor takes `npx -y some-server` as a command. These are its words, if no other reading fits.
pub(super) fn split(line: &str) -> Option<Vec<&str>> {
    let (program, _) = line.split_once(' ')?;
    let is_plain = !program.contains(['/', '\\', '$', '=']) && !line.contains(['"', '\'']);
    is_plain.then(|| line.split_whitespace().collect())
}
