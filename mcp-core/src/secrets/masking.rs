//! Hides the secrets in a URL or a command line that is shown to a person.

pub use super::shapes::is_path_or_package;
use super::{
    Secret,
    rules::{self, IfUnsure},
    scrubber::Edited,
};

/// Stands for a stored value.
pub const MASK: &str = "••••••••";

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

    /// `None` if `text` has a mask that is not one of ours.
    pub fn restore(&self, text: &str) -> Option<String> {
        self.replace(text, |_, secret| secret.to_owned())
    }

    /// Like [`Self::restore`], but puts in what `with` makes of each mask's number and secret.
    pub(crate) fn replace(
        &self,
        text: &str,
        mut with: impl FnMut(usize, &str) -> String,
    ) -> Option<String> {
        let (mut replaced, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("••") {
            let (number, after) = after.split_once("••")?;
            let number = number.parse::<usize>().ok()?;
            replaced.extend([before, &with(number, self.hidden.get(number.checked_sub(1)?)?)]);
            rest = after;
        }
        Some(replaced + rest)
    }

    /// `url` with a mask for each secret in it.
    pub fn url(&mut self, url: &str) -> String {
        self.hide(url, rules::in_url(url, IfUnsure::Hide))
    }

    /// The arguments of `command`, with a mask for each secret in them.
    pub fn arguments(&mut self, command: &str, arguments: &[Secret]) -> Vec<String> {
        let secrets = arguments.iter().zip(rules::in_arguments(command, arguments, IfUnsure::Hide));
        secrets.map(|(argument, secrets)| self.hide(argument.expose(), secrets)).collect()
    }

    /// `secrets` are slices of `text`.
    fn hide<'a>(&mut self, text: &'a str, mut secrets: Vec<&'a str>) -> String {
        // Bullets of its own would be taken for a mask when the text comes back.
        if has_mask(text) {
            secrets = vec![text];
        }
        secrets.sort_by_key(|secret| (secret.as_ptr(), std::cmp::Reverse(secret.len())));
        let (mut edited, mut hidden_up_to) = (Edited::new(text), 0);
        for secret in secrets {
            let start = secret.as_ptr().addr() - text.as_ptr().addr();
            let range = start.max(hidden_up_to)..start + secret.len();
            if !range.is_empty() {
                hidden_up_to = range.end;
                self.hidden.push(text[range.clone()].into());
                let numbered = format!("••{}••", self.hidden.len());
                edited.replace(range, if self.is_numbered { &numbered } else { MASK });
            }
        }
        edited.finish().into_owned()
    }
}

/// Whether a part of `text` is masked.
pub fn has_mask(text: &str) -> bool {
    text.contains("••")
}

/// The name and value of a word such as `API_KEY=abc`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.split_once('=').filter(|(name, _)| !name.is_empty() && is_name(name))
}
