//! Signing in to a server that wants OAuth.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use http::{Uri, request::Parts};
use mcp_core::registry::{InvalidInput, McpServerUpdate, SignInMode};

use super::{
    page::{Reply, Section},
    request::{ConsoleRequest, Id, SignedIn, project_path},
    text::{self, url_encoded},
};
use crate::{Error, Server, api::extract::Path, public_url::RequestAddress};

#[derive(Template)]
#[template(path = "server_sign_in.html")]
struct Page<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    origin: String,
    is_signed_in: bool,
    /// Set if the link was made for someone else: this page, encoded for the sign-in page to come back to.
    for_another: Option<String>,
}

/// A link names whom it was made for. Anyone else would sign in for themselves, and the client that
/// showed the link would go on asking.
fn is_for_another(request: &ConsoleRequest) -> bool {
    request.query.has("for") && request.query.text("for") != request.who.id().to_string()
}

pub(super) async fn show(
    request: SignedIn,
    Path(Id { id }): Path<Id>,
    uri: axum::extract::OriginalUri,
) -> Reply {
    let server = request.server(&id).await?;
    server.check_signs_in()?;
    // Another replica may just have stored the sign-in.
    let is_signed_in = request.query.text("done") == "signed-in"
        || request.query.text("done") != "signed-out"
            && request.registry.servers.current_sign_in(&request.who, &server).await?.is_some();
    let here = format!(
        "/p/{}/servers/{}/sign-in?{}",
        server.project_id,
        server.id,
        uri.query().unwrap_or_default()
    );
    let page = Page {
        request: &request,
        origin: server.settings.http().map(|http| http.url.origin()).unwrap_or_default(),
        server: &server,
        is_signed_in,
        for_another: is_for_another(&request).then(|| url_encoded(&here)),
    };
    Ok(request.page(Section::Servers, "Sign in to a server", &page))
}

pub(super) async fn submit(request: SignedIn, Path(Id { id }): Path<Id>, parts: Parts) -> Reply {
    let ConsoleRequest { registry, who, ticket, posted, .. } = &**request;
    if is_for_another(&request) {
        return Err(Error::Forbidden("this link was made for someone else".into()).into());
    }
    let mut server = request.server(&id).await?;
    server.check_signs_in()?;
    if posted.has("signOut") {
        registry.servers.replace_sign_in(who, &server, None).await?;
        return Ok(request.redirect(&format!("/servers/{}/sign-in?done=signed-out", server.id)));
    }
    if posted.has("signIn") {
        let mode: SignInMode =
            posted.text("signIn").parse().map_err(|it| InvalidInput::new("signIn", it))?;
        server = registry
            .update_server(who, &server.id, McpServerUpdate::new().sign_in(mode))
            .await?
            .into();
    }
    let address = RequestAddress::of(&parts).with_base_path(&request.base);
    let public_url = address.public_url(registry.config())?;
    let page = registry.upstreams.begin_sign_in(who, ticket, &server, &public_url).await?;
    Ok(Redirect::to(page.expose_url().as_str()).into_response())
}

/// Where a server's issuer sends the browser back to. OAuth makes this a `GET` that changes something.
pub(super) async fn callback(request: SignedIn, uri: Uri) -> Reply {
    let ConsoleRequest { registry, ticket, .. } = &**request;
    let pending =
        registry.upstreams.take_pending_sign_in(ticket, request.query.exact("state")).await?;
    let (who, _) =
        registry.identity.resume_sign_in(ticket.expose(), Some(&pending.project_id)).await?;
    let server = registry.usable_server(&who, &pending.server_id).await?;
    registry
        .upstreams
        .finish_sign_in(&who, &server, pending, uri.query().unwrap_or_default())
        .await?;
    // An editor's sign-in also finds the server's tools. The server's page shows a failure.
    if request.is_editor() && !server.settings.disabled {
        let _ = registry
            .connect_server(&who.reload().await?, &server.id)
            .await
            .inspect_err(Error::log_cause);
    }
    let project = project_path(&request.base, who.project_id());
    Ok(Redirect::to(&format!("{project}/servers/{}/sign-in?done=signed-in", server.id))
        .into_response())
}
