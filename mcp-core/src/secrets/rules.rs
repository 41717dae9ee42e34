//! Picks the secrets out of a setting. Each is a slice of that setting, and one may hold another.

use std::path::Path;

use super::{
    Secret,
    names::{Meaning, is_among},
    shapes::{is_one_long_word, is_path, is_readable, looks_like_a_key},
};

const AUTH_SCHEMES: &str = "apikey basic bearer bot key token";
/// What a setting with a credential's name holds when it is a switch or is not in use.
const SWITCHES: &str = "auto basic bearer disabled enabled false no none null oauth oauth2 off on \
    optional required true yes";
/// The first argument of these that is no flag is a package, a module or a script.
const RUNNERS: &str = "bun bunx deno node npm npx pipx pnpm pnpx python python3 uv uvx yarn";
/// As in `uv tool run`, these come before it.
const SUBCOMMANDS: &str = "dlx exec run tool";
/// Quotes inside quotes deeper than this are taken for one word, which bounds the recursion.
const MAX_DEPTH: usize = 8;

/// What to do with one long word that nothing names. `correcthorse` may be a password or a setting.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum IfUnsure {
    /// For a server's messages, which a wrong guess would garble.
    #[default]
    Show,
    /// For a screen, where a wrong guess costs nothing.
    Hide,
}

/// The secrets in the value of a variable, a header or a query parameter.
pub(super) fn in_setting<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut finder = Finder::default();
    finder.value(Meaning::of(name), value);
    finder.secrets
}

/// The secrets in a URL of any scheme, which need not be valid.
pub(super) fn in_url(url: &str, if_unsure: IfUnsure) -> Vec<&str> {
    let mut finder = Finder { if_unsure, ..Finder::default() };
    finder.url(url);
    finder.secrets
}

/// The secrets in `user:password`, as HTTP's `Basic` scheme sends it.
pub(super) fn in_user_info(user_info: &str) -> Vec<&str> {
    let mut finder = Finder::default();
    finder.user_info("http", user_info);
    finder.secrets
}

/// The secrets in each of a command's arguments.
pub(super) fn in_arguments<'a>(
    command: &str,
    arguments: &'a [Secret],
    if_unsure: IfUnsure,
) -> Vec<Vec<&'a str>> {
    let program = Path::new(command).file_stem().and_then(|stem| stem.to_str());
    let mut awaits_package = program.is_some_and(|program| is_among(RUNNERS, program));
    let mut flag = "";
    let secrets_of = |argument: &'a str| {
        let mut finder = Finder { if_unsure, ..Finder::default() };
        let meaning = match std::mem::take(&mut flag) {
            _ if is_flag(argument) => {
                flag = argument;
                return Vec::new();
            }
            "" | "-p" if awaits_package && !argument.starts_with('-') => Meaning::Identifier,
            flag => meaning_after(flag, argument),
        };
        awaits_package &= argument.starts_with('-') || is_among(SUBCOMMANDS, argument);
        finder.value(meaning, argument);
        finder.secrets
    };
    arguments.iter().map(Secret::expose).map(secrets_of).collect()
}

#[derive(Default)]
struct Finder<'a> {
    secrets: Vec<&'a str>,
    if_unsure: IfUnsure,
    depth: usize,
}

impl<'a> Finder<'a> {
    fn push(&mut self, secret: &'a str) {
        if !secret.is_empty() {
            self.secrets.push(secret);
        }
    }

    fn may_be_key(&self, text: &str) -> bool {
        looks_like_a_key(text) || (self.if_unsure == IfUnsure::Hide && is_one_long_word(text))
    }

    fn value(&mut self, meaning: Meaning, value: &'a str) {
        let value = value.trim();
        if self.depth == MAX_DEPTH {
            return self.push(value);
        }
        self.depth += 1;
        if meaning == Meaning::Credential && !is_path(value) && !is_among(SWITCHES, value) {
            let with_scheme = value.split_once(' ').filter(|(it, _)| is_among(AUTH_SCHEMES, it));
            self.push(with_scheme.map_or(value, |(_, token)| token.trim_start()));
        }
        // A server may repeat one part alone: a cookie, or a line of a private key.
        if value.contains(char::is_whitespace) || value.starts_with(['{', '[', '"', '\'']) {
            self.phrase(meaning, value);
        } else {
            self.word(meaning, value);
        }
        self.depth -= 1;
    }

    /// A shell script, a header line, JSON, or a connection string with spaces.
    fn phrase(&mut self, whole: Meaning, text: &'a str) {
        let unnamed = if whole == Meaning::Identifier { whole } else { Meaning::Unknown };
        let (mut name, mut rest) = ("", text);
        while let Some((word, after)) = next_word(rest) {
            rest = after;
            let is_key = after.trim_start().starts_with([':', '=']);
            if is_flag(word) || ((is_key || word.ends_with([':', '='])) && is_name(word)) {
                name = word;
            } else if named(word).is_some_and(|(_, value)| is_among(AUTH_SCHEMES, value))
                && after.starts_with(' ')
                || word == "Bearer"
            {
                name = "authorization";
            } else if !is_among(AUTH_SCHEMES, word) {
                match std::mem::take(&mut name) {
                    "" => self.value(unnamed, word),
                    name => self.value(meaning_after(name, word), word),
                }
                // As in `host=db;password="two words"`.
                if word.ends_with('=') && after.starts_with(['"', '\'']) {
                    name = word;
                }
            }
        }
    }

