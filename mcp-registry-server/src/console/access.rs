//! Signing in and out.

use askama::Template;
use axum::{
    Extension,
    extract::{Request, State},
    response::{IntoResponse, Redirect, Response},
};
use http::Uri;
use mcp_core::registry::InvalidInput;

use super::{
    browser::{self, Base, Cookie},
    form::{Fields, Form},
    page::{Frame, Reply, Section, html},
    visit::Visiting,
};
use crate::{Error, Registry};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    form: &'a Form,
}

fn page(base: &str, form: &Form) -> Response {
    let body = html(&SignIn { form });
    form.with_status(
        Frame { base, visit: None, section: Section::Other, title: "Sign in", body }.respond(),
    )
}

pub(super) async fn show(Extension(Base(base)): Extension<Base>) -> Response {
    page(&base, &Form::default())
}

pub(super) async fn sign_in(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    request: Request,
) -> Reply {
    let (origin, query) = (browser::origin(&request), Fields::of_query(request.uri()));
    let posted = Fields::read(&registry, request.into_body()).await?;
    let ticket = match registry.sign_in(posted.text("key"), &origin).await {
        Ok(ticket) => ticket,
        Err(error) => {
            let error = match error {
                Error::Unauthorized(why) => {
                    InvalidInput::new("key", why.trim_start_matches("this ")).into()
                }
                other => other,
            };
            return Ok(page(&base, &Form::refused(Fields::default(), &error)));
        }
    };
    let next = Some(query.text("next")).filter(|path| is_our_path(path)).unwrap_or("/servers");
    let cookie = Cookie { ticket: ticket.expose(), project_id: None };
    let redirect = Redirect::to(&format!("{base}{next}"));
    Ok((cookie.header(&registry, &origin, &base), redirect).into_response())
}

/// A browser takes `//host` and `/\host` for another site.
fn is_our_path(path: &str) -> bool {
    let starts_with_word =
        path.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    starts_with_word && path.is_ascii() && path.parse::<Uri>().is_ok()
}

pub(super) async fn sign_out(visit: Visiting) -> Reply {
    visit.registry.sign_out(visit.ticket.expose()).await?;
    let removal = Cookie { ticket: "", project_id: None };
    let removal = removal.header(&visit.registry, &visit.origin, &visit.base);
    Ok((removal, visit.redirect("/sign-in")).into_response())
}
