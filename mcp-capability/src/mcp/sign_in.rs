//! Signing a person in to a server that asks for it.

use std::sync::Arc;

use mcp_core::connect::SignIn;

use super::{Mcp, settings::Settings};
use crate::{ConfigError, RunContext};

/// Whose sign-in a run uses.
pub(super) enum Person<D> {
    Fixed(SignIn),
    OfRun(Box<SignInFor<D>>),
}

type SignInFor<D> = dyn Fn(&RunContext<D>) -> SignIn + Send + Sync;

impl<D> Person<D> {
    pub fn sign_in(&self, context: &RunContext<D>) -> SignIn {
        match self {
            Self::Fixed(sign_in) => sign_in.clone(),
            Self::OfRun(function) => function(context),
        }
    }

    pub fn check(&self, settings: &Settings) -> Result<(), ConfigError> {
        if matches!(self, Self::OfRun(_)) && settings.cache_tools_for.is_some() {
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
        self.with_person(Person::Fixed(sign_in))
    }

    /// Signs in the user of each run. Give the [`SignIn`] that user's own store.
    pub fn sign_in_with(
        self,
        function: impl Fn(&RunContext<D>) -> SignIn + Send + Sync + 'static,
    ) -> Self {
        self.with_person(Person::OfRun(Box::new(function)))
    }

    fn with_person(self, person: Person<D>) -> Self {
        // An edit drops the tools that were cached for someone else.
        Self { person: Some(Arc::new(person)), ..self }.edit(|_| {})
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/authentication.md")]
struct AuthenticationPage;
