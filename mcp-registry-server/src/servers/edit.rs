//! Creating, changing, trusting and deleting records.

use mcp_core::registry::{
    InvalidInput, McpServerUpdate, NewMcpServer, NewMcpServers, Role, ServerSettings,
};

use super::{
    Review, Server, Servers, TrustState,
    name_reuse::{leave_name, take_name},
};
use crate::{
    Error,
    identity::Principal,
    store::{Change, Event, Write, new_id},
};

impl Servers {
    pub async fn create(&self, who: &Principal, new: NewMcpServer) -> Result<Server, Error> {
        who.require(Role::Editor)?;
        let mut server = self.new_server(who, new)?;
        let mut write = self.store.begin().await?;
        insert(&mut write, who, &mut server).await?;
        write.commit(server.change(), server.created_by(who)).await?;
        Ok(server)
    }

    pub async fn create_all(
        &self,
        who: &Principal,
        batch: Vec<NewMcpServer>,
    ) -> Result<Vec<Server>, Error> {
        who.require(Role::Editor)?;
        if batch.len() > NewMcpServers::MAX {
            let problem = format!("is over the limit of {} servers", NewMcpServers::MAX);
            return Err(InvalidInput::new("mcpServers", problem).into());
        }
        let mut servers = Vec::new();
        for (index, new) in batch.into_iter().enumerate() {
            servers.push(self.new_server(who, new).map_err(|invalid| {
                let field = invalid.field.map(|field| format!(".{field}")).unwrap_or_default();
                InvalidInput::new(format!("mcpServers[{index}]{field}"), invalid.problem)
            })?);
        }
        let mut write = self.store.begin().await?;
        for server in &mut servers {
            insert(&mut write, who, server).await?;
        }
        let events = servers.iter().map(|server| server.created_by(who)).collect();
        write.commit_all(vec![Change::Project { id: who.project_id().into() }], events).await?;
        Ok(servers)
    }

    /// A checked record that is not stored yet.
    pub(super) fn new_server(
        &self,
        who: &Principal,
        new: NewMcpServer,
    ) -> Result<Server, InvalidInput> {
        let settings = ServerSettings::new(new.clone(), &self.input_limits)?;
        let trust = TrustState::default().after(None, &settings, who.role(), new.fields());
        Ok(self.undiscovered(new_id(), who.project_id().into(), settings, trust))
    }

    /// With a `revision`, it fails if the record has changed since.
    pub async fn update(
        &self,
        who: &Principal,
        id: &str,
        update: McpServerUpdate,
        revision: Option<u64>,
    ) -> Result<Server, Error> {
        who.require(Role::Editor)?;
        let mut write = self.store.begin().await?;
        let old = self.get(who, id).await?;
        old.check_settings()?;
        if revision.is_some_and(|shown| shown != old.revision) {
            return Err(Error::StaleRevision);
        }
        let settings = old.settings.merge(update.clone(), &self.input_limits)?;
        let server = replace(&mut write, who, &old, settings, who.role(), &update).await?;
        write
            .commit(server.change_from(&old), server.changed_by(who, "server.update", &old))
            .await?;
        Ok(server)
    }

    pub async fn delete(&self, who: &Principal, id: &str) -> Result<(), Error> {
        who.require(Role::Editor)?;
        let mut write = self.store.begin().await?;
        let old = self.get(who, id).await?;
        let event = old.remove(&mut write, who).await?;
        write.commit(old.change(), event).await
    }

    pub async fn trust(
        &self,
        who: &Principal,
        id: &str,
        revision: Option<u64>,
    ) -> Result<Server, Error> {
        who.require(Role::Operator)?;
        let mut write = self.store.begin().await?;
        let old = self.get(who, id).await?;
        old.check_reviewed(revision)?;
        let trust = old.trust.trusting(&old.settings, old.revision);
        if trust == old.trust {
            return Ok(old);
        }
        let server = Server { revision: old.revision + 1, trust, ..old.clone() };
        write.update_server(server.columns()?).await?;
        write.commit(server.change(), server.changed_by(who, "server.trust", &old)).await?;
        Ok(server)
    }

    /// Binds the record to what its first session found, for all later ones.
    pub async fn remember_destination(
        &self,
        server: &Server,
        public: bool,
        issuer: Option<&str>,
    ) -> Result<(), Error> {
        if server.trust.having_reached(public, issuer) == server.trust {
            return Ok(());
        }
        let Some((mut write, mut current)) = self.begin_if_unchanged(server).await? else {
            return Ok(());
        };
        current.trust = current.trust.having_reached(public, issuer);
        write.update_server(current.columns()?).await?;
        write.commit_discovery(current.change()).await
    }

    /// A write and the present record, unless that was edited or deleted since `server` was read.
    pub async fn begin_if_unchanged(
        &self,
        server: &Server,
    ) -> Result<Option<(Write<'_>, Server)>, Error> {
        let write = self.store.begin().await?;
        let current = self.read(&server.project_id, &server.id).await?;
        Ok(current.filter(|current| current.revision == server.revision).map(|now| (write, now)))
    }
}

pub(super) async fn insert(
    write: &mut Write<'_>,
    who: &Principal,
    server: &mut Server,
) -> Result<(), Error> {
    take_name(write, who, None, server).await?;
    write.insert_server(server.columns()?).await
}

/// Gives `old` other settings. What was `sent`, and the role of its `sender`, decide their trust.
pub(super) async fn replace(
    write: &mut Write<'_>,
    who: &Principal,
    old: &Server,
    settings: ServerSettings,
    sender: Role,
    sent: &McpServerUpdate,
) -> Result<Server, Error> {
    let trust = old.trust.after(Some(&old.settings), &settings, sender, sent);
    let revision = old.revision + u64::from(settings != old.settings || trust != old.trust);
    let mut server = Server { revision, connected: false, settings, trust, ..old.clone() };
    take_name(write, who, Some(old), &mut server).await?;
    write.update_server(server.columns()?).await?;
    // Pinning accepts the stored tools, whatever an earlier pin held.
    if old.tools.is_some() && server.settings.pinned && !old.settings.pinned {
        server.review.approved = Review::by_name(&*old.definitions);
        server.write_tools(write, &old.definitions, &server.review).await?;
    }
    Ok(server)
}

impl Server {
    /// Adds its deletion to `write`.
    pub(crate) async fn remove(
        &self,
        write: &mut Write<'_>,
        who: &Principal,
    ) -> Result<Event, Error> {
        leave_name(write, self).await?;
        write.delete_server(&self.project_id, &self.id).await?;
        Ok(self.deleted_by(who))
    }
}
