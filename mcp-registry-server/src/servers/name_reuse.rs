//! Callers may still send their own tokens to a server's old name or id. So an operator must approve
//! when an editor gives that name to another server that takes such tokens.

use mcp_core::registry::Role;

use super::{Damage, Server};
use crate::{
    Error,
    identity::Principal,
    store::{Write, is_id},
};

/// For a server that is being deleted or renamed.
pub(super) async fn leave_name(write: &mut Write<'_>, old: &Server) -> Result<(), Error> {
    if old.trust.has_taken_user_headers() || old.damage == Some(Damage::Settings) {
        write.vacate_name(&old.project_id, &old.settings.name).await?;
    }
    Ok(())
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
        && (is_id(&new.settings.name)
            || write.was_name_vacated(&new.project_id, &new.settings.name).await?)
    {
        new.trust = new.trust.under_reused_name();
    }
    Ok(())
}
