//! The registry as the OAuth client of servers with `signIn`.

use mcp_core::{
    HttpUrl, Secret, TokenEndpoint, Transport,
    connect::{PendingSignIn, SignIn, SignInSteps},
    registry::{ConnectStage, InvalidInput},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Upstreams, token_store::DatabaseTokens};
use crate::{
    Error, PublicUrl,
    identity::Principal,
    servers::{ConnectFailure, Credentials, Server},
    store::{UpstreamSignIn, from_json, now, to_json},
};

const PENDING_LIFETIME_MS: i64 = 10 * 60_000;

/// A sign-in from which the browser has not come back yet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pending {
    /// A hash of the console ticket of the browser that began it.
    browser: [u8; 32],
    pub project_id: String,
    pub server_id: String,
    revision: u64,
    oauth: PendingSignIn,
}

fn browser_of(ticket: &Secret) -> [u8; 32] {
    Sha256::digest(ticket.expose()).into()
}

/// Only an editor is told the cause, since it may show configuration.
fn refusal(who: &Principal, failure: ConnectFailure) -> Error {
    tracing::warn!(cause = failure.message, "cannot sign in to a server");
    let message = match who.require(mcp_core::registry::Role::Editor) {
        Ok(()) => failure.message,
        Err(_) => format!(
            "the sign-in was refused or failed ({}); the registry's log has the cause",
            failure.stage
        ),
    };
    InvalidInput::general(message).into()
}

fn unavailable(error: Error) -> ConnectFailure {
    error.log_cause();
    ConnectFailure::new(ConnectStage::Token, error.to_string())
}

impl Upstreams {
    /// The sign-in for a session with a server that has `signIn`. The record's client moves from
    /// `transport` into it.
    pub(super) async fn session_sign_in(
        &self,
        server: &Server,
        credentials: &Credentials,
        transport: &mut Transport,
    ) -> Result<Option<SignIn>, ConnectFailure> {
        if server.settings.sign_in.is_none() {
            return Ok(None);
        }
        let stored = self.servers.sign_in_for(server, credentials).await.map_err(unavailable)?;
        let stored = stored.ok_or_else(|| ConnectFailure::needs_sign_in(server))?;
        self.sign_in_settings(server, transport, Some(stored)).await.map(Some)
    }

    async fn sign_in_settings(
        &self,
        server: &Server,
        transport: &mut Transport,
        stored: Option<UpstreamSignIn>,
    ) -> Result<SignIn, ConnectFailure> {
        let mut settings = SignIn::deferred().client_name("MCP registry");
        if let Some(sign_in) = stored {
            let (store, background) = (self.store.clone(), self.background.clone());
            settings = settings.store(DatabaseTokens { store, background, sign_in });
        }
        let Transport::Http(http) = transport else { return Ok(settings) };
        let Some(client) = http.client_credentials.take() else { return Ok(settings) };
        // The client's secret is bound to the first issuer that the server names after it was entered.
        let issuer = match client.endpoint {
            TokenEndpoint::Discover { issuer: Some(issuer) } => issuer,
            _ => {
                let found =
                    self.steps(server, transport.clone(), SignIn::deferred()).issuer().await;
                let issuer = found.map_err(|error| ConnectFailure::of(server, &error))?;
                let issuer = issuer.ok_or_else(|| {
                    ConnectFailure::new(
                        ConnectStage::Token,
                        "the server names no issuer to sign in at",
                    )
                })?;
                self.servers
                    .remember_destination(server, false, Some(&issuer))
                    .await
                    .map_err(unavailable)?;
                issuer
            }
        };
        let settings = settings.client(client.client_id, Some(client.client_secret)).issuer(issuer);
        Ok(client.scope.into_iter().fold(settings, SignIn::scope))
    }

