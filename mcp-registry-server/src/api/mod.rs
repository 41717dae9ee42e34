//! The REST API. Each handler carries its path and its OpenAPI description, and is listed here.

mod audit;
mod calls;
pub(crate) mod extract;
mod groups;
mod keep_alive;
mod keys;
pub(crate) mod limits;
mod operations;
mod people;
mod project_file;
mod projects;
mod servers;
mod sign_in;
mod tools;

use axum::{
    Json, Router,
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
    routing::get,
};
use http::{HeaderValue, header::CACHE_CONTROL};
use mcp_core::registry::{Failure, Success};
use utoipa::openapi::{
    Content, OpenApi, Ref, ResponseBuilder,
    security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{Error, Registry};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "MCP registry", description = "Registers MCP servers and discovers their tools."),
    components(schemas(Failure)),
    security(("bearer" = []), ("header" = [])),
)]
struct Document;

/// A result in the envelope of a success.
pub(crate) struct Data<T>(pub T);

pub(crate) type Reply<T> = Result<Data<T>, Error>;

impl<T: serde::Serialize> IntoResponse for Data<T> {
    fn into_response(self) -> Response {
        // Replies hold credentials, and a cache does not know that `CONFIDENT_API_KEY` is one.
        let no_store = [(CACHE_CONTROL, HeaderValue::from_static("no-store"))];
        (no_store, Json(Success::new(self.0))).into_response()
    }
}

/// With a `registry`, the routes are held to its limits.
fn described_routes(registry: Option<&Registry>) -> OpenApiRouter<Registry> {
    let mut queries = OpenApiRouter::new()
        .routes(routes!(servers::list_servers, servers::create_server))
        .routes(routes!(servers::create_servers))
        .routes(routes!(servers::get_server, servers::update_server, servers::delete_server))
        .routes(routes!(servers::compare_server))
        .routes(routes!(servers::trust_server))
        .routes(routes!(tools::review_tools))
        .routes(routes!(tools::tool_history))
        .routes(routes!(tools::approve_tools))
        .routes(routes!(tools::withdraw_approval))
        .routes(routes!(tools::last_discovery))
        .routes(routes!(calls::list_calls))
        .routes(routes!(calls::count_calls))
        .routes(routes!(audit::list_events))
        .routes(routes!(groups::list_groups, groups::create_group))
        .routes(routes!(groups::get_group, groups::update_group, groups::delete_group))
        .routes(routes!(sign_in::sign_in_link))
        .routes(routes!(people::list_people))
        .routes(routes!(people::update_person))
        .routes(routes!(project_file::dump))
        .routes(routes!(project_file::apply))
        .routes(routes!(projects::get_organization))
        .routes(routes!(projects::list_projects, projects::create_project))
        .routes(routes!(projects::get_project, projects::update_project, projects::delete_project))
        .routes(routes!(keys::list_keys, keys::create_key))
        .routes(routes!(keys::get_key, keys::update_key, keys::delete_key))
        .routes(routes!(keys::rotate_key));
    if let Some(registry) = registry {
        queries = queries
            .route_layer(from_fn_with_state(registry.clone(), limits::unless_database_is_lost));
    }
    let mut management = queries.routes(routes!(servers::connect_server));
    if let Some(registry) = registry {
        management =
            management.route_layer(from_fn_with_state(registry.clone(), limits::within_limits));
    }
    OpenApiRouter::with_openapi(<Document as utoipa::OpenApi>::openapi())
        .merge(management)
        .routes(routes!(tools::call_tool))
        .routes(routes!(tools::search_tools))
        .routes(routes!(operations::check_health))
        .routes(routes!(operations::check_ready))
        .route("/openapi.json", get(operations::describe))
        .route("/metrics", get(operations::read_metrics))
}

pub(crate) fn routes(registry: &Registry) -> Router<Registry> {
    described_routes(Some(registry)).into()
}

/// The OpenAPI description of the REST API, as JSON.
pub fn openapi() -> String {
    let mut document = described_routes(None).into_openapi();
    add_what_all_routes_share(&mut document);
    document.to_pretty_json().expect("the description has a JSON form")
}

fn add_what_all_routes_share(document: &mut OpenApi) {
    document.components.get_or_insert_default().add_security_schemes_from_iter([
        ("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))),
        ("header", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("CONFIDENT_API_KEY")))),
    ]);
    let failure = |description| {
        let content = Content::new(Some(Ref::from_schema_name("Failure")));
        ResponseBuilder::new().description(description).content("application/json", content).into()
    };
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            let responses = &mut operation.responses.responses;
            responses.insert("4XX".into(), failure("Refused, and nothing was changed."));
            responses.insert("5XX".into(), failure("A fault in the registry or its database."));
        }
    }
}
