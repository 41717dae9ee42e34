//! Carries one message to whichever replica waits for it, such as the answer to a server's question.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use mcp_core::Json;
use parking_lot::Mutex;
use sha2::Sha256;
use tokio::sync::oneshot;

use crate::{
    Error,
    background::Background,
    store::{Changes, SessionChange, Store, from_json, random_bytes},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Mailbox {
    store: Arc<Store>,
    /// How this replica's addresses begin.
    replica: String,
    waiting: Mutex<HashMap<String, oneshot::Sender<Json>>>,
}

/// A place for one message, from one caller alone.
pub(crate) struct Inbox {
    mailbox: Arc<Mailbox>,
    pub address: String,
    message: oneshot::Receiver<Json>,
}

impl Mailbox {
    pub(super) fn start(store: &Arc<Store>, background: &Background) -> Arc<Self> {
        let replica = BASE64.encode(random_bytes::<9>());
        let mailbox = Arc::new(Self { store: store.clone(), replica, waiting: Mutex::default() });
        background.spawn_until_halted(mailbox.clone().collect(store.session_changes()));
        background.every(SWEEP_INTERVAL, store, async |store| {
            store
                .unless_database_down(store.delete_old_mail())
                .await
                .unwrap_or_else(|error| error.log_cause());
        });
        mailbox
    }

    pub fn open(self: &Arc<Self>, caller_id: i64) -> Inbox {
        let name = self.replica.clone() + &BASE64.encode(random_bytes::<12>());
        let address =
            format!("{name}.{}", BASE64.encode(self.mac(caller_id, &name).finalize().into_bytes()));
        let (sender, message) = oneshot::channel();
        self.waiting.lock().insert(address.clone(), sender);
        Inbox { mailbox: self.clone(), address, message }
    }

    /// Whether a replica opened this address for this caller.
    pub fn is_for(&self, caller_id: i64, address: &str) -> bool {
        let Some((name, signature)) = address.split_once('.') else { return false };
        BASE64.decode(signature).is_ok_and(|it| self.mac(caller_id, name).verify_slice(&it).is_ok())
    }

    /// `false` if it is certain that nobody waits there.
    pub async fn send(&self, caller_id: i64, address: &str, message: Json) -> Result<bool, Error> {
        if !self.is_for(caller_id, address) {
            return Ok(false);
        }
        if address.starts_with(&self.replica) {
            return Ok(self.deliver(address, message));
        }
        self.store
            .unless_database_down(self.store.send_mail(address, message.as_str()))
            .await
            .map(|()| true)
    }

    fn deliver(&self, address: &str, message: Json) -> bool {
        self.waiting.lock().remove(address).is_some_and(|waiting| waiting.send(message).is_ok())
    }

    fn mac(&self, caller_id: i64, name: &str) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(&self.store.signing_key("mail"))
            .expect("HMAC takes a key of any length");
        mac.chain_update(caller_id.to_be_bytes()).chain_update(name)
    }

    async fn collect(self: Arc<Self>, mut changes: Changes<SessionChange>) {
        loop {
            let addresses = match changes.next().await {
                SessionChange::Mail { address } if address.starts_with(&self.replica) => {
                    vec![address]
                }
                SessionChange::Everything => self.waiting.lock().keys().cloned().collect(),
                _ => continue,
            };
            for address in addresses {
                match self.store.unless_database_down(self.store.take_mail(&address)).await {
                    Ok(mail) => {
                        _ = mail
                            .and_then(|it| from_json("mail", &it).ok())
                            .map(|it| self.deliver(&address, it))
                    }
                    Err(error) => error.log_cause(),
                }
            }
        }
    }
}

impl Inbox {
    /// Call it until it has returned once.
    pub async fn receive(&mut self) -> Json {
        (&mut self.message).await.expect("the sender is removed only to send")
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.mailbox.waiting.lock().remove(&self.address);
    }
}
