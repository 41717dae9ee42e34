//! Showing other people's text.

use std::{borrow::Cow, error::Error};

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup},
};

/// `text` for a terminal: control codes and direction overrides are written as escapes.
/// Line feeds and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_unsafe(c) && !matches!(c, '\n' | '\t'))
}

/// Like [`printable`], but line feeds and tabs are escaped too, for a table cell or a log line.
pub fn printable_line(text: &str) -> Cow<'_, str> {
    escape(text, is_unsafe)
}

/// `text` for a person who must see all that a model would read: every character that shows as
/// nothing or as a blank is written as an escape. Spaces, line feeds and tabs stay.
pub fn revealed(text: &str) -> Cow<'_, str> {
    escape(text, |c| !matches!(c, ' '..='~' | '\n' | '\t') && is_invisible(c))
}

/// An error and its causes on one line.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_invisible(c: char) -> bool {
    const BRAILLE_BLANK: char = '\u{2800}';
    let blank = GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    blank.contains(CodePointMapData::<GeneralCategory>::new().get(c))
        // Variation selectors and fillers count as marks and letters.
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        || c == BRAILLE_BLANK
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if needs_escape(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}
