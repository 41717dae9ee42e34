//! Tickets that stand for a key in a browser, so that the browser never keeps the key.

use mcp_core::{Secret, registry::Door};
use sha2::{Digest, Sha256};

use super::{Identity, Principal, authentication::ROTATED};
use crate::{
    Error,
    store::{Event, Target, now, random_text},
};

pub(crate) const SIGN_IN_SECONDS: i64 = 12 * 60 * 60;
const ENDED: Error = Error::Unauthorized("this sign-in has ended");

impl Identity {
    /// Exchanges a key for a ticket. `origin` is where the browser found the registry.
    pub(crate) async fn sign_in(&self, key: &str, origin: &str) -> Result<Secret, Error> {
        let who = self.authenticate(key, None).await?.through(Door::Console);
        let key_id = who.id();
        self.admit_sign_in(key_id)?;
        if who.sunset().is_some() {
            return Err(ROTATED);
        }
        let event = who.event("key.sign_in", Target::new(key_id, &**who.name()));
        self.issue_ticket(key_id, who.subject.credential, origin, event).await
    }

    pub(super) async fn issue_ticket(
        &self,
        subject_id: i64,
        credential: [u8; 32],
        origin: &str,
        event: Event,
    ) -> Result<Secret, Error> {
        let ticket = format!("{subject_id}.{}", random_text());
        let (proof, expires_at) = (proof(&ticket, credential), now() + SIGN_IN_SECONDS * 1000);
        self.store.insert_sign_in(&proof, subject_id, origin, expires_at, event).await?;
        tracing::info!(key = subject_id, "signed in to the console");
        Ok(ticket.into())
    }

    /// Who holds a ticket, and its origin. The key is checked as if it had been sent.
    pub(crate) async fn resume_sign_in(
        &self,
        ticket: &str,
        project_id: Option<&str>,
    ) -> Result<(Principal, String), Error> {
        let credential = self.credential_of(ticket).await?;
        let origin = self.store.sign_in_origin(&proof(ticket, credential)).await?.ok_or(ENDED)?;
        Ok((self.authenticate_hash(credential, project_id).await?.through(Door::Console), origin))
    }

    /// Ends a ticket on every replica.
    pub(crate) async fn sign_out(&self, ticket: &str) -> Result<(), Error> {
        self.store.delete_sign_in(&self.proof_of(ticket).await?).await
    }

    /// What the database knows a ticket by.
    pub(super) async fn proof_of(&self, ticket: &str) -> Result<[u8; 32], Error> {
        Ok(proof(ticket, self.credential_of(ticket).await?))
    }

    /// The credential of the subject whose id a ticket begins with.
    pub(super) async fn credential_of(&self, ticket: &str) -> Result<[u8; 32], Error> {
        match ticket.split_once('.').and_then(|(id, _)| id.parse().ok()).ok_or(ENDED)? {
            0 => self.configured,
            subject_id => self.store.credential(subject_id).await?,
        }
        .ok_or(ENDED)
    }
}

/// With the key's hash in it, a ticket ends when the configured operator key is replaced.
pub(super) fn proof(ticket: &str, credential: [u8; 32]) -> [u8; 32] {
    Sha256::new().chain_update(credential).chain_update(ticket).finalize().into()
}
