//! Grants are stored with a server's id, so that none passes to a later server of the same name.

use std::collections::{HashMap, HashSet};

use mcp_core::registry::{InvalidInput, ServerGrant};

use super::Identity;
use crate::Error;

/// The servers of one project.
pub(crate) struct ServerNames {
    by_id: HashMap<String, String>,
    ids: HashMap<String, String>,
}

impl Identity {
    pub(super) async fn server_names(&self, project_id: &str) -> Result<ServerNames, Error> {
        Ok(ServerNames::new(self.store.server_names(project_id).await?))
    }
}

impl ServerNames {
    pub fn new(by_id: HashMap<String, String>) -> Self {
        Self { ids: by_id.iter().map(|(id, name)| (name.clone(), id.clone())).collect(), by_id }
    }

    pub fn id_of(&self, name: &str) -> Option<&str> {
        self.ids.get(name).map(String::as_str)
    }

    /// Grants as they are stored, from grants that give ids or names.
    pub(super) fn resolve(
        &self,
        mut grants: Vec<ServerGrant>,
    ) -> Result<Vec<ServerGrant>, InvalidInput> {
        let mut seen = HashSet::new();
        for (position, grant) in (1..).zip(&mut grants) {
            let invalid =
                |problem| InvalidInput::new("servers", format!("entry {position} {problem}"));
            let by_id = self.by_id.get_key_value(&grant.server).map(|(id, _)| id);
            let id = by_id.or_else(|| self.ids.get(&grant.server));
            let id = id.ok_or_else(|| invalid("names no server of this project"))?;
            if !seen.insert(id) {
                return Err(invalid("names the same server as an earlier one"));
            }
            (grant.server, grant.name) = (id.clone(), None);
        }
        Ok(grants)
    }

    /// Adds the name of each server that still exists.
    pub(super) fn fill_in(&self, grants: &mut [ServerGrant]) {
        grants.iter_mut().for_each(|grant| grant.name = self.by_id.get(&grant.server).cloned());
    }
}

/// Grants with their names filled in, as the audit log shows them. Their order does not count.
pub(super) fn as_sorted_text(grants: &[ServerGrant]) -> Vec<String> {
    let sorted = |grant: &ServerGrant| {
        let mut grant = grant.clone();
        grant.tools.iter_mut().for_each(|tools| tools.sort());
        grant.to_string()
    };
    let mut words = Vec::from_iter(grants.iter().map(sorted));
    words.sort();
    words
}
