use axum::extract::State;
use http::request::Parts;
use mcp_core::registry::{SignInLink, Success};

use super::{Data, Reply, extract::Path, servers::ServerId};
use crate::{Principal, PublicUrl, Registry};

/// Get the link at which this caller signs in to a server
///
/// For any role, and the server may be given by its name. A server that shares one sign-in, or has no `signIn` yet, needs an editor.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/sign-in",
    tag = "tools",
    params(ServerId),
    responses((status = OK, description = "Done.", body = Success<SignInLink>)),
)]
pub async fn sign_in_link(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    request: Parts,
) -> Reply<SignInLink> {
    let server = registry.usable_server(&who, &id).await?;
    server.check_signs_in()?;
    server.check_may_sign_in(&who)?;
    let url = PublicUrl::of(registry.config(), &request)?.sign_in_link(&who, &server);
    Ok(Data(SignInLink { url }))
}
