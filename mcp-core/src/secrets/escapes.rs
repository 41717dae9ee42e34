//! Undoes one layer of escapes, and leads from a place in the result back to the original.
//!
//! Unlike a parser, it takes any text: what is no valid escape stays as it is.

use std::borrow::Cow;

/// JSON's escapes of two characters, each with the byte that it stands for.
pub(super) const SHORT_ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (b'b', 0x08),
    (b'f', 0x0c),
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escaping {
    Json,
    Percent,
}

/// One escape in a text.
pub(super) struct Escape {
    /// How many bytes of the text it takes.
    length: usize,
    bytes: [u8; 4],
    byte_count: usize,
}

impl Escape {
    fn of_byte(length: usize, byte: u8) -> Self {
        Self { length, bytes: [byte, 0, 0, 0], byte_count: 1 }
    }

    /// What it stands for.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.byte_count]
    }
}

impl Escaping {
    pub const ALL: [Self; 2] = [Self::Json, Self::Percent];

    /// The escape at the very start of `text`.
    pub fn read(self, text: &[u8]) -> Option<Escape> {
        match (self, text) {
            (Self::Percent, [b'%', digits @ ..]) => {
                Some(Escape::of_byte(3, hex(digits.get(..2)?)?.try_into().ok()?))
            }
            (Self::Json, [b'\\', b'u', ..]) => {
                let unit = |at: usize| hex(text.get(at..at + 6)?.strip_prefix(b"\\u")?);
                let units = [unit(0)?].into_iter().chain(unit(6));
                let letter = char::decode_utf16(units).next()?;
                let letter = letter.unwrap_or(char::REPLACEMENT_CHARACTER);
                let mut bytes = [0; 4];
                let byte_count = letter.encode_utf8(&mut bytes).len();
                Some(Escape { length: 6 * letter.len_utf16(), bytes, byte_count })
            }
            (Self::Json, [b'\\', sign, ..]) => {
                let (_, byte) = SHORT_ESCAPES.iter().find(|(known, _)| known == sign)?;
                Some(Escape::of_byte(2, *byte))
            }
            _ => None,
        }
    }

    pub fn decode(self, text: &[u8]) -> Cow<'_, [u8]> {
        let (mut decoded, mut copied) = (Vec::new(), 0);
        for (start, escape) in self.escapes(text) {
            decoded.extend_from_slice(&text[copied..start]);
            decoded.extend_from_slice(escape.bytes());
            copied = start + escape.length;
        }
        if copied == 0 {
            return text.into();
        }
        decoded.extend_from_slice(&text[copied..]);
        decoded.into()
    }

    /// Turns rising offsets into the decoded text into offsets into `text`.
    pub fn locate<'a>(self, text: &[u8], offsets: impl Iterator<Item = &'a mut usize>) {
        let mut escapes = self.escapes(text).peekable();
        let mut saved = 0;
        for offset in offsets {
            while let Some((_, escape)) = escapes.next_if(|(start, _)| *start < *offset + saved) {
                saved += escape.length - escape.byte_count;
            }
            *offset += saved;
        }
    }

    fn escapes(self, text: &[u8]) -> impl Iterator<Item = (usize, Escape)> {
        let mut end = 0;
        let sign = if self == Self::Json { b'\\' } else { b'%' };
        memchr::memchr_iter(sign, text).filter_map(move |start| {
            let escape = self.read(&text[start..]).filter(|_| start >= end)?;
            end = start + escape.length;
            Some((start, escape))
        })
    }
}

fn hex(digits: &[u8]) -> Option<u16> {
    let digit = |byte: &u8| u16::try_from(char::from(*byte).to_digit(16)?).ok();
    digits.iter().try_fold(0, |number, byte| Some(number << 4 | digit(byte)?))
}
