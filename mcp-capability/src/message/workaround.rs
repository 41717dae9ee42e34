use serde::{Deserialize, Serialize};

use crate::Warning;

/// A change that made a provider take a request which it had refused.
///
/// It is kept in the [`Reply`](crate::Reply), so that later requests have it from the start, in
/// whichever process they are made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Workaround {
    /// A tool is left out.
    WithoutTool {
        /// The name that the model would know it by.
        tool: String,
        /// The provider's words.
        reason: String,
    },
    /// The images and documents of tools are only mentioned.
    WithoutMedia,
    /// A typed answer is asked for in the instructions.
    WithoutOutputSchema,
    /// Anthropic's API is not asked to cache the prompt, which some of its imitators cannot.
    WithoutCaching,
    /// Anthropic's API is given a lower limit on output tokens than our default.
    ShorterReplies,
    /// Anthropic may drop thinking from before the tools or the instructions changed.
    DropStaleThinking,
    /// A short message of the assistant stands between a tool's result and the user's next message,
    /// as Mistral's models require.
    AlternateRoles,
}

impl Workaround {
    pub(crate) fn warning(&self) -> Option<Warning> {
        match self.clone() {
            Self::WithoutTool { tool, reason } => Some(Warning::RefusedTool { tool, reason }),
            Self::WithoutMedia => Some(Warning::RefusedMedia),
            _ => None,
        }
    }
}
