//! A sign-in between the person's leaving for the issuer and their coming back.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Grant, SignIn};
use crate::{
    Secret,
    connect::{
        Error,
        auth::{
            discovery::is_tenant_of,
            exchange::is_error_code,
            fetch::{Fetcher, forbidden},
        },
    },
    registry::exposed::exposed,
};

/// A sign-in that has begun. Another process can finish it. Its serialized form holds secrets.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingSignIn {
    pub(super) state: String,
    #[serde(serialize_with = "exposed")]
    pub(super) verifier: Secret,
    pub(super) redirect_uri: String,
    /// The issuer has promised to name itself in its answer.
    pub(super) expects_issuer: bool,
    /// All but the tokens.
    pub(super) grant: Grant,
}

impl PendingSignIn {
    /// The `state` parameter that the browser will come back with.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// The authorization server that the person is sent to.
    pub fn issuer(&self) -> &str {
        &self.grant.issuer
    }

    /// Redeems the code in the URL that the browser came back to.
    pub(super) async fn finish(
        self,
        settings: &SignIn,
        fetcher: &Fetcher,
        callback: &str,
    ) -> Result<Grant, Error> {
        let code = self.read_code(callback)?;
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", self.verifier.expose()),
            ("redirect_uri", &self.redirect_uri),
        ];
        Ok(self.grant.exchange(settings, fetcher, &fields).await?)
    }

    /// Checks that the answer is to our request and from our issuer (RFC 9207), and only then reads it.
    fn read_code(&self, callback: &str) -> Result<String, Error> {
        let url = Url::parse(&self.redirect_uri).and_then(|base| base.join(callback)).ok();
        let value = |name| parameter(url.as_ref()?, name);
        if value("state").as_ref() != Some(&self.state) {
            return Err(forbidden("the browser came back from another sign-in".into()));
        }
        let expected = self.issuer();
        let is_other = |issuer: String| issuer != expected && !is_tenant_of(&issuer, expected);
        if value("iss").map_or(self.expects_issuer, is_other) {
            return Err(forbidden(format!(
                "the browser came back without proof that it was at the issuer {expected}"
            )));
        }
        value("code").ok_or_else(|| match value("error").filter(|code| is_error_code(code)) {
            Some(code) => Error::token(format!("the sign-in was refused with `{code}`")),
            None => Error::token("the browser came back without a code"),
        })
    }
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
