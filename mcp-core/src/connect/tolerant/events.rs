//! Prepares an event stream for the SSE parser, which has no size limit and stops at a bad byte.

use encoding_rs::Encoding;

use super::{TooLong, ends_whole, lines::Splitter};

/// Room for `data: ` and an event's other fields beside a message of the full size.
const FIELD_ALLOWANCE: usize = 256;

/// Passes on whole events of valid UTF-8, however the bytes were cut into chunks.
pub struct EventText {
    splitter: Splitter,
    charset: &'static Encoding,
    limit: usize,
    /// The lines of the event that has not ended yet.
    held: String,
    event_bytes: usize,
    after_cr: bool,
}

impl EventText {
    pub fn new(charset: &'static Encoding, limit: usize) -> Self {
        let limit = limit.saturating_add(FIELD_ALLOWANCE);
        let splitter = Splitter::new(limit);
        Self { splitter, charset, limit, held: String::new(), event_bytes: 0, after_cr: false }
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Result<String, TooLong> {
        let mut ended = 0;
        self.splitter.feed(chunk, |line| {
            let is_blank =
                line == b"\r" || line == b"\n" && (!self.after_cr || self.event_bytes == 0);
            self.after_cr = line.ends_with(b"\r");
            self.event_bytes = if is_blank { 0 } else { self.event_bytes + line.len() };
            self.held += &super::text(line, self.charset);
            if is_blank {
                ended = self.held.len();
            }
            if self.event_bytes > self.limit { Err(TooLong) } else { Ok(()) }
        })?;
        if ended == 0 {
            return Ok(String::new());
        }
        let open = self.held.split_off(ended);
        Ok(std::mem::replace(&mut self.held, open))
    }

    /// How much of an unfinished event it holds.
    pub fn buffered_bytes(&self) -> usize {
        self.held.len() + self.splitter.partial.len()
    }

    /// Whether the bytes so far may end in a message whose event lacks only its blank line.
    pub fn may_hold_message(&self) -> bool {
        match self.splitter.partial.last() {
            Some(&last) => last == b'}',
            None => self.held.trim_end().ends_with('}'),
        }
    }

    /// Passes on such an event. Call it when the server has gone quiet.
    pub fn flush(&mut self) -> Result<String, TooLong> {
        let open = self.held.clone() + &super::text(&self.splitter.partial, self.charset);
        let data: String = open.lines().filter_map(|line| line.strip_prefix("data:")).collect();
        if ends_whole(&data) { self.finish() } else { Ok(String::new()) }
    }

    /// Ends an event that the server did not: many close the stream right after the `data` line.
    pub fn finish(&mut self) -> Result<String, TooLong> {
        self.feed(b"\n\n")
    }
}
