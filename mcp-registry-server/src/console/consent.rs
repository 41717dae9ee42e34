//! `/oauth/authorize`: a person allows an MCP client to act for them, or refuses.
//!
//! The identity provider only signs a browser in to the console, and hears of no client. A code comes
//! from this page's form alone, so a consent that the provider remembers can never connect a client.

use std::sync::Arc;

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use http::{StatusCode, request::Parts};

use super::{
    page::{Frame, Reply, Section, html},
    request::{ConsoleRequest, SignedIn},
    single_sign_on,
    text::{self, url_encoded},
};
use crate::{
    PublicUrl, Server,
    identity::{CodeChallenge, Consent, OAuthError, RedirectUri},
    oauth::Parameters,
};

#[derive(Template)]
#[template(path = "consent.html")]
struct Question<'a> {
    request: &'a ConsoleRequest,
    consent: &'a Consent,
    /// The servers at which the client would act under the person's own account.
    own_servers: Vec<Arc<Server>>,
    /// This page's path and query, encoded for the sign-in page to come back to.
    here: String,
    /// The name of each other project that the person belongs to, and the link that switches to it.
    other_projects: Vec<(String, String)>,
}

#[derive(Template)]
#[template(path = "consent_refused.html")]
struct Refused {
    problem: String,
    /// Where the client is, and the link that tells it what went wrong.
    client_redirect: Option<(String, String)>,
}

#[derive(Template)]
#[template(path = "consent_servers.html")]
struct Offer<'a> {
    request: &'a ConsoleRequest,
    consent: &'a Consent,
    servers: Vec<Arc<Server>>,
}

/// How the client gets its answer.
struct ClientRedirect {
    redirect_uri: RedirectUri,
    state: Option<String>,
    issuer: String,
}

impl ClientRedirect {
    fn with(&self, answer: &[(&str, &str)]) -> String {
        let state = self.state.as_deref().map(|state| ("state", state));
        self.redirect_uri.with(answer.iter().copied().chain(state).chain([("iss", &*self.issuer)]))
    }
}

/// Shows the question, and takes the answer. Consent is asked for every time.
pub(super) async fn authorize(request: SignedIn, parts: Parts) -> Reply {
    let mut client_redirect = None;
    match ask_or_answer(&request, &parts, &mut client_redirect).await {
        Ok(response) => Ok(response),
        Err(OAuthError::Registry(error)) => Err(error.into()),
        // Anyone can register any address, so nobody is sent to one without a click.
        Err(OAuthError::Refused(code, problem)) => {
            let client_redirect = client_redirect.map(|way: ClientRedirect| {
                let link = way.with(&[("error", code), ("error_description", &problem)]);
                (way.redirect_uri.destination().to_owned(), link)
            });
            let refused = Refused { problem: text::sentence(&problem), client_redirect };
            Ok((StatusCode::BAD_REQUEST, page(&request, &refused)).into_response())
        }
    }
}

/// Sets `client_redirect` as soon as the redirect URI is known to be the client's.
async fn ask_or_answer(
    request: &ConsoleRequest,
    parts: &Parts,
    client_redirect: &mut Option<ClientRedirect>,
) -> Result<Response, OAuthError> {
    let ConsoleRequest { registry, who, .. } = request;
    let raw_query = parts.uri.query().unwrap_or_default();
    let query = Parameters::parse(raw_query.as_bytes())?;
    let issuer = PublicUrl::of(registry.config(), parts).map_err(crate::Error::from)?;
    let client = registry.authorizations.client(who, query.require("client_id")?).await?;
    let redirect_uri = client.redirect_uri(query.get("redirect_uri"))?;
    let client_redirect = client_redirect.insert(ClientRedirect {
        redirect_uri: redirect_uri.clone(),
        state: query.get("state").map(Into::into),
        issuer: issuer.to_string(),
    });
    let code_challenge = CodeChallenge::of_request(|name| query.require(name))?;
    let server = server(&query, &issuer)?;
    let consent = Consent { client, redirect_uri, issuer, server, code_challenge };

    let answer = match request.posted.text("decision") {
        "allow" => {
            let mut servers = own_servers(request, &consent).await?;
            servers.retain(|server| server.own_sign_in(who).is_none());
            if !servers.is_empty() && !request.posted.has("offered") {
                return Ok(page(request, &Offer { request, consent: &consent, servers }));
            }
            let code = registry.authorizations.allow(who, &consent).await?;
            client_redirect.with(&[("code", code.expose())])
        }
        "deny" => client_redirect.with(&[("error", "access_denied")]),
        _ => {
            let here = format!("/oauth/authorize?{raw_query}");
            let switch = single_sign_on::link(registry, &request.base, &here).unwrap_or_default();
            let projects = registry.identity.projects_of_person(who).await?.into_iter();
            let others = projects.filter(|(id, _)| id != who.project_id());
            let other_projects =
                others.map(|(id, name)| (name, format!("{switch}&project={id}"))).collect();
            let (here, own_servers) = (url_encoded(&here), own_servers(request, &consent).await?);
            return Ok(page(
                request,
                &Question { request, consent: &consent, own_servers, here, other_projects },
            ));
        }
    };
    Ok(Redirect::to(&answer).into_response())
}

async fn own_servers(
    request: &ConsoleRequest,
    consent: &Consent,
) -> Result<Vec<Arc<Server>>, crate::Error> {
    let who = &request.who;
    let mut servers = request.registry.project_servers(who).await?;
    servers.retain(|server| {
        let is_meant = consent
            .server
            .as_ref()
            .is_none_or(|it| *it == server.id || *it == server.settings.name);
        is_meant && server.has_each_user_sign_in() && server.is_usable_by(who)
    });
    Ok(servers)
}

fn server(query: &Parameters, issuer: &PublicUrl) -> Result<Option<String>, OAuthError> {
    query.get("resource").map_or(Some(None), |resource| issuer.server_in(resource)).ok_or_else(
        || {
            let problem =
                format!("the client asks for a `resource` other than the gateway at {issuer}/mcp");
            OAuthError::new("invalid_target", problem)
        },
    )
}

/// A page without the console's navigation, since the person is on their way to the client.
fn page(request: &ConsoleRequest, body: &impl Template) -> Response {
    let (base, title) = (&*request.base, "Connect a client");
    Frame { base, request: None, section: Section::Other, title, body: html(body) }.respond()
}
