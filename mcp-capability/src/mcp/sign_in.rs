//! Signing a person in to a server that asks for it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use mcp_core::connect::SignIn;

use super::{Mcp, settings::Settings};
use crate::{ConfigError, RunContext};

/// Whose sign-in a run uses.
pub(super) enum SignInSource<D> {
    /// With a number of its own, under which the tools that this person sees are cached.
    Fixed(u64, SignIn),
    OfRun(Box<SignInFor<D>>),
}

type SignInFor<D> = dyn Fn(&RunContext<D>) -> SignIn + Send + Sync;

impl<D> SignInSource<D> {
    pub fn sign_in(&self, context: &RunContext<D>) -> (u64, Box<SignIn>) {
        match self {
            Self::Fixed(number, sign_in) => (*number, sign_in.clone().into()),
            Self::OfRun(function) => (0, function(context).into()),
        }
    }

    pub fn check(&self, settings: &Settings) -> Result<(), ConfigError> {
        if matches!(self, Self::OfRun(_)) && !settings.cache_tools_for.is_zero() {
            return Err(ConfigError::CacheAcrossUsers { id: settings.name() });
        }
        Ok(())
    }
}

/// # Signing in
///
/// A run signs in only if it has no token and its server answers 401. No provider can do that, so
/// such a run uses the local side. Each run has a session of its own.
impl<D> Mcp<D> {
    /// Signs one person in, for every run.
    ///
    /// ```
    /// use mcp_capability::{Mcp, connect::SignIn};
    ///
    /// let notes: Mcp = Mcp::url("https://notes.example.com/mcp").sign_in(SignIn::in_browser());
    /// ```
    pub fn sign_in(self, sign_in: SignIn) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        let source = SignInSource::Fixed(NEXT_NUMBER.fetch_add(1, Relaxed), sign_in);
        Self { sign_in: Some(Arc::new(source)), ..self }
    }

    /// Signs in the user of each run. Give the [`SignIn`] that user's own store.
    pub fn sign_in_with(
        self,
        function: impl Fn(&RunContext<D>) -> SignIn + Send + Sync + 'static,
    ) -> Self {
        Self { sign_in: Some(Arc::new(SignInSource::OfRun(Box::new(function)))), ..self }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/authentication.md")]
struct AuthenticationPage;
