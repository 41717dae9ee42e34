//! Chooses the OAuth client that a person signs in with.

use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;

use super::authorize::Authorization;
use crate::{
    HttpUrl, Secret,
    connect::{
        Error,
        auth::exchange::{Client, token_error},
        http_client::one_header,
    },
    http_url::is_loopback,
};

#[derive(Deserialize)]
struct Registration {
    client_id: String,
    client_secret: Option<Secret>,
    token_endpoint_auth_method: Option<String>,
}

impl Authorization<'_> {
    /// The configured client, or else the metadata document, or else a newly registered one.
    /// `None` if the provider was only a guess, and is not there.
    pub(super) async fn client(
        &self,
        redirect_uri: &HttpUrl,
        scope: &str,
    ) -> Result<Option<Client>, Error> {
        let Self { settings, provider, .. } = self;
        let token_url = provider.endpoint("token_endpoint")?;
        let takes_documents = provider.has_flag("client_id_metadata_document_supported");
        let document = settings.client_metadata_url.as_ref().filter(|_| takes_documents);
        let (id, secret, method) = match (&settings.client_id, document) {
            (Some(id), _) => (id.clone(), settings.client_secret.clone(), None),
            (None, Some(document)) => (document_id(document)?, None, None),
            (None, None) => match self.register(redirect_uri, scope).await? {
                Some(it) => (it.client_id, it.client_secret, it.token_endpoint_auth_method),
                None => return Ok(None),
            },
        };
        Ok(Some(Client {
            token_url,
            id,
            secret: secret.filter(|it| !it.expose().is_empty()),
            secret_in_form: match method.as_deref() {
                Some("client_secret_basic") => false,
                Some("client_secret_post") => true,
                _ => provider.wants_secret_in_form(),
            },
            resource: Some(provider.resource.clone()),
        }))
    }

    /// Dynamic client registration (RFC 7591).
    async fn register(
        &self,
        redirect_uri: &HttpUrl,
        scope: &str,
    ) -> Result<Option<Registration>, Error> {
        const WHAT: &str = "registration endpoint";
        let provider = self.provider;
        if provider.metadata.get("registration_endpoint").is_none_or(|it| it.is_null()) {
            return Err(Error::token(format!(
                "the issuer {} does not register clients on request; register one there and give its id",
                provider.issuer
            )));
        }
        let url = provider.endpoint("registration_endpoint")?;
        let mut request = json!({
            "client_name": self.settings.client_name,
            "redirect_uris": [redirect_uri.expose()],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
            "application_type": if is_loopback(redirect_uri.expose_url()) { "native" } else { "web" },
        });
        if !scope.is_empty() {
            request["scope"] = scope.into();
        }
        let headers = one_header(CONTENT_TYPE, "application/json");
        let reply =
            self.fetcher.fetch(WHAT, &url, headers, Some(request.to_string().into())).await?;
        match reply.json::<Registration>() {
            Some(it) if reply.status.is_success() && !it.client_id.is_empty() => Ok(Some(it)),
            _ if provider.is_guessed => Ok(None),
            _ => Err(token_error(WHAT, &url, &reply).error),
        }
    }
}

/// The URL of a client metadata document as a client id, if it has the form that issuers demand.
fn document_id(document: &HttpUrl) -> Result<String, Error> {
    let url = document.expose_url();
    let is_plain =
        url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    if url.scheme() != "https" || url.path() == "/" || !is_plain {
        let reason = "the client metadata URL must be HTTPS, with a path and no user or fragment";
        return Err(Error::token(reason));
    }
    Ok(document.expose().to_owned())
}
