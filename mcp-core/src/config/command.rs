//! Telling a whole command line from a program whose path has spaces.

use crate::secrets::masking::assignment;

/// Programs that run a server which their arguments name.
const RUNNERS: [&str; 12] =
    ["bash", "bun", "cmd", "deno", "docker", "java", "node", "npx", "python", "sh", "uv", "uvx"];
const PROGRAM_ENDINGS: [&str; 3] = [".exe", ".cmd", ".bat"];
const SUBCOMMANDS: [&str; 4] = ["stdio", "serve", "run", "start"];
const SHELL_OPERATORS: [&str; 5] = ["&&", ";", "|", " >", "2>"];
const MIN_KEY_BYTES: usize = 20;

/// Whether what should name one program holds variables or arguments too. Those may be secrets, and
/// a program's name is shown unmasked.
pub fn is_command_line(program: &str) -> bool {
    let Some((first, rest)) = program.trim().split_once(char::is_whitespace) else { return false };
    assignment(first).is_some()
        || is_whole_program(first)
        || rest.split_whitespace().any(is_argument)
        || needs_shell(program)
}

fn is_whole_program(word: &str) -> bool {
    RUNNERS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
        || word.rsplit_once('/').is_some_and(|(folder, _)| folder.ends_with("/bin"))
        || PROGRAM_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_argument(word: &str) -> bool {
    // Folders such as `OneDrive - Team` have dashes too.
    word.starts_with('-') && word != "-" && !word.contains(['/', '\\'])
        || word.starts_with(['/', '@', '"', '\''])
        || word.contains(['=', ':'])
        || SUBCOMMANDS.contains(&word)
        || word.len() >= MIN_KEY_BYTES && !word.contains(['/', '\\', '.'])
}

fn needs_shell(line: &str) -> bool {
    SHELL_OPERATORS.iter().any(|operator| line.contains(operator))
}

/// Cursor takes `npx -y some-server` as a command. These are its words, if no other reading fits.
pub(super) fn split(line: &str) -> Option<Vec<&str>> {
    let (program, _) = line.split_once(' ')?;
    let is_plain = !program.contains(['/', '\\', '$', '=']) && !line.contains(['"', '\'']);
    (is_plain && !needs_shell(line)).then(|| line.split_whitespace().collect())
}
