use mcp_core::registry::{InvalidInput, NewMcpServer, NewMcpServers, Role, ServerSettings};

use super::{Change, Principal, Registry, Server, Standing, standing::Sent, succession::take_name};
use crate::{Error, store::new_id};

impl Registry {
    /// Stores all of these servers or none, and waits for the disk only once. For editors.
    pub async fn create_servers(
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
        let mut write = self.0.store.begin().await?;
        for server in &mut servers {
            take_name(&mut write, who, None, server).await?;
            write.insert_server(server).await?;
        }
        self.commit(write, Change::Project { id: who.project_id().into() }).await?;
        for server in &servers {
            crate::request_id::info!(server = server.id, by_key = who.key_id(), "server created");
        }
        Ok(servers)
    }

    /// A checked record that is not stored yet.
    pub(super) fn new_server(
        &self,
        who: &Principal,
        new: NewMcpServer,
    ) -> Result<Server, InvalidInput> {
        let sent = Sent::new(who.role(), new.fields());
        let settings = ServerSettings::new(new, &self.0.config.input_limits)?;
        Ok(Server {
            id: new_id(),
            project_id: who.project_id().into(),
            revision: 1,
            connected: false,
            standing: Standing::default().after(None, &settings, &sent),
            settings,
            tools: None,
            review: Default::default(),
        })
    }
}
