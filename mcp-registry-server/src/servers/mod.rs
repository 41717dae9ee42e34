//! The records of servers: who may change and use them, their trust, and the binding of their secrets.

mod access;
mod audit;
mod client;
mod commands;
mod compare;
mod connect_failure;
mod declared;
mod edit;
mod features;
mod list;
mod lookup;
mod name_reuse;
mod record;
mod secret_binding;
mod sign_in;
mod tools;
mod trust;

use std::sync::Arc;

use mcp_core::registry::InputLimits;

pub use self::record::Server;
pub(crate) use self::{
    access::{Access, Caller, Credentials},
    client::Client,
    connect_failure::ConnectFailure,
    declared::Declared,
    features::{Features, INSTRUCTIONS, instructions_as_tool},
    record::{Damage, PREFIX_CHARS, merged_prefix},
    secret_binding::origin,
    tools::{Review, mask_tools},
    trust::TrustState,
};
use crate::{Config, Error, store::Store};

const NO_SUCH_SERVER: Error = Error::NotFound("MCP server in this project");

pub(crate) struct Servers {
    store: Arc<Store>,
    pub commands: Arc<commands::Commands>,
    input_limits: InputLimits,
    cache: Arc<lookup::ServerCache>,
    wrong_guesses: compare::WrongGuesses,
}

impl Servers {
    pub fn new(store: &Arc<Store>, config: &Config) -> Arc<Self> {
        let cache = Arc::default();
        store.keep_current(&cache);
        let wrong_guesses = compare::WrongGuesses::new();
        Arc::new(Self {
            store: store.clone(),
            commands: Arc::new(commands::Commands::new(config, store)),
            input_limits: config.input_limits,
            cache,
            wrong_guesses,
        })
    }
}
