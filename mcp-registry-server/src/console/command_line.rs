//! A command line as people paste it. Unlike a shell's rules, these keep the backslashes of a
//! Windows path, and refuse what only a shell could carry out.

use mcp_core::{config::is_command_line, secrets::masking::assignment};

use super::pasted;

const NO_SHELL: &str = "no shell reads this line; write the value out, or put it in single quotes \
    to pass it as it is";
/// Commands of a shell's own, which are no programs.
const BUILTINS: [&str; 10] =
    ["export", "set", "unset", "cd", "pushd", "source", ".", "alias", "exec", "eval"];

/// A command line in its parts.
pub(super) struct CommandLine {
    /// The `NAME=value` words before the program.
    pub variables: Vec<(String, String)>,
    pub program: String,
    pub args: Vec<String>,
}

/// The parts of a line, or what is wrong with it as the rest of a sentence.
pub(super) fn parse(line: &str) -> Result<CommandLine, String> {
    if pasted::is_config(line) {
        return Err("is a config file, not a command line; use Add server to read it".into());
    }
    let mut words = split(&pasted::to_line(line))?;
    if matches!(&words[..], [env, next, ..] if env.rsplit('/').next() == Some("env") && assignment(next).is_some())
    {
        words.remove(0);
    }
    let variables = words.iter().map_while(|word| assignment(word));
    let variables = Vec::from_iter(variables.map(|(name, value)| (name.into(), value.into())));
    let (program, args) = words[variables.len()..].split_first().ok_or("is required")?;
    if BUILTINS.contains(&&**program) {
        return Err(format!(
            "begins with `{program}`, which only a shell can run; variables and the working \
             directory have fields of their own"
        ));
    }
    if program.contains("://") || ["curl", "GET", "POST"].contains(&&**program) {
        return Err(
            "is a request to a URL; choose URL as the transport, and give the address and \
            the headers in their own fields"
                .into(),
        );
    }
    if program.ends_with(':') {
        return Err("begins with a label; give only the server's own command or URL".into());
    }
    if is_command_line(program) {
        return Err("has quotes around more than the program's path; remove them".into());
    }
    let has = |word: &str| args.iter().any(|arg| arg == word);
    if matches!(args, [first, second, ..] if first == "mcp" && second.starts_with("add"))
        || has("--add-mcp")
        || has("install") && has("--client")
    {
        return Err("adds a server to another client; give the server's own command or URL".into());
    }
    Ok(CommandLine { variables, program: program.clone(), args: args.to_vec() })
}

fn split(line: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    // Manuals print a prompt before the command.
    let mut chars = line.trim().trim_start_matches("$ ").trim_start_matches("% ").chars();
    while let Some(c) = chars.next() {
        let next = chars.clone().next();
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => word.get_or_insert_default().push(c),
            (None, '\\') if next == Some('\n') => drop(chars.next()),
            (_, '\\') if next.is_some_and(|next| is_escapable(next, quote)) => {
                word.get_or_insert_default().extend(chars.next());
            }
            (_, '$') if next.is_some_and(|next| next.is_alphabetic() || "_{(".contains(next)) => {
                return Err(format!("names a `$` variable, but {NO_SHELL}"));
            }
            (_, '%') if begins_with_windows_variable(chars.as_str()) => {
                return Err(format!("names a `%` variable, but {NO_SHELL}"));
            }
            (_, '`') => return Err(format!("has a backtick, but {NO_SHELL}")),
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, '“' | '”' | '‘') => {
                return Err("has curly quotes; type straight ones instead".into());
            }
            (None, _) if is_shell_syntax(c, word.as_deref(), next) => {
                return Err(refusal_of(c));
            }
            (None, '\n') => {
                return Err("has several lines; give one command, or end a line with `\\` to \
                    go on in the next"
                    .into());
            }
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    if let Some(quote) = quote {
        return Err(format!("has a {quote} that is never closed"));
    }
    words.extend(word);
    Ok(words)
}

/// Whether a shell would act on `c`, which is outside quotes and follows the start of a `word`.
fn is_shell_syntax(c: char, word: Option<&str>, next: Option<char>) -> bool {
    match c {
        '|' | ';' | '<' | '>' => true,
        // People leave a URL's query unquoted.
        '&' => {
            !(word.is_some_and(|word| word.contains('?'))
                && next.is_some_and(char::is_alphanumeric))
        }
        '#' | '(' => word.is_none(),
        '~' => word.is_none_or(|word| assignment(word).is_some_and(|(_, value)| value.is_empty())),
        // JSON would lose its quotes.
        '{' => word.is_none() || next == Some('"'),
        _ => false,
    }
}

/// Whether the text after a `%` goes on as `%APPDATA%` does, and not as a URL's `%E2%80`.
fn begins_with_windows_variable(text: &str) -> bool {
    let after = text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
    let name = &text[..text.len() - after.len()];
    after.starts_with('%') && name.len() > 2 && !name.bytes().take(2).all(|c| c.is_ascii_hexdigit())
}

fn refusal_of(shell_syntax: char) -> String {
    match shell_syntax {
        '~' => format!("has `~`, but {NO_SHELL}"),
        c => format!(
            "has `{c}`, but no shell reads this line; give only the server's own command, and put \
             an argument that holds `{c}` in single quotes"
        ),
    }
}

fn is_escapable(c: char, quote: Option<char>) -> bool {
    matches!(c, '"' | '$') || (quote.is_none() && matches!(c, ' ' | '\''))
}

/// The line that [`split`] turns into these words.
pub(super) fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "@+=:,./_-•".contains(c);
    let quoted = |word: &str| {
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.to_owned();
        }
        format!("'{}'", word.replace('\'', r"'\''"))
    };
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_joined_line_splits_into_the_same_words(
            words in prop::collection::vec("[a-c \\n\\t'\"\\\\$|&#“é=~;`?({%P]{0,6}", 0..5),
        ) {
            prop_assert_eq!(super::split(&super::join(&words)), Ok(words));
        }
    }
}