    fn word(&mut self, meaning: Meaning, word: &'a str) {
        if word.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['=', ';', ','])) {
            return self.url(word);
        }
        // The driver for MySQL in Go takes a URL with no scheme.
        if let Some((user, _)) = word.rsplit_once("@tcp(") {
            return self.user_info("", user);
        }
        let parts = word.split([';', '&', ',']);
        match named(word) {
            // A password may hold the signs that separate the pairs of a list.
            Some((name, value)) if !parts.clone().skip(1).any(|part| part.contains('=')) => {
                self.pair(meaning, name, value);
            }
            Some((name, value)) if value.contains("://") && !value.contains(';') => {
                self.pair(meaning, name, value);
            }
            _ => parts.for_each(|part| match named(part) {
                Some((name, value)) => self.pair(meaning, name, value),
                None if meaning != Meaning::Identifier && self.may_be_key(part) => self.push(part),
                None => {}
            }),
        }
    }

    fn pair(&mut self, whole: Meaning, name: &str, value: &'a str) {
        match Meaning::of(name) {
            Meaning::Unknown if whole == Meaning::Identifier => self.value(whole, value),
            meaning => self.value(meaning, value),
        }
    }

    fn url(&mut self, url: &'a str) {
        let Some((scheme, rest)) = url.split_once("://") else {
            return self.value(Meaning::Unknown, url);
        };
        // The password in a database's URL often holds a slash that no one has escaped.
        let is_web = scheme.to_ascii_lowercase().contains("http");
        let user_end = rest.find(['/', '?', '#', '\\']).filter(|_| is_web).unwrap_or(rest.len());
        let (user, rest) = rest.split_at(rest[..user_end].rfind('@').unwrap_or(0));
        self.user_info(scheme, user);

        let (host, rest) =
            rest.split_at(rest.find(['/', '?', '#', '\\', ';']).unwrap_or(rest.len()));
        let port = host.rsplit_once(':').map(|(_, port)| port);
        // What stands in the place of a port is a password whose `@` is missing or comes late.
        self.push(port.filter(|it| it.parse::<u16>().is_err() && !it.ends_with(']')).unwrap_or(""));

        let (path, parameters) = rest.split_at(rest.find(['?', '#', ';']).unwrap_or(rest.len()));
        let is_file = is_among("file sqlite unix", scheme);
        let segments = path.split(['/', '\\']).filter(|_| !is_file);
        for part in segments.chain(parameters.split(['?', '#', ';', '&'])) {
            self.value(Meaning::Unknown, part);
        }
    }

    fn user_info(&mut self, scheme: &str, user_info: &'a str) {
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        // Alone, the password of `postgres:postgres` is a word that honest results are full of.
        self.push(if password == user || password == scheme { user_info } else { password });
        // With no password, a web server takes the user for the key.
        if self.may_be_key(user) || (password.is_empty() && scheme.starts_with("http")) {
            self.push(user);
        }
    }
}

/// `-p` gives a port as often as a password.
fn meaning_after(name: &str, value: &str) -> Meaning {
    let is_port = name == "-p" && value.split([':', '.']).all(|it| it.parse::<u16>().is_ok());
    if is_port { Meaning::Unknown } else { Meaning::of(name) }
}

/// A flag with no value attached, unlike `--port=80` or `-pHunter2`.
fn is_flag(word: &str) -> bool {
    let is_long = word.starts_with("--") && is_name(word) && !word.contains(['=', ':']);
    is_long || (word.starts_with('-') && word.len() <= 3)
}

fn is_name(word: &str) -> bool {
    let name = word.trim_end_matches([':', '=']);
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && (is_readable(name)
            || (name.contains(['_', '-']) && Meaning::of(name) != Meaning::Unknown))
}

/// Splits `name=value` or `name:value`. The padding of base64 is no such sign.
fn named(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once(['=', ':'])?;
    let is_drive = name.len() == 1 && value.starts_with('\\');
    (is_name(name) && !is_drive && !value.trim_matches('=').is_empty()).then_some((name, value))
}

/// The next word or quoted text, and what follows it.
fn next_word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(|it: char| it.is_whitespace() || "{}[],;:=".contains(it));
    let first = text.chars().next()?;
    if !matches!(first, '"' | '\'') {
        let end = text.find(|it: char| it.is_whitespace() || matches!(it, '"' | '\''));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        return Some((word.trim_end_matches([',', ';']), rest));
    }
    let mut is_escaped = false;
    let closes = |letter| {
        let closes = letter == first && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        closes
    };
    Some(text[1..].split_once(closes).unwrap_or((&text[1..], "")))
}
