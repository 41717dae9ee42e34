//! The token and headers that one run sends to one server.

use std::sync::{Arc, OnceLock};

use mcp_core::{BearerToken, Headers, secrets::Scrubber};
use tokio::sync::OnceCell;

use crate::{BoxFuture, Error};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub token: Option<BearerToken>,
    pub headers: Headers,
}

impl Credentials {
    pub fn is_empty(&self) -> bool {
        self.token.is_none() && self.headers.is_empty()
    }

    pub fn add_secrets_to(&self, scrubber: &mut Scrubber) {
        self.token.iter().for_each(|token| scrubber.add(token.expose()));
        scrubber.add_headers(&self.headers);
    }
}

pub(crate) type Renewal =
    Box<dyn Fn() -> BoxFuture<'static, Result<Credentials, Error>> + Send + Sync>;

/// The credentials of one run, which may be renewed once.
#[derive(Default)]
pub(crate) struct RunCredentials {
    first: Credentials,
    renewed: OnceCell<Credentials>,
    /// Set if the credentials come from functions.
    renewal: Option<Renewal>,
    /// Knows the secrets in the capability's settings, which are the same for every run.
    fixed_secrets: Arc<Scrubber>,
    /// One for before the renewal and one for after it.
    scrubbers: [OnceLock<Scrubber>; 2],
    /// A fixed header that must not be sent, because a token function decides its value.
    pub replaced_header: Option<&'static str>,
    /// With a number that tells it from the sign-ins of other capabilities.
    #[cfg(feature = "sign-in")]
    pub sign_in: Option<(u64, Box<mcp_core::connect::SignIn>)>,
}

impl RunCredentials {
    pub fn new(first: Credentials, renewal: Option<Renewal>, fixed_secrets: Arc<Scrubber>) -> Self {
        Self { first, renewal, fixed_secrets, ..Self::default() }
    }

    pub fn current(&self) -> &Credentials {
        self.renewed.get().unwrap_or(&self.first)
    }

    #[cfg(feature = "local")]
    pub fn may_have_token(&self) -> bool {
        self.first.token.is_some() || self.renewal.is_some()
    }

    #[cfg(feature = "local")]
    pub fn can_renew(&self) -> bool {
        self.renewal.is_some() && !self.renewed.initialized()
    }

    /// Asks the functions again. Calls that were refused together share one answer.
    pub async fn renew(&self) -> Result<(), Error> {
        if let Some(renewal) = &self.renewal {
            self.renewed.get_or_try_init(renewal).await?;
        }
        Ok(())
    }

    /// Knows every secret that the run has for this server.
    pub fn scrubber(&self) -> &Scrubber {
        if self.renewal.is_none() {
            return &self.fixed_secrets;
        }
        let renewed = self.renewed.get();
        self.scrubbers[usize::from(renewed.is_some())].get_or_init(|| {
            let mut scrubber = Scrubber::clone(&self.fixed_secrets);
            self.first.add_secrets_to(&mut scrubber);
            renewed.iter().for_each(|credentials| credentials.add_secrets_to(&mut scrubber));
            scrubber
        })
    }

    pub fn scrub(&self, text: &mut String) {
        if self.scrubber().finds_any_in(text) {
            *text = self.scrubber().scrub(text);
        }
    }

    /// Equal for two runs only if the server cannot tell their users apart.
    #[cfg(feature = "local")]
    pub fn digest(&self) -> [u8; 32] {
        use sha2::{Digest, Sha256};

        let Credentials { token, headers } = self.current();
        let mut hasher = Sha256::new();
        hasher.update(token.as_ref().map_or("", BearerToken::expose));
        for (name, value) in headers.iter() {
            ["\n", name, ":", value.expose()].iter().for_each(|part| hasher.update(part));
        }
        ["\n\n", self.replaced_header.unwrap_or_default()].iter().for_each(|it| hasher.update(it));
        #[cfg(feature = "sign-in")]
        self.sign_in.iter().for_each(|(number, _)| hasher.update(number.to_le_bytes()));
        hasher.finalize().0
    }
}
