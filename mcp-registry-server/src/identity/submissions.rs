//! Each form of a sign-in is carried out once, on whichever replica it first arrives.
//!
//! Its reply is kept for a while, so that a second arrival or a reload can show it. A reply can hold
//! a new key or a tool's result, so it is sealed with the ticket, which only the browser has.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::Identity;
use crate::{
    EncryptionKey, Error,
    store::{Cipher, now},
};

pub(crate) const REPLY_MINUTES: i64 = 10;
const MAX_REPLY_BYTES: usize = 2 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// One form with one content, sent under one ticket.
pub(crate) struct Submission<'a> {
    identity: &'a Identity,
    ticket: &'a str,
    id: &'a str,
}

impl Identity {
    pub(crate) fn submission<'a>(&'a self, ticket: &'a str, id: &'a str) -> Submission<'a> {
        Submission { identity: self, ticket, id }
    }
}

impl Submission<'_> {
    /// Whether the form is ours to carry out. That is so for the first to ask.
    pub(crate) async fn claim(&self) -> Result<bool, Error> {
        let sign_in = self.identity.proof_of(self.ticket).await?;
        self.identity.store.add_submission(self.id.as_bytes(), &sign_in).await
    }

    /// Notes that the form was carried out. The result is whether its reply was small enough to keep.
    pub(crate) async fn finish(&self, reply: &[u8]) -> Result<bool, Error> {
        let sign_in = self.identity.proof_of(self.ticket).await?;
        let sealed = (reply.len() <= MAX_REPLY_BYTES).then(|| self.cipher().seal(self.id, reply));
        let (store, id) = (&self.identity.store, self.id.as_bytes());
        store.finish_submission(id, &sign_in, sealed.as_deref(), oldest_reply()).await?;
        Ok(sealed.is_some())
    }

    /// The reply, once there is one. `None` if it is not kept, or if its replica has died.
    pub(crate) async fn reply(&self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            let stored = self.identity.store.submission(self.id.as_bytes()).await?;
            match stored.filter(|stored| stored.created_at >= oldest_reply()) {
                Some(stored) if !stored.is_finished => tokio::time::sleep(POLL_INTERVAL).await,
                stored => {
                    let sealed = stored.and_then(|stored| stored.reply);
                    return Ok(sealed.and_then(|sealed| self.cipher().open(self.id, &sealed)));
                }
            }
        }
    }

    fn cipher(&self) -> Cipher {
        Cipher::new(&EncryptionKey::from_bytes(
            Sha256::digest(format!("reply {}", self.ticket)).into(),
        ))
    }
}

fn oldest_reply() -> i64 {
    now() - REPLY_MINUTES * 60_000
}