    fn steps(&self, server: &Server, transport: Transport, settings: SignIn) -> SignInSteps {
        let builder = self.connector.session(transport).name(&server.settings.name);
        let builder =
            builder.trust(server.trust.level()).limits(self.limits_of(server)).sign_in(settings);
        builder.sign_in_steps().expect("only a server at a URL has a sign-in")
    }

    async fn steps_for(
        &self,
        server: &Server,
        stored: Option<UpstreamSignIn>,
    ) -> Result<SignInSteps, ConnectFailure> {
        let mut transport = server.checked_transport()?;
        let settings = self.sign_in_settings(server, &mut transport, stored).await?;
        Ok(self.steps(server, transport, settings))
    }

    /// Adds the next step to the refusal of a server that turns out to want a person's sign-in.
    pub async fn suggest_sign_in(
        &self,
        server: &Server,
        mut failure: ConnectFailure,
    ) -> ConnectFailure {
        let is_candidate = server.settings.sign_in.is_none()
            && server.settings.http().is_some_and(|http| http.client_credentials.is_none());
        if failure.is_unauthorized
            && is_candidate
            && let Ok(steps) = self.steps_for(server, None).await
            && let Ok(Some(_)) = steps.issuer().await
        {
            failure.message += &format!(
                "; it offers a sign-in with OAuth, which `mcp-registry sign-in {}` starts",
                server.id
            );
        }
        failure
    }

    /// Returns the server's own page for signing in. Only the browser with this `ticket` can finish.
    pub async fn begin_sign_in(
        &self,
        who: &Principal,
        ticket: &Secret,
        server: &Server,
        registry: &PublicUrl,
    ) -> Result<HttpUrl, Error> {
        server.token_owner(who)?;
        who.admit_sign_in()?;
        let stored = self.servers.current_sign_in(who, server).await?;
        let steps =
            self.steps_for(server, stored).await.map_err(|failure| refusal(who, failure))?;
        let callback =
            format!("{registry}/oauth/callback").parse().expect("a path keeps a URL valid");
        let begun = steps.begin(&callback).await;
        let (page, oauth) =
            begun.map_err(|error| refusal(who, ConnectFailure::of(server, &error)))?;
        let pending = Pending {
            browser: browser_of(ticket),
            project_id: server.project_id.clone(),
            server_id: server.id.clone(),
            revision: server.revision,
            oauth,
        };
        let (content, expires_at) = (to_json(&pending), now() + PENDING_LIFETIME_MS);
        self.store
            .insert_pending_sign_in(pending.oauth.state(), who.id(), expires_at, content.as_bytes())
            .await?;
        Ok(page)
    }

    /// The sign-in that a browser has come back from. Another browser's coming back spoils it for good,
    /// so whoever passed the page on cannot use the code either.
    pub async fn take_pending_sign_in(
        &self,
        ticket: &Secret,
        state: &str,
    ) -> Result<Pending, Error> {
        let gone =
            Error::Conflict("this sign-in has expired or is finished already; start it again");
        let pending: Pending =
            from_json("sign-in", &self.store.take_pending_sign_in(state).await?.ok_or(gone)?)?;
        if pending.browser != browser_of(ticket) {
            let problem =
                "this sign-in was started in another browser, so your account was not connected";
            return Err(Error::Forbidden(problem.into()));
        }
        Ok(pending)
    }

    /// `query` is the one that the browser came back with.
    pub async fn finish_sign_in(
        &self,
        who: &Principal,
        server: &Server,
        pending: Pending,
        query: &str,
    ) -> Result<(), Error> {
        if server.revision != pending.revision {
            return Err(Error::Conflict(
                "the server was changed during this sign-in; start it again",
            ));
        }
        let steps = self.steps_for(server, None).await.map_err(|failure| refusal(who, failure))?;
        let finished = steps.finish(pending.oauth, &format!("?{query}")).await;
        let grant = finished.map_err(|error| refusal(who, ConnectFailure::of(server, &error)))?;
        self.servers.replace_sign_in(who, server, Some(to_json(&grant).as_bytes())).await
    }
}
