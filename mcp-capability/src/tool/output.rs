//! What a model is shown of a tool's result.

use std::fmt::Write;

use crate::{ToolCall, ToolReturn};

pub(crate) const OUTCOME_UNKNOWN: &str = "The call was interrupted, and its outcome is unknown: it may or may not have run. Check before repeating it.";

pub(crate) fn unknown_tool(call: &ToolCall) -> ToolReturn {
    ToolReturn::error(call, format!("There is no tool named {:?}.", call.name))
}

/// The most that one result puts before the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ResultLimits {
    pub text_bytes: usize,
    /// Counted in base64, as providers count it.
    pub media_bytes: usize,
}

impl Default for ResultLimits {
    fn default() -> Self {
        Self { text_bytes: 100_000, media_bytes: 5 << 20 }
    }
}

impl ResultLimits {
    /// Shortens text to the limit, and says so at its end. `left_out` is about how many bytes were
    /// removed from it earlier.
    pub fn cut(self, text: &mut String, left_out: usize) {
        let (whole, about) = (text.len() + left_out, if left_out > 0 { "about " } else { "" });
        if text.len() > self.text_bytes {
            let shown = text.floor_char_boundary(self.text_bytes);
            text.truncate(shown);
            _ = write!(text, "\n[Cut: these are the first {shown} of {about}{whole} bytes.]");
            text.shrink_to_fit();
        }
    }
}
