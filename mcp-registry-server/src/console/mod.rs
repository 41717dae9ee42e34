//! The web console: pages and forms over the methods of [`Registry`], with no rule of its own.
//!
//! Every page works without JavaScript, and no `GET` changes anything.

mod arguments;
mod assets;
mod audit;
mod browser;
mod calls;
mod changes;
mod clients;
mod command_line;
mod confinement;
mod consent;
mod editing;
mod form;
mod grants;
mod groups;
mod idempotency;
mod import;
mod key_editing;
mod keys;
mod login;
mod outcome;
mod page;
mod pager;
mod pasted;
mod people;
mod project_file;
mod projects;
mod request;
mod search;
mod server_sign_in;
mod servers;
mod settings;
mod single_sign_on;
mod snippets;
mod text;
mod tools;
mod trust;
mod try_tool;

use axum::{
    Router, middleware,
    routing::{get, post},
};

use crate::Registry;

/// Addresses that name no project. Each leads to that page of the key's own project.
const SHORT_LINKS: &[&str] = &[
    "/",
    "/servers",
    "/servers/{*rest}",
    "/tools",
    "/calls",
    "/clients",
    "/gateway",
    "/audit",
    "/file",
    "/groups",
    "/groups/{*rest}",
    "/keys",
    "/keys/{*rest}",
    "/people",
    "/projects",
];

pub(crate) fn routes(registry: &Registry) -> Router<Registry> {
    let short_links = SHORT_LINKS
        .iter()
        .fold(Router::new(), |routes, path| routes.route(path, get(projects::enter_own)));
    short_links
        .nest("/p/{project}", project_routes())
        .route("/oauth/callback", get(server_sign_in::callback))
        .route("/oauth/authorize", get(consent::authorize).post(consent::authorize))
        .route_layer(middleware::from_fn_with_state(registry.clone(), request::admit))
        .route("/sign-in", get(login::show).post(login::sign_in))
        .route("/oauth/oidc/start", get(single_sign_on::start))
        .route("/oauth/oidc/callback", get(single_sign_on::callback))
        .route("/sign-out", post(login::sign_out))
        .route_layer(middleware::from_fn(browser::protect))
        .route("/assets/{name}", get(assets::serve))
}

/// The pages of one project. Its id is in their address, so each tab stays in its own project.
fn project_routes() -> Router<Registry> {
    Router::new()
        .route("/", get(servers::list))
        .route("/servers", get(servers::list).post(editing::create))
        .route("/servers/new", get(editing::blank))
        .route("/servers/import", get(import::blank).post(import::add))
        .route("/servers/{id}", get(tools::list))
        .route("/servers/{id}/tool", get(try_tool::show).post(try_tool::send))
        .route("/servers/{id}/connect", get(tools::list).post(servers::connect))
        .route("/servers/{id}/trust", get(trust::show).post(trust::grant))
        .route("/servers/{id}/sign-in", get(server_sign_in::show).post(server_sign_in::submit))
        .route("/servers/{id}/use", get(snippets::for_server))
        .route("/servers/{id}/settings", get(editing::show).post(editing::save))
        .route("/servers/{id}/delete", get(servers::confirm_deletion).post(servers::delete))
        .route("/servers/{id}/changes", get(changes::show).post(changes::approve))
        .route("/servers/{id}/approve-all", get(changes::confirm_all).post(changes::approve_all))
        .route("/servers/{id}/withdraw", get(changes::confirm_withdrawal).post(changes::withdraw))
        .route("/tools", get(search::show))
        .route("/calls", get(calls::show))
        .route("/audit", get(audit::show))
        .route("/file", get(project_file::show).post(project_file::apply))
        .route("/groups", get(groups::list).post(groups::create))
        .route("/groups/new", get(groups::blank))
        .route("/groups/{id}", get(groups::show).post(groups::save))
        .route("/groups/{id}/delete", get(groups::confirm_deletion).post(groups::delete))
        .route("/gateway", get(snippets::for_project))
        .route("/clients", get(clients::list))
        .route("/clients/{id}/disconnect", get(clients::list).post(clients::disconnect))
        .route("/keys", get(keys::list).post(keys::create))
        .route("/keys/new", get(keys::blank))
        .route("/keys/{id}", get(key_editing::show).post(key_editing::save))
        .route("/keys/{id}/rotate", get(key_editing::confirm_rotation).post(key_editing::rotate))
        .route("/keys/{id}/valid", get(keys::list).post(keys::set_valid))
        .route("/keys/{id}/revoke", get(keys::confirm_revocation).post(keys::revoke))
        .route("/people", get(people::list))
        .route("/people/{id}/disable", get(people::confirm_disabling).post(people::disable))
        .route("/people/{id}/enable", get(people::list).post(people::enable))
        .route("/projects", get(projects::list).post(projects::create))
}
