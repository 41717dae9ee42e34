//! Signing in and out.

use askama::Template;
use axum::{
    Extension,
    extract::{Request, State},
    response::{IntoResponse, Redirect, Response},
};
use http::Uri;
use mcp_core::{Secret, registry::InvalidInput};

use super::{
    browser::{self, Base},
    form::{Fields, Form},
    page::{Frame, Reply, Section, html},
    single_sign_on,
};
use crate::{Error, Registry};

/// The field for the API key. No other form has it, so it can be added to any of them.
pub(super) const KEY_FIELD: &str = "key";

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    form: &'a Form,
    /// A form that was sent after its sign-in had ended. It is sent again with the key.
    interrupted: Option<&'a Fields>,
    single_sign_on: Option<String>,
}

/// `next` is the page to come back to from the identity provider.
pub(super) fn page(
    registry: &Registry,
    base: &str,
    next: &str,
    form: &Form,
    interrupted: Option<&Fields>,
) -> Response {
    let single_sign_on = single_sign_on::link(registry, base, next);
    let body = html(&SignIn { form, interrupted, single_sign_on });
    form.with_status(
        Frame { base, request: None, section: Section::Other, title: "Sign in", body }.respond(),
    )
}

pub(super) async fn show(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    uri: Uri,
) -> Response {
    page(&registry, &base, Fields::of_query(&uri).text("next"), &Form::default(), None)
}

/// A ticket for the key that was typed, or the sign-in form with the reason for none.
pub(super) async fn exchange_key(
    registry: &Registry,
    posted: &Fields,
    origin: &str,
) -> Result<Secret, Form> {
    registry.identity.sign_in(posted.text(KEY_FIELD), origin).await.map_err(|error| {
        let error = match error {
            Error::Unauthorized(why) => {
                InvalidInput::new(KEY_FIELD, why.trim_start_matches("this ")).into()
            }
            other => other,
        };
        Form::refused(Fields::default(), &error)
    })
}

pub(super) async fn sign_in(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    request: Request,
) -> Reply {
    let (origin, query) = (browser::origin(&request), Fields::of_query(request.uri()));
    let posted = Fields::read(&registry, request.into_body()).await?;
    let ticket = match exchange_key(&registry, &posted, &origin).await {
        Ok(ticket) => ticket,
        Err(form) => return Ok(page(&registry, &base, query.text("next"), &form, None)),
    };
    let next = path_after_sign_in(query.text("next"));
    let cookie = browser::set_cookie(&registry, ticket.expose(), &origin, &base);
    Ok((cookie, Redirect::to(&format!("{base}{next}"))).into_response())
}

pub(super) fn path_after_sign_in(wanted: &str) -> &str {
    if is_our_path(wanted) { wanted } else { "/servers" }
}

/// A browser takes `//host` and `/\host` for another site.
fn is_our_path(path: &str) -> bool {
    let starts_with_word =
        path.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    starts_with_word && path.is_ascii() && path.parse::<Uri>().is_ok()
}

/// It works from any tab, also one that was opened under an earlier sign-in.
pub(super) async fn sign_out(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    request: Request,
) -> Reply {
    let (origin, headers) = (browser::origin(&request), request.into_parts().0.headers);
    match registry.identity.sign_out(browser::ticket(&registry, &headers).unwrap_or_default()).await
    {
        Ok(()) | Err(Error::Unauthorized(_)) => {}
        Err(error) => return Err(error.into()),
    }
    let removal = browser::set_cookie(&registry, "", &origin, &base);
    Ok((removal, Redirect::to(&format!("{base}/sign-in"))).into_response())
}
