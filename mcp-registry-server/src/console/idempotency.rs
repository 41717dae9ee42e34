//! One form is one action, however often it is sent.
//!
//! The answer to a form is always a redirect. If a handler answers with a page, that page is kept and
//! the redirect leads to it, so a reload or the Back button sends nothing. A route that takes a form
//! must therefore take `GET` too.

use std::sync::Arc;

use axum::{
    body::to_bytes,
    extract::Request,
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use http::{HeaderValue, StatusCode, Uri, header};
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::{
    form::digest,
    page::{self, Reply},
    request::ConsoleRequest,
};
use crate::{Error, identity::Submission, request_id};

/// The query parameter that names a kept page.
pub(super) const SENT: &str = "sent";
/// The frame shows a notice while the address has this fragment.
const REPEATED: &str = "#repeated";

/// What a handler answered.
#[derive(Serialize, Deserialize)]
struct Answer {
    status: u16,
    location: Option<String>,
    html: String,
    /// The id of the forms in `html`. Each time that the page is shown, they get a new one.
    form_id: String,
}

impl Answer {
    async fn of(response: Response, request: &ConsoleRequest) -> Result<Self, Error> {
        let (parts, body) = page::render_error(response, &request.base, Some(request)).into_parts();
        let html =
            to_bytes(body, usize::MAX).await.map_err(|error| Error::Internal(error.into()))?;
        let location = parts.headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
        Ok(Self {
            status: parts.status.as_u16(),
            location: location.map(str::to_owned),
            html: String::from_utf8_lossy(&html).into_owned(),
            form_id: request.form_id.clone(),
        })
    }

    fn respond(self, request: &ConsoleRequest, fragment: &str) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        match self.location {
            Some(location) => (status, [(header::LOCATION, location + fragment)]).into_response(),
            None => {
                (status, Html(self.html.replace(&self.form_id, &request.form_id))).into_response()
            }
        }
    }

    /// Leads to what the handler wanted to show.
    fn redirect(self, request: &ConsoleRequest, uri: &Uri, id: &str, fragment: &str) -> Response {
        if self.location.is_some() {
            return self.respond(request, fragment);
        }
        let pairs = uri.query().unwrap_or_default().split('&');
        let pairs = pairs.filter(|pair| !pair.is_empty() && pair.split('=').next() != Some(SENT));
        let query: String = pairs.flat_map(|pair| [pair, "&"]).collect();
        let (base, path) = (&request.base, uri.path());
        Redirect::to(&format!("{base}{path}?{query}{SENT}={id}{fragment}")).into_response()
    }
}

impl ConsoleRequest {
    fn submission<'a>(&'a self, id: &'a str) -> Submission<'a> {
        self.registry.identity.submission(self.ticket.expose(), id)
    }

    /// The forms of a page share one id, so their address and content tell them apart.
    fn submission_id(&self, uri: &Uri) -> String {
        let content = serde_json::json!([
            self.who.id(),
            uri.to_string(),
            Vec::from_iter(self.posted.typed())
        ]);
        digest(&content)
    }

    async fn kept_answer(&self, id: &str) -> Result<Option<Answer>, Error> {
        let reply = self.submission(id).reply().await?;
        Ok(reply.and_then(|reply| serde_json::from_slice(&reply).ok()))
    }
}

/// Passes a request to its handler, unless it is a form that was sent before or asks for a kept page.
pub(super) async fn handle(request: &Arc<ConsoleRequest>, incoming: Request, next: Next) -> Reply {
    if incoming.method().is_safe() {
        let kept = match request.query.text(SENT) {
            "" => None,
            id => request.kept_answer(id).await?,
        };
        return Ok(match kept {
            Some(answer) => answer.respond(request, ""),
            None => next.run(incoming).await,
        });
    }
    // In a task of its own: on a second click, the browser hangs up on the first.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let (owned, uri) = (request.clone(), incoming.uri().clone());
    let work = async move { drop(sender.send(carry_out(&owned, incoming, next).await)) };
    let id = request_id::current().and_then(|id| HeaderValue::try_from(id).ok());
    let id = id.unwrap_or(HeaderValue::from_static(""));
    request.registry.background.spawn_until_halted(request_id::scope(id, work).in_current_span());
    if let Some(response) = receiver.await.map_err(|error| Error::Internal(error.into()))?? {
        return Ok(response);
    }
    let id = request.submission_id(&uri);
    let answer = request.kept_answer(&id).await?.ok_or(Error::Conflict(
        "this form was sent before, so it was not carried out again; its result is no longer kept",
    ))?;
    Ok(answer.redirect(request, &uri, &id, REPEATED))
}

/// `None` if the form was sent before.
async fn carry_out(
    request: &ConsoleRequest,
    incoming: Request,
    next: Next,
) -> Result<Option<Response>, Error> {
    let uri = incoming.uri().clone();
    let id = request.submission_id(&uri);
    let submission = request.submission(&id);
    if !submission.claim().await? {
        return Ok(None);
    }
    let answer = Answer::of(next.run(incoming).await, request).await?;
    let reply = serde_json::to_vec(&answer).expect("strings and numbers are JSON");
    Ok(Some(match submission.finish(&reply).await.inspect_err(Error::log_cause) {
        Ok(true) => answer.redirect(request, &uri, &id, ""),
        Ok(false) | Err(_) => answer.respond(request, ""),
    }))
}
