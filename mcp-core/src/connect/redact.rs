//! The secrets of one session, to scrub from what its server says back.

use std::{collections::VecDeque, path::Path};

use parking_lot::Mutex;

use crate::{Json, Scrubber, Secret, Transport};

const TOKENS_KEPT: usize = 8;

/// Builds its [`Scrubber`] on each use, since only failures need one.
pub(crate) struct Redactor {
    transport: Option<Transport>,
    tokens: Mutex<VecDeque<Secret>>,
}

impl Redactor {
    pub fn new(transport: Option<Transport>) -> Self {
        Self { transport, tokens: Mutex::default() }
    }

    /// Adds a secret that was not known at the start, such as a fetched token.
    pub fn remember(&self, token: &str) {
        let mut tokens = self.tokens.lock();
        if !tokens.iter().any(|known| known.expose() == token) {
            tokens.push_front(token.into());
            tokens.truncate(TOKENS_KEPT);
        }
    }

    /// Removes the remembered tokens alone, which are no true part of any result.
    pub fn scrub_tokens(&self, json: Json) -> Json {
        let mut echoed = None::<Scrubber>;
        for token in self.tokens.lock().iter().filter(|it| json.as_str().contains(it.expose())) {
            echoed.get_or_insert_default().add(token.expose());
        }
        match echoed {
            Some(scrubber) => scrubber.scrub_json(json),
            None => json,
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.scrubber().scrub(text)
    }

    pub fn scrub_json(&self, json: Json) -> Json {
        self.scrubber().scrub_json(json)
    }

    fn scrubber(&self) -> Scrubber {
        let mut scrubber = Scrubber::default();
        self.tokens.lock().iter().for_each(|token| scrubber.add(token.expose()));
        if let Some(transport) = &self.transport {
            // A file or a scoped package is no key, and is what a failure is usually about.
            scrubber.add_transport_except(transport, |value| {
                value.starts_with('@') && value.contains('/') || Path::new(value).exists()
            });
        }
        scrubber
    }
}
