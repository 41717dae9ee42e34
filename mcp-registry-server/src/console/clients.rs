//! The clients that act for whoever is signed in.

use askama::Template;

use super::{
    page::{Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::{
    api::extract::Path,
    identity::RedirectUri,
    store::{StoredAuthorization, rfc3339},
};

#[derive(Template)]
#[template(path = "clients.html")]
struct Clients<'a> {
    request: &'a ConsoleRequest,
    clients: Vec<StoredAuthorization>,
    pager: Pager,
}

fn destination(client: &StoredAuthorization) -> String {
    RedirectUri::parse(&client.redirect_uri).map(|uri| uri.destination().into()).unwrap_or_default()
}

fn time(milliseconds: &i64) -> String {
    rfc3339(*milliseconds)
}

pub(super) async fn list(request: SignedIn) -> Reply {
    let clients = request.registry.authorizations.list(&request.who).await?;
    let (clients, pager) = Pager::cut(&request.query, clients);
    let page = Clients { request: &request, clients, pager };
    Ok(request.page(Section::Clients, "Clients", &page))
}

pub(super) async fn disconnect(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    request.registry.authorizations.disconnect(&request.who, &id).await?;
    Ok(request.redirect("/clients?done=disconnected"))
}
