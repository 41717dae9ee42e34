//! How a model request reaches a worker without carrying the whole conversation.
//!
//! Each request carries a segment: what is new, and the key of the segment before it. The worker
//! stores the segment and answers with its key. Any worker can then follow the keys back.

use serde::{Deserialize, Serialize};

use super::{PayloadStore, store::Key};
use crate::{
    BoxError,
    run::{AskModel, ModelChanges},
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Segment {
    pub previous: Option<Key>,
    /// More than one if the request before was interrupted, and so gave no key.
    pub changes: Vec<ModelChanges>,
}

/// The latest model request of a run that this worker knows.
#[derive(Clone, Default)]
pub(super) struct Conversation {
    pub key: Option<Key>,
    pub request: AskModel,
}

impl Conversation {
    /// Stores `segment` and moves on to it. It reads only the segments that other workers got.
    pub async fn extend(
        mut self,
        segment: Segment,
        store: &PayloadStore,
    ) -> Result<Self, BoxError> {
        let key = Some(store.put(serde_json::to_vec(&segment)?).await?);
        if key == self.key {
            return Ok(self);
        }
        let (mut previous, mut missing) = (segment.previous, vec![segment.changes]);
        while previous != self.key
            && let Some(key) = &previous
        {
            let segment: Segment = serde_json::from_slice(&store.get(key).await?)?;
            previous = segment.previous;
            missing.push(segment.changes);
        }
        // The first segment replaces everything, so it does not matter what was known before it.
        missing.into_iter().rev().flatten().for_each(|changes| self.request.apply(changes));
        Ok(Self { key, ..self })
    }
}
