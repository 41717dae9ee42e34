//! The frame around every page, and the page that explains an error.

use std::sync::Arc;

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;

use super::{assets, idempotency, request::ConsoleRequest, text::sentence};
use crate::{Error, request_id};

pub(super) type Reply = Result<Response, ErrorPage>;

/// The entry of the main navigation under which a page belongs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Servers,
    Tools,
    Gateway,
    Clients,
    Calls,
    Groups,
    Keys,
    People,
    Audit,
    Other,
}

#[derive(Template)]
#[template(path = "frame.html")]
pub(super) struct Frame<'a> {
    pub base: &'a str,
    pub request: Option<&'a ConsoleRequest>,
    pub section: Section,
    pub title: &'a str,
    pub body: String,
}

impl Frame<'_> {
    pub(super) fn respond(&self) -> Response {
        Html(html(self)).into_response()
    }

    /// What the links of the frame begin with.
    fn home(&self) -> &str {
        self.request.map_or(self.base, |request| &request.project_path)
    }

    fn asset(&self, name: &str) -> String {
        format!("{}/assets/{name}?{}", self.base, *assets::VERSION)
    }

    /// What the last form did, and the class that colours it. The address only picks a sentence, so
    /// no link can supply its own.
    fn notice(&self) -> Option<(&'static str, &'static str)> {
        let request = self.request?;
        if request.query.has(idempotency::SENT) && !request.posted.has("form") {
            let lost = "The result of that form is no longer kept. Nothing was sent again.";
            return Some((lost, "warn"));
        }
        let done = match request.query.text("done") {
            "saved" => "Saved.",
            "added" => "The servers are added.",
            "disabled" => {
                return Some(("The server is disabled, so it was not connected.", "warn"));
            }
            "connected" => "Connected. Pick a tool to try it.",
            "held" => "Connected. Its new and changed tools await approval under Changes.",
            "deleted" => "The server is deleted.",
            "withdrawn" => "The approval is withdrawn.",
            "disconnected" => "The client is disconnected.",
            "group-deleted" => "The group is deleted.",
            "applied" => "The project now matches the file.",
            "revoked" => "The key is revoked.",
            _ => return None,
        };
        Some((done, "good"))
    }
}

pub(super) fn html(template: &impl Template) -> String {
    template.render().expect("our templates write to a string, and call nothing that fails")
}

impl ConsoleRequest {
    pub(super) fn page(&self, section: Section, title: &str, body: &impl Template) -> Response {
        Frame { base: &self.base, request: Some(self), section, title, body: html(body) }.respond()
    }
}

/// An error on its way to the layer that knows whose page to show it on.
#[derive(Clone)]
pub(super) struct ErrorPage(Arc<Error>);

impl<E: Into<Error>> From<E> for ErrorPage {
    fn from(error: E) -> Self {
        Self(Arc::new(error.into()))
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        self.0.log_cause();
        (self.0.status_and_code().0, axum::Extension(self)).into_response()
    }
}

#[derive(Template)]
#[template(path = "error.html")]
struct Explanation<'a> {
    home: &'a str,
    title: &'a str,
    explanation: String,
    request_id: Option<String>,
}

/// Gives an [`ErrorPage`] its HTML, and leaves any other response alone.
pub(super) fn render_error(
    response: Response,
    base: &str,
    request: Option<&ConsoleRequest>,
) -> Response {
    let Some(ErrorPage(error)) = response.extensions().get() else { return response };
    let status = response.status();
    let title = match status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let request_id = request_id::current().filter(|_| status.is_server_error());
    let home = request.map_or(base, |request| &request.project_path);
    let body =
        html(&Explanation { home, title, explanation: sentence(&error.to_string()), request_id });
    (status, Frame { base, request, section: Section::Other, title, body }.respond())
        .into_response()
}

/// Asks before something with wide effects. It posts to its own address.
#[derive(Template)]
#[template(path = "confirmation.html")]
pub(super) struct Confirmation<'a> {
    pub request: &'a ConsoleRequest,
    pub verb: &'a str,
    /// The rest of the question, with any name in quotes.
    pub object: &'a str,
    pub consequence: &'a str,
    pub back: &'a str,
}
