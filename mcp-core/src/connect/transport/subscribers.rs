use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::protocol::{Interests, Notification};

const QUEUED_NOTICES: usize = 256;

/// The readers of one source of notices.
#[derive(Default)]
pub struct Subscribers(Mutex<Vec<(Interests, mpsc::Sender<Notification>)>>);

impl Subscribers {
    pub fn add(&self, interests: Interests) -> mpsc::Receiver<Notification> {
        let (sender, receiver) = mpsc::channel(QUEUED_NOTICES);
        let mut readers = self.0.lock();
        readers.retain(|(_, sender)| !sender.is_closed());
        readers.push((interests, sender));
        receiver
    }

    /// Whether some reader still wants updates of this resource.
    pub fn want(&self, uri: &str) -> bool {
        self.0
            .lock()
            .iter()
            .any(|(it, sender)| !sender.is_closed() && it.resource_uris.contains(uri))
    }

    /// A reader that has fallen behind misses log messages, and is cut off at any other notice.
    pub fn publish(&self, notice: &Notification) {
        self.0.lock().retain(|(interests, sender)| {
            !interests.include(notice)
                || sender.try_send(notice.clone()).is_ok()
                || notice.method == Notification::LOG
        });
    }

    pub fn end(&self) {
        self.0.lock().clear();
    }
}
