//! Splits a child's output into messages, which should be one to a line.

use encoding_rs::UTF_8;

use super::{Frame, TooLong, decode, ends_whole, frame::id_of_broken_reply, repair::repair};

/// Cuts bytes into lines, each with the CR or LF that ended it.
pub(super) struct Splitter {
    pub partial: Vec<u8>,
    limit: usize,
}

impl Splitter {
    pub fn new(limit: usize) -> Self {
        Self { partial: Vec::new(), limit }
    }

    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), TooLong>,
    ) -> Result<(), TooLong> {
        loop {
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            if self.partial.len() + end.unwrap_or(bytes.len()) > self.limit {
                return Err(TooLong);
            }
            let Some(end) = end else {
                self.partial.extend_from_slice(bytes);
                return Ok(());
            };
            let (line, rest) = bytes.split_at(end + 1);
            bytes = rest;
            if self.partial.is_empty() {
                each(line)?;
            } else {
                self.partial.extend_from_slice(line);
                each(&std::mem::take(&mut self.partial))?;
            }
        }
    }
}

/// What a line turned out to be.
#[derive(Debug, PartialEq, Eq)]
pub enum Output {
    Frame(Frame),
    /// The reply to this request, which cannot be read.
    Broken(i64),
    Noise(String),
}

/// Its output does not depend on how the bytes were cut into reads.
pub struct LineDecoder {
    splitter: Splitter,
    multiline: MultilineMessage,
}

impl LineDecoder {
    pub fn new(limit: usize) -> Self {
        Self { splitter: Splitter::new(limit), multiline: MultilineMessage::default() }
    }

    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Output)) -> Result<(), TooLong> {
        let limit = self.splitter.limit;
        self.splitter.feed(bytes, |line| {
            self.multiline.line(&super::text(line, UTF_8), &mut each);
            if self.multiline.text.len() > limit { Err(TooLong) } else { Ok(()) }
        })
    }

    /// Whether the bytes so far may end in a message that lacks only its line break.
    pub fn may_hold_message(&self) -> bool {
        self.splitter.partial.ends_with(b"}")
    }

    /// Passes on such a message. Call it when the server has gone quiet.
    pub fn flush(&mut self, mut each: impl FnMut(Output)) {
        let held = self.multiline.text.clone() + &super::text(&self.splitter.partial, UTF_8);
        let frames = if ends_whole(&held) { decode(&held) } else { Vec::new() };
        if !frames.is_empty() {
            *self = Self::new(self.splitter.limit);
            frames.into_iter().for_each(|frame| each(Output::Frame(frame)));
        }
    }
}

/// A message that is spread over several lines, as a pretty-printer leaves it.
#[derive(Default)]
struct MultilineMessage {
    text: String,
    is_message: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl MultilineMessage {
    fn line(&mut self, line: &str, each: &mut impl FnMut(Output)) {
        // A new message ends the wait for noise that only looked like the start of one.
        if line.trim_end() == "{" && !self.is_message {
            unreadable(&std::mem::take(self).text, each);
        }
        let is_open = !self.text.is_empty();
        if !is_open || line.starts_with('{') && line.contains("\"jsonrpc\"") {
            let frames = decode(line);
            if !frames.is_empty() {
                unreadable(&std::mem::take(self).text, each);
                return frames.into_iter().for_each(|frame| each(Output::Frame(frame)));
            }
        }
        if !is_open && !is_unfinished_json(line) {
            return unreadable(line, each);
        }
        self.append(line);
        if self.depth == 0 {
            let whole = std::mem::take(self).text;
            let frames = decode(&whole);
            if frames.is_empty() {
                unreadable(&whole, each);
            }
            frames.into_iter().for_each(|frame| each(Output::Frame(frame)));
        }
    }

    fn append(&mut self, line: &str) {
        self.text += line;
        self.is_message |=
            ["\"jsonrpc\"", "\"result\"", "\"params\""].iter().any(|key| line.contains(key));
        for byte in line.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }
}

fn is_unfinished_json(line: &str) -> bool {
    line.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(&repair(line)).is_err_and(|e| e.is_eof())
}

fn unreadable(text: &str, each: &mut impl FnMut(Output)) {
    let text = text.trim();
    match id_of_broken_reply(text) {
        Some(id) => each(Output::Broken(id)),
        None if text.is_empty() => {}
        None => each(Output::Noise(text.to_owned())),
    }
}
