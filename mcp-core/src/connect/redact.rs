//! The secrets of one session, to scrub from what its server says back.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::{Scrubber, Secret, Transport};

/// A server may still repeat a token that has just been replaced.
const TOKENS_KEPT: usize = 8;

pub(crate) struct Redactor {
    transport: Option<Transport>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tokens: VecDeque<Secret>,
    /// Made at the first use after each new token.
    scrubber: Option<Arc<Scrubber>>,
}

impl Redactor {
    pub fn new(transport: Option<Transport>) -> Self {
        Self { transport, state: Mutex::default() }
    }

    /// Adds a secret that was not known at the start, such as a fetched token.
    pub fn remember(&self, token: &str) {
        let mut state = self.state.lock();
        if !state.tokens.iter().any(|known| known.expose() == token) {
            state.tokens.push_front(token.into());
            state.tokens.truncate(TOKENS_KEPT);
            state.scrubber = None;
        }
    }

    pub fn scrubber(&self) -> Arc<Scrubber> {
        let State { tokens, scrubber } = &mut *self.state.lock();
        let build = || {
            let mut scrubber = Scrubber::default();
            tokens.iter().for_each(|token| scrubber.add(token.expose()));
            self.transport.iter().for_each(|transport| scrubber.add_transport(transport));
            Arc::new(scrubber)
        };
        scrubber.get_or_insert_with(build).clone()
    }
}
