use std::time::Duration;

/// Bounds on what an MCP server can make us hold or wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one message. Default: 16 MiB.
    pub max_message_bytes: usize,
    /// The tools (or resources, or prompts) of one server. Default: 10,000.
    pub max_tools: usize,
    /// The pages of one listing. Default: 1,000.
    pub max_pages: usize,
    /// Connecting, with any token fetch and the handshake; also one listing. Default: 20 s.
    pub connect_timeout: Duration,
    /// One call, with all of its rounds. Keep-alives do not extend it. Default: 300 s.
    pub call_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_bytes: 16 << 20,
            max_tools: 10_000,
            max_pages: 1_000,
            connect_timeout: Duration::from_secs(20),
            call_timeout: Duration::from_secs(300),
        }
    }
}
