use std::sync::Arc;

use parking_lot::Mutex;

use crate::Event;

/// Where the events of one run go.
#[derive(Default)]
pub(super) struct Events {
    pub handler: Option<Arc<dyn Fn(Event) + Send + Sync>>,
    /// What has been streamed of the reply under way.
    pub shown_text: Mutex<String>,
}

impl Events {
    pub fn has_handler(&self) -> bool {
        self.handler.is_some()
    }

    pub fn emit(&self, event: Event) {
        if let Event::Warning(warning) = &event {
            tracing::warn!("{warning}");
        }
        if let Some(handler) = &self.handler {
            handler(event);
        }
    }

    pub fn show_text(&self, text: &str) {
        if self.has_handler() && !text.is_empty() {
            self.shown_text.lock().push_str(text);
            self.emit(Event::Text(text.into()));
        }
    }
}
