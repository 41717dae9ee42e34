//! What a tool call adds to the span of its request.

use mcp_core::{Json, Scrubber};
use tracing::Span;

use super::access::Access;
use crate::Registry;

/// Collectors refuse a whole batch that is too large.
const MAX_CONTENT_BYTES: usize = 64 << 10;

impl Registry {
    /// Records arguments or a result if that was asked for, without the server's credentials.
    pub(super) fn record_content(&self, access: &Access, field: &str, content: Option<&Json>) {
        let Some(content) = content.filter(|_| self.gateway_config().records_content) else {
            return;
        };
        let mut scrubber = Scrubber::default();
        scrubber.add_transport(&access.server.settings.transport);
        scrubber.add_headers(&access.user_headers);
        let content = scrubber.scrub_json(content.clone());
        let text = content.as_str();
        Span::current().record(field, &text[..text.floor_char_boundary(MAX_CONTENT_BYTES)]);
    }
}
