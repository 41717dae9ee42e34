//! A server's lists, kept until it says that they changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{
    Json,
    connect::{Catalog, Notification, ToolList},
};
use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Lists {
    pub tools: Cached<Arc<ToolList>>,
    resources: Cached<Vec<Json>>,
    templates: Cached<Vec<Json>>,
    prompts: Cached<Vec<Json>>,
}

impl Lists {
    pub fn catalog(&self, catalog: Catalog) -> &Cached<Vec<Json>> {
        match catalog {
            Catalog::Resources => &self.resources,
            Catalog::ResourceTemplates => &self.templates,
            Catalog::Prompts => &self.prompts,
        }
    }

    /// Drops the lists that a notice is about, and says whether it was about any.
    pub fn take_notice(&self, notice: &Notification) -> bool {
        match notice.method.as_str() {
            "notifications/tools/list_changed" => self.tools.clear(),
            "notifications/prompts/list_changed" => self.prompts.clear(),
            "notifications/resources/list_changed" => {
                self.resources.clear();
                self.templates.clear();
            }
            _ => return false,
        }
        true
    }

    pub fn clear(&self) {
        self.tools.clear();
        [&self.resources, &self.templates, &self.prompts].into_iter().for_each(Cached::clear);
    }
}

#[derive(Default)]
pub(super) struct Cached<T>(Mutex<Slot<T>>);

#[derive(Default)]
struct Slot<T> {
    value: Option<(Instant, T)>,
    changes: u64,
}

impl<T: Clone> Cached<T> {
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    pub fn clear(&self) {
        let mut slot = self.0.lock();
        *slot = Slot { value: None, changes: slot.changes + 1 };
    }

    pub async fn get<E>(
        &self,
        max_age: Duration,
        fetch: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let changes = match &*self.0.lock() {
            Slot { value: Some((stored, value)), .. } if stored.elapsed() < max_age => {
                return Ok(value.clone());
            }
            slot => slot.changes,
        };
        let value = fetch.await?;
        let mut slot = self.0.lock();
        // A notice that overtook the listing makes it out of date already.
        if slot.changes == changes && !max_age.is_zero() {
            slot.value = Some((Instant::now(), value.clone()));
        }
        Ok(value)
    }
}
