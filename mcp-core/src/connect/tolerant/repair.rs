//! Turns what hand-written encoders produce into JSON.

use std::fmt::Write;

/// Whether `text` may hold half of a surrogate pair, which passes as JSON but not as a string.
pub fn may_have_surrogates(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memmem::find_iter(bytes, b"\\u")
        .any(|at| matches!(bytes.get(at + 2), Some(b'd' | b'D')))
}

/// Mends raw control characters, unknown escapes and lone surrogates in strings, and `NaN`,
/// `Infinity` and trailing commas outside them. Line breaks between tokens become spaces, so that
/// the result can be relayed on one line. Valid JSON keeps its meaning.
pub fn repair(text: &str) -> String {
    let mut mended = String::with_capacity(text.len());
    let mut rest = text;
    let mut in_string = false;
    while let Some(c) = rest.chars().next() {
        let mut taken = c.len_utf8();
        match c {
            '"' => {
                in_string = !in_string;
                mended.push(c);
            }
            '\\' if in_string => {
                let (length, replacement) = escape(rest);
                taken = length;
                mended += replacement.unwrap_or(&rest[..length]);
            }
            '\0'..='\x1f' if in_string => {
                let _ = write!(mended, "\\u{:04x}", u32::from(c));
            }
            _ if in_string => mended.push(c),
            '\n' | '\r' => mended.push(' '),
            ',' if rest[1..].trim_start().starts_with(['}', ']']) => {}
            _ => match ["NaN", "Infinity", "-Infinity"].iter().find(|it| rest.starts_with(*it)) {
                Some(word) => {
                    taken = word.len();
                    mended += "null";
                }
                None => mended.push(c),
            },
        }
        rest = &rest[taken..];
    }
    mended
}

/// The length of the escape that `text` begins with, and what to write instead if it is invalid.
fn escape(text: &str) -> (usize, Option<&'static str>) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    match (text.as_bytes().get(1), unit(0)) {
        (Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'), _) => (2, None),
        (_, Some(0xd800..=0xdbff)) if matches!(unit(6), Some(0xdc00..=0xdfff)) => (12, None),
        (_, Some(0xd800..=0xdfff)) => (6, Some("\\ufffd")),
        (_, Some(_)) => (6, None),
        (Some(b'\''), _) => (2, Some("'")),
        _ => (1, Some("\\\\")),
    }
}
