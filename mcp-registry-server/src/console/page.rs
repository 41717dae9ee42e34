//! The frame around every page, and the page that explains an error.

use std::sync::Arc;

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;

use super::{assets, text::sentence, visit::Visit};
use crate::{Error, request_id};

pub(super) type Reply = Result<Response, Refusal>;

/// The entry of the main navigation under which a page belongs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Servers,
    Gateway,
    Calls,
    Keys,
    Other,
}

#[derive(Template)]
#[template(path = "frame.html")]
pub(super) struct Frame<'a> {
    pub base: &'a str,
    pub visit: Option<&'a Visit>,
    pub section: Section,
    pub title: &'a str,
    pub body: String,
}

impl Frame<'_> {
    pub(super) fn respond(&self) -> Response {
        Html(html(self)).into_response()
    }

    fn asset(&self, name: &str) -> String {
        format!("{}/assets/{name}?{}", self.base, *assets::VERSION)
    }

    /// What the last form did. The address only picks a sentence, so no link can supply its own.
    fn notice(&self) -> Option<&'static str> {
        Some(match self.visit?.query.text("done") {
            "saved" => "Saved.",
            "connected" => "Connected. Pick a tool to try it.",
            "deleted" => "The server is deleted.",
            "approved" => "Approved.",
            "revoked" => "The key is revoked.",
            _ => return None,
        })
    }
}

pub(super) fn html(template: &impl Template) -> String {
    template.render().expect("our templates write to a string, and call nothing that fails")
}

impl Visit {
    pub(super) fn page(&self, section: Section, title: &str, body: &impl Template) -> Response {
        Frame { base: &self.base, visit: Some(self), section, title, body: html(body) }.respond()
    }
}

/// An error on its way to the layer that knows whose page to show it on.
#[derive(Clone)]
pub(super) struct Refusal(Arc<Error>);

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(Arc::new(error.into()))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.0.log_cause();
        (self.0.status_and_code().0, axum::Extension(self)).into_response()
    }
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct Explanation<'a> {
    base: &'a str,
    title: &'a str,
    message: String,
    request_id: Option<String>,
}

/// Turns a [`Refusal`] into a page, and leaves any other response alone.
pub(super) fn explain_refusal(response: Response, base: &str, visit: Option<&Visit>) -> Response {
    let Some(Refusal(error)) = response.extensions().get() else { return response };
    let status = response.status();
    let title = match status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let request_id = request_id::current().filter(|_| status.is_server_error());
    let body =
        html(&Explanation { base, title, message: sentence(&error.to_string()), request_id });
    (status, Frame { base, visit, section: Section::Other, title, body }.respond()).into_response()
}

/// Asks before something that cannot be undone. It posts to its own address.
#[derive(Template)]
#[template(path = "confirmation.html")]
pub(super) struct Confirmation<'a> {
    pub visit: &'a Visit,
    pub verb: &'a str,
    pub name: &'a str,
    pub consequence: &'a str,
    pub back: &'a str,
}
