//! Whose tokens a server with `signIn` is used with, and where those may go.

use mcp_core::registry::{ConnectStage, Role, SignInMode};
use sha2::{Digest, Sha256};

use super::{ConnectFailure, Credentials, Server, Servers};
use crate::{
    CallError, Error, PublicUrl,
    identity::Principal,
    store::{Change, EVERYONE, UpstreamSignIn, random_bytes},
};

impl Server {
    pub(crate) fn has_each_user_sign_in(&self) -> bool {
        self.settings.sign_in == Some(SignInMode::EachUser)
    }

    pub(crate) fn check_signs_in(&self) -> Result<(), Error> {
        self.settings
            .http()
            .map(drop)
            .ok_or(Error::Conflict("only a server at a URL has a sign-in"))
    }

    /// Each user signs in for themselves. Sharing a sign-in, or choosing how, takes an editor.
    pub(crate) fn check_may_sign_in(&self, who: &Principal) -> Result<(), Error> {
        who.require(if self.has_each_user_sign_in() { Role::Caller } else { Role::Editor })
    }

    /// Tokens go only to the URL that they were issued for. The query is left out, as it is from the
    /// resource indicator.
    fn token_destination(&self) -> String {
        let url = self.settings.http().map(|http| http.url.origin() + http.url.expose_url().path());
        hex::encode(Sha256::digest(url.unwrap_or_default()))
    }

    /// The caller's own sign-in, if it was made for the server's present URL.
    pub(crate) fn own_sign_in<'a>(&self, who: &'a Principal) -> Option<&'a UpstreamSignIn> {
        who.upstream_sign_in(&self.id).filter(|it| it.destination == self.token_destination())
    }

    /// Who owns the tokens that `who` may get or end.
    pub(crate) fn token_owner(&self, who: &Principal) -> Result<i64, Error> {
        match self.settings.sign_in {
            Some(SignInMode::EachUser) => Ok(who.id()),
            Some(_) => self.check_may_sign_in(who).map(|()| EVERYONE),
            None => Err(Error::Conflict("this server has no `signIn`; an editor can set it")),
        }
    }
}

impl Credentials {
    /// The caller's own sign-in where each user has one, and otherwise `self`.
    pub fn or_sign_in(self, who: &Principal, server: &Server) -> Result<Self, ConnectFailure> {
        if !server.has_each_user_sign_in() {
            return Ok(self);
        }
        let sign_in =
            server.own_sign_in(who).ok_or_else(|| ConnectFailure::needs_sign_in(server))?;
        Ok(Self::SignedIn(sign_in.clone()))
    }
}

impl PublicUrl {
    pub(crate) fn sign_in_page(&self, server: &Server) -> String {
        format!("{self}/p/{}/servers/{}/sign-in", server.project_id, server.id)
    }

    /// It names whom it is for, and gives nobody anything.
    pub(crate) fn sign_in_link(&self, who: &Principal, server: &Server) -> String {
        format!("{}?for={}", self.sign_in_page(server), who.id())
    }
}

impl ConnectFailure {
    pub fn needs_sign_in(server: &Server) -> Self {
        let message =
            format!("the server needs a sign-in; run `mcp-registry sign-in {}`", server.id);
        Self { needs_sign_in: true, ..Self::new(ConnectStage::Token, message) }
    }
}

impl CallError {
    pub fn sign_in_required(server_name: &str) -> Self {
        let message = format!(
            "MCP server `{server_name}` needs a sign-in; `mcp-registry sign-in` starts one"
        );
        Self::SignInRequired { server_name: server_name.into(), message }
    }
}

impl Servers {
    /// The sign-in that a session with these credentials uses, if there is one.
    pub async fn sign_in_for(
        &self,
        server: &Server,
        credentials: &Credentials,
    ) -> Result<Option<UpstreamSignIn>, Error> {
        Ok(match (credentials, server.settings.sign_in) {
            (Credentials::SignedIn(own), _) => Some(own.clone()),
            (_, Some(SignInMode::Shared)) => {
                let shared = self.store.upstream_sign_ins(EVERYONE).await?.remove(&server.id);
                shared.filter(|it| it.destination == server.token_destination())
            }
            _ => None,
        })
    }

    /// The sign-in that this caller's requests would use.
    pub async fn current_sign_in(
        &self,
        who: &Principal,
        server: &Server,
    ) -> Result<Option<UpstreamSignIn>, Error> {
        match Credentials::Stored.or_sign_in(who, server) {
            Ok(credentials) => self.sign_in_for(server, &credentials).await,
            Err(_) => Ok(None),
        }
    }

    /// Stores a new sign-in, or with `None` ends the present one. Sessions with the old tokens end.
    pub async fn replace_sign_in(
        &self,
        who: &Principal,
        server: &Server,
        tokens: Option<&[u8]>,
    ) -> Result<(), Error> {
        let (mut write, mut current) =
            self.begin_if_unchanged(server).await?.ok_or(Error::StaleRevision)?;
        // Their access may have ended while they were at the server's page.
        let who = &who.reload().await?;
        let owner_id = server.token_owner(who)?;
        let action = match tokens {
            Some(tokens) => {
                let (server_id, destination) = (server.id.clone(), server.token_destination());
                let id = i64::from_be_bytes(random_bytes());
                write
                    .put_upstream_sign_in(
                        &UpstreamSignIn { id, server_id, owner_id, destination },
                        who.id(),
                        tokens,
                    )
                    .await?;
                "server.sign_in"
            }
            None if write.delete_upstream_sign_in(&server.id, owner_id).await? => "server.sign_out",
            None => return Ok(()),
        };
        let change = if owner_id == EVERYONE {
            (current.revision, current.connected) = (current.revision + 1, false);
            write.update_server(current.columns()?).await?;
            current.change()
        } else {
            Change::Key { id: owner_id }
        };
        write.commit(change, who.event(action, server.target())).await
    }
}
