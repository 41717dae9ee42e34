//! Everything that forgives a server whose meaning is clear although it bends the protocol.
//!
//! These are pure functions of bytes and text. The rest of `connect` sees only clean [`Frame`]s.

mod events;
mod frame;
mod large;
mod lines;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod repair;
pub mod shapes;

use std::{borrow::Cow, time::Duration};

use encoding_rs::Encoding;
pub use events::EventText;
pub use frame::{Frame, decode, ends_whole, id_of_broken_reply, number_of};
pub use lines::{LineDecoder, Output};

/// After this much silence, a whole message that lacks only its terminator is taken as it is.
pub const FLUSH_DELAY: Duration = Duration::from_millis(50);

/// A message, line or event is longer than the limit.
#[derive(Debug, PartialEq, Eq)]
pub struct TooLong;

/// Servers declare Latin-1 and send UTF-8 as often as they mean it, so valid UTF-8 wins.
/// Bytes that fit neither are replaced.
pub fn text<'a>(bytes: &'a [u8], declared: &'static Encoding) -> Cow<'a, str> {
    match std::str::from_utf8(bytes) {
        Ok(text) => text.trim_start_matches('\u{feff}').into(),
        Err(_) => declared.decode(bytes).0,
    }
}
