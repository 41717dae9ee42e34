use axum::extract::State;
use mcp_core::registry::{Person, PersonList, PersonUpdate, Success};

use super::{
    Data, Reply,
    extract::{Body, Path},
};
use crate::{Principal, Registry};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PersonId {
    /// The person's id or name.
    person: String,
}

/// List the people who have signed in to the project
#[utoipa::path(
    get,
    path = "/v2/people",
    tag = "people",
    responses((status = OK, description = "Done.", body = Success<PersonList>)),
)]
pub async fn list_people(State(registry): State<Registry>, who: Principal) -> Reply<PersonList> {
    Ok(Data(PersonList { people: registry.list_people(&who).await? }))
}

/// Disable or enable a person
#[utoipa::path(
    put,
    path = "/v2/people/{person}",
    tag = "people",
    params(PersonId),
    request_body = PersonUpdate,
    responses((status = OK, description = "Done.", body = Success<Person>)),
)]
pub async fn update_person(
    State(registry): State<Registry>,
    who: Principal,
    Path(PersonId { person }): Path<PersonId>,
    Body(update): Body<PersonUpdate>,
) -> Reply<Person> {
    registry.set_person_disabled(&who, &person, update.disabled).await.map(Data)
}
