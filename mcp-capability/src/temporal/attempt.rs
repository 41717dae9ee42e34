//! One attempt at an activity: its heartbeats, and whether it may be followed by another.

use std::{fmt::Display, future::pending, time::Duration};

use mcp_core::text::error_chain;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};

use super::wire::FailureDetails;
use crate::{BoxError, Error};

/// Why an attempt failed. `message` enters the history.
pub(super) struct Failure {
    message: String,
    may_retry: bool,
    may_have_run: bool,
}

impl Failure {
    /// A temporary fault, before the operation was begun.
    pub fn transient(error: impl Into<BoxError>) -> Self {
        Self { message: error_chain(&*error.into()), may_retry: true, may_have_run: false }
    }

    /// A permanent fault, before the operation was begun.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { may_retry: false, ..Self::transient(error) }
    }

    /// One of the application's functions failed. What it said can quote a credential that we
    /// cannot recognize, so neither the history nor the log gets it.
    pub fn of_application(summary: impl Display) -> Self {
        Self::transient(format!("{summary} (the cause is left out, since it may hold a secret)"))
    }

    pub fn of_operation(error: &Error, is_repeatable: bool) -> Self {
        let (message, is_transient) = match error {
            Error::Credentials { .. } | Error::Hook { .. } | Error::Instructions(_) => {
                (Self::of_application(error).message, true)
            }
            Error::Provider(cause) => (error_chain(error), cause.is_transient()),
            _ => (error_chain(error), matches!(error, Error::Server(_))),
        };
        let may_have_run = error.may_have_run();
        Self { message, may_retry: is_transient && (is_repeatable || !may_have_run), may_have_run }
    }
}

pub(super) struct Attempt<'a> {
    pub context: &'a ActivityContext,
    /// Whether an earlier attempt may have run a tool.
    pub follows_unknown_outcome: bool,
}

impl<'a> Attempt<'a> {
    /// An attempt that failed before it could run a tool leaves its number in its last heartbeat.
    /// An attempt whose worker died leaves a lower number, or none.
    pub fn new(context: &'a ActivityContext) -> Self {
        let last_harmless = context.heartbeat_details().deserialize::<u32>().ok().flatten();
        let attempts_before = context.info().attempt.saturating_sub(1);
        Self { context, follows_unknown_outcome: last_harmless.unwrap_or(0) != attempts_before }
    }

    /// Does `work` while it sends heartbeats, which is also how it hears of a cancellation.
    pub async fn keep_alive<T>(&self, work: impl Future<Output = T>) -> Result<T, ActivityError> {
        let heartbeats = async {
            let Some(timeout) = self.context.info().heartbeat_timeout.filter(|it| !it.is_zero())
            else {
                return pending().await;
            };
            // The SDK decides how many of these reach the server.
            loop {
                _ = self.context.record_heartbeat(0_u32).await;
                tokio::time::sleep(Duration::from_secs(1).min(timeout / 4)).await;
            }
        };
        tokio::select! {
            biased;
            () = self.context.cancelled() => Err(ActivityError::cancelled()),
            never = heartbeats => never,
            output = work => Ok(output),
        }
    }

    /// Tells Temporal of a failure, and whether to try again.
    pub async fn report(&self, failure: Failure) -> ActivityError {
        let may_have_run = failure.may_have_run || self.follows_unknown_outcome;
        if !may_have_run {
            _ = self.context.record_heartbeat(self.context.info().attempt).await;
        }
        let failure = ApplicationFailure::builder(failure.message)
            .non_retryable(!failure.may_retry)
            .details(FailureDetails { may_have_run });
        ActivityError::application(failure.build())
    }
}
