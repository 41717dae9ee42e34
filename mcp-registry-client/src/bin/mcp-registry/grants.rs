//! The flags that say what a key or a group may use.

use anyhow::{Context as _, Result, bail, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use mcp_registry_client::{Patch, Rate, Role, ServerGrant};

use crate::{context::Context, servers::note_unknown_tools};

#[derive(Args)]
pub struct GrantFlags {
    /// Grant a caller this server. Repeatable
    #[arg(long)]
    server: Vec<String>,
    /// Grant a caller this tool of a server. Repeatable
    #[arg(long, value_name = "SERVER:TOOL")]
    tool: Vec<String>,
}

impl GrantFlags {
    pub fn is_given(&self) -> bool {
        !self.server.is_empty() || !self.tool.is_empty()
    }

    /// What the flags grant, or `None` if none was given.
    pub async fn read(&self, context: &Context) -> Result<Option<Vec<ServerGrant>>> {
        let mut grants: Vec<_> = self.server.iter().map(ServerGrant::new).collect();
        for tool in &self.tool {
            let (server, tool) = tool.rsplit_once(':').context("--tool takes SERVER:TOOL")?;
            match grants.iter_mut().find(|grant| grant.server == server) {
                Some(grant) => grant.tools.get_or_insert_default().push(tool.to_owned()),
                None => grants.push(ServerGrant::new(server).tools([tool])),
            }
        }
        for grant in &mut grants {
            let (_, server) = context.server(&grant.server).await?;
            let offered = server.available_tools.as_deref();
            note_unknown_tools(&server.name, offered, grant.tools.iter().flatten());
            grant.server = server.id;
        }
        Ok(self.is_given().then_some(grants))
    }
}

/// How the lists that are given combine with the stored ones.
#[derive(Args)]
pub struct ListEdit {
    /// Add what is listed to what is there, instead of replacing it
    #[arg(long, conflicts_with = "remove")]
    add: bool,
    /// Take what is listed away from what is there
    #[arg(long)]
    remove: bool,
}

impl ListEdit {
    pub fn is_relative(&self) -> bool {
        self.add || self.remove
    }

    pub fn names(&self, stored: &[String], given: Vec<String>) -> Result<Patch<Vec<String>>> {
        if given.is_empty() {
            return Ok(Patch::Absent);
        }
        let others = stored.iter().filter(|name| self.is_relative() && !given.contains(name));
        let mut names = Vec::from_iter(others.cloned());
        if self.remove {
            if let Some(missing) = given.iter().find(|name| !stored.contains(name)) {
                bail!("cannot remove {missing:?}, which is not there");
            }
        } else {
            names.extend(given);
        }
        Ok(Patch::Value(names))
    }

    pub fn grants(
        &self,
        stored: &[ServerGrant],
        given: Option<Vec<ServerGrant>>,
    ) -> Result<Patch<Vec<ServerGrant>>> {
        let Some(given) = given else { return Ok(Patch::Absent) };
        // A grant without a name is of a deleted server.
        let kept = stored.iter().filter(|grant| self.is_relative() && grant.name.is_some());
        let mut grants = Vec::from_iter(kept.cloned());
        for grant in given {
            let Some(index) = grants.iter().position(|held| held.server == grant.server) else {
                ensure!(!self.remove, "cannot remove a server that is not granted");
                grants.push(grant);
                continue;
            };
            match (&mut grants[index].tools, grant.tools) {
                (_, None) if self.remove => drop(grants.remove(index)),
                (Some(held), Some(tools)) => {
                    *held = self.names(held, tools)?.into_value().unwrap_or_default()
                }
                (None, Some(_)) => ensure!(
                    !self.remove,
                    "cannot remove one tool of a server that is granted whole; list the tools to keep"
                ),
                (held, None) => *held = None,
            }
        }
        Ok(Patch::Value(grants))
    }
}

pub fn roles() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["caller", "editor", "operator"]).try_map(|role| role.parse::<Role>())
}

/// A rate, or `none` to remove one.
pub fn rate(text: &str) -> Result<Patch<Rate>> {
    Ok(if text == "none" { Patch::Null } else { Patch::Value(text.parse()?) })
}

/// A list for a table's cell.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() { "-".into() } else { items.join(", ") }
}
