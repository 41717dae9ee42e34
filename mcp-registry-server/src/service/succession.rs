//! Callers address a server by name or id and send it their own tokens. So either one that passes to
//! another server as its name is a move like any other, and needs an operator's trust.

use mcp_core::registry::Role;

use super::{Principal, Server};
use crate::{
    Error,
    store::{Write, is_id},
};

/// For a server that is being deleted or renamed.
pub(super) async fn leave_name(write: &mut Write<'_>, old: &Server) -> Result<(), Error> {
    if old.standing.has_taken_user_headers() { write.vacate_name(old).await } else { Ok(()) }
}

/// For a server that is being created or updated.
pub(super) async fn take_name(
    write: &mut Write<'_>,
    who: &Principal,
    old: Option<&Server>,
    new: &mut Server,
) -> Result<(), Error> {
    let is_renamed = |old: &&Server| old.settings.name != new.settings.name;
    if let Some(old) = old.filter(is_renamed) {
        leave_name(write, old).await?;
    }
    let took_them_before =
        old.is_some_and(|old| !is_renamed(&old) && !old.settings.user_headers.is_empty());
    let takes_them_up = !new.settings.user_headers.is_empty() && !took_them_before;
    // A name that is another server's id gets that one's callers once it is deleted.
    if takes_them_up
        && who.role() != Role::Operator
        && (is_id(&new.settings.name) || write.was_name_vacated(new).await?)
    {
        new.standing = new.standing.as_successor();
    }
    Ok(())
}
