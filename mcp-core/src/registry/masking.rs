//! Hides the parts of a URL or an argument that could be a key.
//!
//! Nothing marks them, so a part is shown only if it is known to be harmless.

use crate::Secret;

/// Stands for a stored value.
pub const MASK: &str = "••••••••";
/// Anything shorter is a word such as `mcp`, `v1` or `run`.
const MIN_KEY_CHARS: usize = 6;
const ROUTE_WORDS: [&str; 5] = ["stream", "streamable", "messages", "server", "servers"];
const SECRET_WORDS: [&str; 9] =
    ["key", "token", "secret", "pass", "pwd", "auth", "credential", "header", "bearer"];

/// Masks text, and puts the hidden parts back into an edited copy of it.
#[derive(Default)]
pub struct Masker {
    hidden: Vec<String>,
    is_numbered: bool,
}

impl Masker {
    /// Numbers each mask, as in `••1••`, so that it can be moved or left in place in a form.
    pub fn for_editing() -> Self {
        Self { is_numbered: true, ..Self::default() }
    }

    fn hide(&mut self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        self.hidden.push(text.into());
        if self.is_numbered { format!("••{}••", self.hidden.len()) } else { MASK.into() }
    }

    /// `None` if `text` has a mask that is not one of ours.
    pub fn restore(&self, text: &str) -> Option<String> {
        let (mut restored, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("••") {
            let (number, after) = after.split_once("••")?;
            restored
                .extend([before, self.hidden.get(number.parse::<usize>().ok()?.checked_sub(1)?)?]);
            rest = after;
        }
        Some(restored + rest)
    }

    /// Leaves the scheme, the host, short path segments and the names in the query.
    pub fn url(&mut self, url: &str) -> String {
        let Some((scheme, rest)) = url.split_once("://") else { return self.hide(url) };
        let mut masked = format!("{scheme}://");
        // The password in a database's URL often holds a slash that no one has escaped.
        let is_web = scheme.to_ascii_lowercase().starts_with("http");
        let user_end = rest.find(['/', '?', '#', '\\']).filter(|_| is_web).unwrap_or(rest.len());
        let (user, rest) = rest.split_at(rest[..user_end].rfind('@').unwrap_or(0));
        masked += &self.hide(user);
        let (host, rest) =
            rest.split_at(rest.find(['/', '?', '#', '\\', ';']).unwrap_or(rest.len()));
        masked += &match host.rsplit_once(':') {
            Some((name, port)) if port.parse::<u16>().is_err() && !port.ends_with(']') => {
                format!("{name}:{}", self.hide(port))
            }
            _ => host.into(),
        };
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let segments = path.split('/').map(|segment| {
            let is_harmless = is_short(segment) || ROUTE_WORDS.contains(&segment);
            if is_harmless { segment.into() } else { self.hide(segment) }
        });
        masked += &segments.collect::<Vec<_>>().join("/");
        if let Some(query) = query.strip_prefix('?') {
            let pairs = query.split('&').map(|pair| match pair.split_once('=') {
                Some((name, value)) if is_wordy(name) && !value.trim_matches('=').is_empty() => {
                    format!("{name}={}", self.hide(value))
                }
                _ => self.hide(pair),
            });
            masked += &format!("?{}", pairs.collect::<Vec<_>>().join("&"));
        }
        masked
    }

    /// Leaves flags, short words, paths and packages, unless a flag calls its value a secret.
    pub fn arguments(&mut self, arguments: &[Secret]) -> Vec<String> {
        let mut previous = "";
        let mask = |argument| {
            let flag = std::mem::replace(&mut previous, argument);
            if flag.starts_with('-')
                && !flag.contains('=')
                && names_a_secret(flag)
                && !is_flag(argument)
            {
                return self.hide(argument);
            }
            match argument.split_once('=') {
                Some((name, value)) if is_flag(name) && !names_a_secret(name) => {
                    format!("{name}={}", self.value(value))
                }
                Some((name, value)) if is_flag(name) || is_variable(argument) => {
                    format!("{name}={}", self.hide(value))
                }
                _ if is_flag(argument) => argument.into(),
                _ => self.value(argument),
            }
        };
        arguments.iter().map(Secret::expose).map(mask).collect()
    }

    fn value(&mut self, value: &str) -> String {
        match value.split_once("://") {
            Some((scheme, _)) if is_wordy(scheme) && !value.contains(char::is_whitespace) => {
                self.url(value)
            }
            _ if is_short(value) || is_path_or_package(value) => value.into(),
            _ => self.hide(value),
        }
    }
}

/// Whether a part of `text` is masked.
pub fn has_mask(text: &str) -> bool {
    text.contains("••")
}

/// Whether an argument is a file, an image or a package, and reads as one throughout.
pub fn is_path_or_package(value: &str) -> bool {
    let has_shape = value.starts_with(['/', '.', '~', '@'])
        || value.get(1..3) == Some(":\\")
        || [".js", ".mjs", ".ts", ".py", ".jar"].iter().any(|ending| value.ends_with(ending))
        || pieces(value).any(|piece| matches!(piece, "mcp" | "server"));
    has_shape && is_wordy(value) && !names_a_secret(value)
}

/// The name and value of a word such as `API_KEY=abc`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.split_once('=').filter(|(name, _)| !name.is_empty() && is_name(name))
}

fn is_short(text: &str) -> bool {
    text.len() < MIN_KEY_CHARS && !has_mask(text)
}

/// `-pHunter` is a flag with its value attached.
fn is_flag(text: &str) -> bool {
    (text.starts_with("--") && is_wordy(text)) || (text.starts_with('-') && text.len() <= 3)
}

fn is_variable(text: &str) -> bool {
    assignment(text)
        .is_some_and(|(name, value)| is_wordy(name) && !value.trim_matches('=').is_empty())
}

fn names_a_secret(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    matches!(text, "-p" | "-k" | "-H") || SECRET_WORDS.iter().any(|word| lower.contains(word))
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(['/', '\\', '.', '-', '_', '@', ':', '~', ' '])
}

/// Made of words and small numbers, where a key mixes digits or capitals into long runs.
fn is_wordy(text: &str) -> bool {
    pieces(text).all(|piece| {
        let word = piece.strip_suffix(|c: char| c.is_ascii_digit()).unwrap_or(piece);
        let capitals = word.chars().filter(|c| c.is_uppercase()).count();
        let is_word = word.chars().all(char::is_alphabetic)
            && word.len() <= 20
            && (capitals <= 2 || capitals == word.len());
        is_word || (piece.len() <= 4 && piece.chars().all(char::is_alphanumeric))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Masker, Secret};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_key_is_hidden_wherever_it_stands_and_comes_back(
            before in "(|https://h|pg://u:p|--|-x|--flag|/tmp|@a|NAME|[a-z]{1,8})[/=:?#& ]",
            key in "[a-z]{2}[0-9][A-Z][a-zA-Z0-9]{12,30}",
            after in "(|@host/db|/mcp|=|==|&a=b|\\.js)",
        ) {
            // These would put the key in the host or port of a URL with no password.
            prop_assume!(!before.starts_with("pg") || after.starts_with('@'));
            prop_assume!(!["https://h=", "https://h&"].contains(&&*before));
            let argument = format!("{before}{key}{after}");
            let mut masker = Masker::for_editing();
            let masked = masker.arguments(&[Secret::from(&argument)]).concat();
            prop_assert!(!masked.contains(&key), "{masked}");
            prop_assert_eq!(masker.restore(&masked), Some(argument));
        }
    }
}
