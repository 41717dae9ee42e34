//! One sign-in's tokens in the database, under a lock that holds across replicas.

use std::{io, sync::Arc, time::Duration};

use mcp_core::connect::{BoxFuture, Grant, StoreLock, TokenStore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    background::Background,
    store::{Store, UpstreamSignIn, from_json, new_id, now, to_json},
};

/// A replica that dies holds the others up for this long.
const LEASE_MS: i64 = 20_000;
const LEASE_RENEWAL: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct DatabaseTokens {
    pub store: Arc<Store>,
    pub background: Background,
    pub sign_in: UpstreamSignIn,
}

fn failed(error: Error) -> io::Error {
    error.log_cause();
    io::Error::other(error.to_string())
}

/// It serves one server, so it has no use for the keys.
impl TokenStore for DatabaseTokens {
    fn load<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Option<Grant>>> {
        Box::pin(async {
            let tokens = self.store.upstream_tokens(&self.sign_in).await.map_err(failed)?;
            Ok(tokens.and_then(|tokens| from_json("sign-in", &tokens).ok()))
        })
    }

    fn save<'a>(&'a self, _: &'a str, grant: Option<Grant>) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async move {
            self.store
                .save_upstream_tokens(&self.sign_in, to_json(&grant).as_bytes())
                .await
                .map_err(failed)
        })
    }

    fn lock<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<StoreLock>> {
        Box::pin(async {
            let (store, id, holder) = (self.store.clone(), self.sign_in.id, new_id());
            let released = CancellationToken::new();
            let guard = released.clone().drop_guard();
            let (report, taken) = tokio::sync::oneshot::channel();
            // In a task, so that the lock is given back even if the request that wanted it is dropped.
            self.background.spawn(async move {
                let lock_until = async |until| store.lock_upstream_tokens(id, &holder, until).await;
                let pause = async |time| released.run_until_cancelled(sleep(time)).await.is_some();
                let outcome = loop {
                    match lock_until(now() + LEASE_MS).await {
                        Ok(false) if pause(POLL_INTERVAL).await => {}
                        Ok(false) => return,
                        outcome => break outcome,
                    }
                };
                let _ = report.send(outcome);
                while pause(LEASE_RENEWAL).await {
                    let _ = lock_until(now() + LEASE_MS).await.inspect_err(Error::log_cause);
                }
                let _ = lock_until(0).await.inspect_err(Error::log_cause);
            });
            taken.await.map_err(io::Error::other)?.map_err(failed)?;
            Ok(Box::new(guard) as StoreLock)
        })
    }
}
