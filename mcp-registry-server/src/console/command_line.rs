//! A command line as people paste it. Unlike a shell's rules, these keep the backslashes of a
//! Windows path, and refuse what only a shell could carry out.

const NO_SHELL: &str = "no shell reads this line; write the value out, or put it in single quotes \
    to pass it as it is";

/// The words of a line, or what is wrong with it as the rest of a sentence.
pub(super) fn split(line: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    // Manuals print a prompt before the command.
    let mut chars = line.trim().trim_start_matches("$ ").chars().peekable();
    while let Some(c) = chars.next() {
        let next = chars.peek().copied();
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
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, '“' | '”' | '‘') => {
                return Err("has curly quotes; type straight ones instead".into());
            }
            (None, '|' | '&' | ';' | '<' | '>' | '`') if word.is_none() => {
                return Err(format!("has `{c}`, but {NO_SHELL}"));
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

fn is_escapable(c: char, quote: Option<char>) -> bool {
    matches!(c, '"' | '$') || (quote.is_none() && matches!(c, ' ' | '\''))
}

/// The line that [`split`] turns into these words.
pub(super) fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "@%+=:,./_-~•".contains(c);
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
            words in prop::collection::vec("[a-c \\n\\t'\"\\\\$|&#“é=]{0,6}", 0..5),
        ) {
            prop_assert_eq!(super::split(&super::join(&words)), Ok(words));
        }
    }
}
