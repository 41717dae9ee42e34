//! A project's servers and groups as one TOML file: writing it, and making the project match it.
//!
//! A server's keys are those of the API, taken from its wire types.

mod document;
mod read;
mod variables;
mod write;

use std::{collections::HashMap, sync::Arc};

use mcp_core::registry::{ApplyRequest, Plan, PlanStep, ProjectDump, Role};
use sha2::{Digest, Sha256};

use self::{document::Document, variables::Templates};
use crate::{
    Error,
    identity::{Identity, Principal, ServerNames},
    servers::Servers,
    store::{Change, Event, Store, Write, to_json},
};

pub(crate) struct ProjectFiles {
    pub store: Arc<Store>,
    pub identity: Arc<Identity>,
    pub servers: Arc<Servers>,
}

/// One application of a file, up to its commit.
struct ApplyTransaction<'a> {
    who: &'a Principal,
    request: &'a ApplyRequest,
    document: &'a Document<'a>,
    write: Write<'a>,
    changes: Vec<Change>,
    events: Vec<Event>,
    unlisted: Vec<String>,
}

impl ProjectFiles {
    pub async fn dump(&self, who: &Principal) -> Result<ProjectDump, Error> {
        let groups = self.identity.list_groups(who).await?;
        Ok(write::dump(&self.servers.read_all(who.project_id()).await?, &groups))
    }

    /// A dry run does all the same work, and then undoes it.
    pub async fn apply(&self, who: &Principal, request: ApplyRequest) -> Result<Plan, Error> {
        who.require(Role::Editor)?;
        let document = Document::parse(request.text.expose())?;
        let mut application = ApplyTransaction {
            who,
            request: &request,
            document: &document,
            write: self.store.begin().await?,
            changes: Vec::new(),
            events: Vec::new(),
            unlisted: Vec::new(),
        };
        let names = application.match_servers(&self.servers).await?;
        application.match_groups(self, &names).await?;
        let ApplyTransaction { write, changes, events, unlisted, .. } = application;
        let plan = plan_of(&events, unlisted);
        if document.is_empty() && !plan.steps.is_empty() {
            return Err(Error::Conflict(
                "the file is empty, so pruning would remove everything; if you mean that, write \
                 `[servers]` in it",
            ));
        }
        if request.plan.as_ref().is_some_and(|shown| *shown != plan.digest) {
            return Err(Error::Conflict(
                "the file or the project has changed since that plan; look at it again",
            ));
        }
        if !request.dry_run {
            write.commit_all(changes, events).await?;
        }
        Ok(plan)
    }
}

impl ApplyTransaction<'_> {
    /// Returns the servers that the project has afterwards.
    async fn match_servers(&mut self, servers: &Servers) -> Result<ServerNames, Error> {
        let Self { who, request, document, .. } = *self;
        let stored = servers.read_all(who.project_id()).await?;
        let templates = request.keep_secrets.then(|| Templates::of(&stored));
        let mut unlisted =
            HashMap::<_, _>::from_iter(stored.iter().map(|it| (&*it.settings.name, it)));
        let mut names = HashMap::new();
        for entry in document.entries("servers")? {
            let old = unlisted.remove(entry.name);
            let declared = read::server(&entry, &request.variables, templates.as_ref().zip(old))?;
            let (server, edit) = (servers.declare(&mut self.write, who, old, declared).await)
                .map_err(|error| entry.locate(error))?;
            if let Some((change, event)) = edit {
                self.changes.push(change);
                self.events.push(event);
            }
            names.insert(server, entry.name.to_owned());
        }
        for server in stored.iter().filter(|it| unlisted.contains_key(&*it.settings.name)) {
            if request.prune {
                self.events.push(server.remove(&mut self.write, who).await?);
                self.changes.push(server.change());
            } else {
                self.unlisted.push(format!("servers.{}", server.settings.name));
                names.insert(server.id.clone(), server.settings.name.clone());
            }
        }
        Ok(ServerNames::new(names))
    }

    async fn match_groups(
        &mut self,
        files: &ProjectFiles,
        names: &ServerNames,
    ) -> Result<(), Error> {
        let (who, identity, earlier_events) = (self.who, &files.identity, self.events.len());
        let mut unlisted = files.store.groups(who.project_id()).await?;
        for entry in self.document.entries("groups")? {
            let old = unlisted.iter().position(|group| group.name == entry.name);
            let (old, input) =
                (old.map(|index| unlisted.remove(index)), read::group(&entry, names)?);
            let event =
                identity.declare_group(&mut self.write, who, old.as_ref(), input, names).await;
            self.events.extend(event.map_err(|error| entry.locate(error))?);
        }
        for group in unlisted {
            match self.request.prune {
                true => self
                    .events
                    .push(Identity::remove_group(&mut self.write, who, &group, names).await?),
                false => self.unlisted.push(format!("groups.{}", group.name)),
            }
        }
        if self.events.len() > earlier_events {
            self.changes.push(Change::Groups { project_id: who.project_id().into() });
        }
        Ok(())
    }
}

fn plan_of(events: &[Event], unlisted: Vec<String>) -> Plan {
    let step = |event: &Event| PlanStep {
        action: event.action.into(),
        name: event.target.name.clone(),
        changes: event.changes.clone(),
    };
    let steps = Vec::from_iter(events.iter().map(step));
    Plan { digest: hex::encode(&Sha256::digest(to_json(&steps))[..16]), steps, unlisted }
}
