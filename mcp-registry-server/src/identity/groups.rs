//! Groups, which editors may read and only operators may change.

use mcp_core::registry::{Group, GroupInput, InvalidInput, Role};
use serde_json::{Value, json};

use super::{
    Identity, Principal,
    grants::{ServerNames, as_sorted_text},
};
use crate::{
    Error,
    store::{Change, Event, Target, Write, new_id},
};

const NO_SUCH_GROUP: Error = Error::NotFound("group in this project");

impl Identity {
    pub async fn list_groups(&self, who: &Principal) -> Result<Vec<Group>, Error> {
        who.require(Role::Editor)?;
        let names = self.server_names(who.project_id()).await?;
        let groups = self.store.groups(who.project_id()).await?;
        Ok(groups.into_iter().map(|group| shown(group, &names)).collect())
    }

    pub async fn group(&self, who: &Principal, id_or_name: &str) -> Result<Group, Error> {
        find(&self.list_groups(who).await?, id_or_name).cloned().ok_or(NO_SUCH_GROUP)
    }

    /// Changes the group with this id or name, or with `None` creates one.
    pub async fn save_group(
        &self,
        who: &Principal,
        id_or_name: Option<&str>,
        input: GroupInput,
    ) -> Result<Group, Error> {
        who.require(Role::Operator)?;
        let (mut write, project_id) = (self.store.begin().await?, who.project_id());
        // It may have been deleted while we waited for the lock.
        self.store.project(project_id).await?;
        let old = match id_or_name {
            Some(given) => Some(self.find_group(project_id, given).await?.ok_or(NO_SUCH_GROUP)?),
            None => None,
        };
        let names = self.server_names(project_id).await?;
        let group =
            self.merge_group(old.clone().unwrap_or_else(|| blank(new_id())), input, &names)?;
        if let Some(event) = write_group(&mut write, who, old.as_ref(), &group, &names).await? {
            write.commit(Change::Groups { project_id: project_id.into() }, event).await?;
        }
        Ok(shown(group, &names))
    }

    /// Returns the group's id. Its members lose what it gave them.
    pub async fn delete_group(&self, who: &Principal, id_or_name: &str) -> Result<String, Error> {
        who.require(Role::Operator)?;
        let (mut write, project_id) = (self.store.begin().await?, who.project_id());
        let group = self.find_group(project_id, id_or_name).await?.ok_or(NO_SUCH_GROUP)?;
        let names = self.server_names(project_id).await?;
        let event = Self::remove_group(&mut write, who, &group, &names).await?;
        write.commit(Change::Groups { project_id: project_id.into() }, event).await?;
        Ok(group.id)
    }

    /// Adds to `write` what makes a group exactly `input`. There is no event if it is that already.
    pub async fn declare_group(
        &self,
        write: &mut Write<'_>,
        who: &Principal,
        old: Option<&Group>,
        input: GroupInput,
        names: &ServerNames,
    ) -> Result<Option<Event>, Error> {
        let id = old.map_or_else(new_id, |old| old.id.clone());
        write_group(write, who, old, &self.merge_group(blank(id), input, names)?, names).await
    }

    pub async fn remove_group(
        write: &mut Write<'_>,
        who: &Principal,
        group: &Group,
        names: &ServerNames,
    ) -> Result<Event, Error> {
        require_operator(who, group)?;
        write.delete_group(&group.id).await?;
        let event = who.event("group.delete", Target::new(&group.id, &group.name));
        Ok(event.changes(&audited(group, names), &()))
    }

    pub(super) async fn find_group(
        &self,
        project_id: &str,
        id_or_name: &str,
    ) -> Result<Option<Group>, Error> {
        Ok(find(&self.store.groups(project_id).await?, id_or_name).cloned())
    }

    fn merge_group(
        &self,
        mut group: Group,
        input: GroupInput,
        names: &ServerNames,
    ) -> Result<Group, InvalidInput> {
        group.name = input.name.unwrap_or(group.name);
        group.description = input.description.apply(group.description);
        group.role = input.role.unwrap_or(group.role);
        group.rate = input.rate.apply(group.rate);
        group.claims = input.claims.apply(Some(group.claims)).unwrap_or_default();
        group.emails = input.emails.apply(Some(group.emails)).unwrap_or_default();
        group.emails.iter_mut().for_each(|email| *email = email.trim().to_lowercase());
        if !input.servers.is_absent() || input.all_servers == Some(true) {
            group.servers = names.resolve(input.servers.into_value().unwrap_or_default())?;
            group.all_servers = false;
        }
        group.all_servers = input.all_servers.unwrap_or(group.all_servers);
        self.check_group(&group).map(|()| group)
    }

    fn check_group(&self, group: &Group) -> Result<(), InvalidInput> {
        self.input_limits.check_name(&group.name)?;
        self.input_limits.check_description(group.description.as_deref())?;
        let is_address = |email: &String| {
            email.rsplit_once('@').is_some_and(|(user, domain)| {
                let is_plain = |part: &str| !part.is_empty() && !part.contains(['*', ' ', ',']);
                (user == "*" || is_plain(user)) && is_plain(domain)
            })
        };
        let (field, problem) = if !group.servers.is_empty() && group.role != Role::Caller {
            (
                "servers",
                "can limit only a group of role `caller`; the other roles have every server",
            )
        } else if !group.servers.is_empty() && group.all_servers {
            ("servers", "cannot be sent with `allServers`")
        } else if group.claims.iter().any(|claim| claim.trim().is_empty()) {
            ("claims", "has a blank entry")
        } else if !group.emails.iter().all(is_address) {
            ("emails", "has an entry that is neither an address nor of the form `*@example.com`")
        } else {
            return Ok(());
        };
        Err(InvalidInput::new(field, problem))
    }
}

pub(super) fn find<'a>(groups: &'a [Group], id_or_name: &str) -> Option<&'a Group> {
    let by_id = groups.iter().find(|group| group.id == id_or_name);
    by_id.or_else(|| groups.iter().find(|group| group.name == id_or_name))
}

/// A group that gives nothing.
fn blank(id: String) -> Group {
    let mut group = Group::default();
    (group.id, group.role) = (id, Role::Caller);
    group
}

fn shown(mut group: Group, names: &ServerNames) -> Group {
    names.fill_in(&mut group.servers);
    group
}

/// The fields that the audit log compares.
fn audited(group: &Group, names: &ServerNames) -> Value {
    let mut group = shown(group.clone(), names);
    // A grant of a deleted server gives nothing, so dropping it is no change.
    group.servers.retain(|grant| grant.name.is_some());
    let mut fields = json!(group);
    (fields["id"], fields["servers"]) = (Value::Null, json!(as_sorted_text(&group.servers)));
    fields
}

/// Adds a new or changed group to `write`. There is no event if nothing differs.
async fn write_group(
    write: &mut Write<'_>,
    who: &Principal,
    old: Option<&Group>,
    new: &Group,
    names: &ServerNames,
) -> Result<Option<Event>, Error> {
    let action = if old.is_some() { "group.update" } else { "group.create" };
    let event = who.event(action, Target::new(&new.id, &new.name));
    let event = event.changes(&old.map(|old| audited(old, names)), &audited(new, names));
    if event.changes.is_empty() {
        return Ok(None);
    }
    require_operator(who, new)?;
    write.put_group(who.project_id(), new).await?;
    Ok(Some(event))
}

fn require_operator(who: &Principal, group: &Group) -> Result<(), Error> {
    let refusal =
        format!("this would change group `{}`, which only an operator may do", group.name);
    who.require(Role::Operator).map_err(|_| Error::Forbidden(refusal))
}
