use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use mcp_registry_client::{Group, GroupInput, Patch, Rate, Role};

use crate::{
    context::Context,
    grants::{self, GrantFlags, ListEdit, listed},
    output::{Confirm, details, table},
};

#[derive(Args)]
pub struct Groups {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the project's groups. This is the default
    #[command(alias = "ls")]
    List,
    /// Create a group, or change what is given of one
    Set(Box<Set>),
    /// Show what a group grants
    Get {
        /// The group's name or id
        group: String,
    },
    /// Remove a group. Its members lose what it gave them
    #[command(aliases = ["rm", "delete"])]
    Remove {
        /// The group's name or id
        group: String,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Args)]
struct Set {
    /// The group's name or id
    group: String,
    /// Rename it
    #[arg(long)]
    name: Option<String>,
    /// Who it is for
    #[arg(short, long, value_name = "TEXT")]
    description: Option<String>,
    /// What its members may do [default: caller]
    #[arg(long, value_parser = grants::roles())]
    role: Option<Role>,
    #[command(flatten)]
    grants: GrantFlags,
    /// Grant callers every server, also later ones
    #[arg(long, conflicts_with_all = ["server", "tool", "remove"])]
    all_servers: bool,
    /// The tool calls that all members together may make, such as `600/min`, or `none`
    #[arg(long, value_parser = grants::rate)]
    rate: Option<Patch<Rate>>,
    /// People in this group at the identity provider belong to it. Repeatable
    #[arg(long, value_name = "VALUE")]
    claim: Vec<String>,
    /// People with this verified address belong to it, as in `*@example.com`. Repeatable
    #[arg(long, value_name = "ADDRESS")]
    email: Vec<String>,
    #[command(flatten)]
    edit: ListEdit,
    /// Empty a setting. Repeatable
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    clear: Vec<Clear>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Clear {
    Description,
    Servers,
    Rate,
    Claims,
    Emails,
}

impl Groups {
    pub async fn run(self, context: &Context) -> Result<()> {
        let groups = context.client().await?.groups();
        let find = async |name: &str| {
            groups.find(name).await?.with_context(|| {
                format!("no group has the name or id {name:?}; `mcp-registry groups` shows them")
            })
        };
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let all = groups.list().await?;
                let row = |group: &Group| {
                    [group.name.clone(), group.role.to_string(), listed(group.rate), servers(group)]
                };
                context.show(&all, || match all.is_empty() {
                    true => "There are no groups yet. `mcp-registry groups set` makes one.".into(),
                    false => table(&["NAME", "ROLE", "RATE", "SERVERS"], all.iter().map(row)),
                })
            }
            Action::Set(set) => {
                let group = match groups.find(&set.group).await? {
                    Some(old) => {
                        groups.update(&old.id, set.into_input(context, &old).await?).await?
                    }
                    None => {
                        let is_edit = set.edit.is_relative() || set.name.is_some();
                        ensure!(!is_edit, "no group has the name or id {:?}", set.group);
                        let name = set.group.clone();
                        groups
                            .create(set.into_input(context, &Group::default()).await?.name(name))
                            .await?
                    }
                };
                show(context, &group)
            }
            Action::Get { group } => show(context, &find(&group).await?),
            Action::Remove { group, confirm } => {
                let Group { id, name, .. } = find(&group).await?;
                confirm
                    .ask(&format!("Remove group {name}? Its members lose what it gave them."))?;
                context.show(&groups.delete(&id).await?, || format!("Removed group {name}."))
            }
        }
    }
}

impl Set {
    async fn into_input(self, context: &Context, old: &Group) -> Result<GroupInput> {
        ensure!(
            !(old.all_servers && self.edit.is_relative() && self.grants.is_given()),
            "this group has every server; list those that it should have, without --add or --remove"
        );
        let mut input = GroupInput::new();
        (input.name, input.role) = (self.name, self.role);
        input.description = self.description.map_or(Patch::Absent, Patch::Value);
        input.servers = self.edit.grants(&old.servers, self.grants.read(context).await?)?;
        input.all_servers = self.all_servers.then_some(true);
        input.rate = self.rate.unwrap_or_default();
        input.claims = self.edit.names(&old.claims, self.claim)?;
        let emails = self.email.iter().map(|email| email.to_lowercase()).collect();
        input.emails = self.edit.names(&old.emails, emails)?;
        for setting in self.clear {
            match setting {
                Clear::Description => input.description = input.description.or(Patch::Null),
                Clear::Servers => input.servers = input.servers.or(Patch::Null),
                Clear::Rate => input.rate = input.rate.or(Patch::Null),
                Clear::Claims => input.claims = input.claims.or(Patch::Null),
                Clear::Emails => input.emails = input.emails.or(Patch::Null),
            }
        }
        Ok(input)
    }
}

fn servers(group: &Group) -> String {
    match &group.servers[..] {
        _ if group.all_servers || group.role > Role::Caller => "all".into(),
        [] => "none".into(),
        grants => listed(grants),
    }
}

fn show(context: &Context, group: &Group) -> Result<()> {
    let rows = [
        ("Name", group.name.clone()),
        ("Id", group.id.clone()),
        ("Description", listed(&group.description)),
        ("Role", group.role.to_string()),
        ("Servers", servers(group)),
        ("Rate", listed(group.rate)),
        ("Claims", listed(&group.claims)),
        ("Emails", listed(&group.emails)),
    ];
    context.show(group, || details(rows.into_iter().filter(|(_, value)| value != "-")))
}
