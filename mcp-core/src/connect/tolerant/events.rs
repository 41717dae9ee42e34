//! Prepares an event stream for the SSE parser, which has no size limit and stops at a bad byte.

use encoding_rs::Encoding;

use super::{TooLong, lines::Splitter};

/// Room for `data: ` and an event's other fields beside a message of the full size.
const FIELD_ALLOWANCE: usize = 256;

/// Passes on whole lines of valid UTF-8, however the bytes were cut into chunks.
pub struct EventText {
    splitter: Splitter,
    charset: &'static Encoding,
    limit: usize,
    event_bytes: usize,
    after_cr: bool,
}

impl EventText {
    pub fn new(charset: &'static Encoding, limit: usize) -> Self {
        let limit = limit.saturating_add(FIELD_ALLOWANCE);
        Self { splitter: Splitter::new(limit), charset, limit, event_bytes: 0, after_cr: false }
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Result<String, TooLong> {
        let mut lines = String::new();
        self.splitter.feed(chunk, |line| {
            let is_blank = line == b"\r" || line == b"\n" && !self.after_cr;
            self.after_cr = line.ends_with(b"\r");
            self.event_bytes = if is_blank { 0 } else { self.event_bytes + line.len() };
            lines += &super::text(line, self.charset);
            if self.event_bytes > self.limit { Err(TooLong) } else { Ok(()) }
        })?;
        Ok(lines)
    }

    /// Ends an event that the server did not: many close the stream right after the `data` line.
    pub fn finish(&mut self) -> Result<String, TooLong> {
        self.feed(b"\n\n")
    }
}
