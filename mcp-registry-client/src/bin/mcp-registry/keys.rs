use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use mcp_registry_client::{
    ApiKey, ApiKeyRotation, ApiKeyUpdate, ApiKeys, NewApiKey, Patch, Rate, Role,
};

use crate::{
    context::Context,
    grants::{self, GrantFlags, ListEdit, listed},
    output::{Confirm, details, table},
    times,
};

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the project's keys. This is the default
    List,
    /// Issue a key and print it, this once
    #[command(alias = "add")]
    Create(Create),
    /// Show a key's role and limits
    Get(Key),
    /// Change a key's grants, groups, rate, role or name
    Update(Update),
    /// Give a key a new value and print it, this once
    Rotate(Rotate),
    /// Stop a key from working until it is activated again
    Deactivate(Key),
    /// Let a deactivated key work again
    Activate(Key),
    /// Revoke a key for good
    #[command(aliases = ["remove", "rm", "delete"])]
    Revoke {
        #[command(flatten)]
        key: Key,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Args)]
struct Create {
    /// Who or what will hold it
    name: String,
    /// What it may do. An editor can read every stored header
    #[arg(long, default_value = "caller", value_parser = grants::roles())]
    role: Role,
    /// Have it expire
    #[arg(long, value_name = "DAYS")]
    expires_in_days: Option<u32>,
    /// Put it in this group. Repeatable. A caller with no group, server or tool gets every server
    #[arg(long)]
    group: Vec<String>,
    #[command(flatten)]
    grants: GrantFlags,
    /// The tool calls that it may make, such as `60/min`
    #[arg(long)]
    rate: Option<Rate>,
}

#[derive(Args)]
struct Update {
    #[command(flatten)]
    key: Key,
    /// Rename it
    #[arg(long)]
    name: Option<String>,
    /// What it may do by itself. A key in a group must be a caller
    #[arg(long, value_parser = grants::roles())]
    role: Option<Role>,
    /// Have it in this group. Repeatable
    #[arg(long)]
    group: Vec<String>,
    #[command(flatten)]
    grants: GrantFlags,
    /// Take it out of its groups, and give it every server
    #[arg(long, conflicts_with_all = ["group", "server", "tool", "remove"])]
    all_servers: bool,
    /// The tool calls that it may make, such as `60/min`, or `none`
    #[arg(long, value_parser = grants::rate)]
    rate: Option<Patch<Rate>>,
    #[command(flatten)]
    edit: ListEdit,
    /// Empty a setting. A key with no groups and no servers gets nothing. Repeatable
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    clear: Vec<Clear>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Clear {
    Groups,
    Servers,
    Rate,
}

#[derive(Args)]
struct Rotate {
    #[command(flatten)]
    key: Key,
    /// Let the old value work for this long, such as `24h` [default: it stops at once]
    #[arg(long, value_name = "DURATION", value_parser = times::duration)]
    grace: Option<Duration>,
    /// Have it expire this many days from now
    #[arg(long, value_name = "DAYS")]
    expires_in_days: Option<u32>,
}

#[derive(Args)]
struct Key {
    /// The key's id or name
    key: String,
}

impl Keys {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.builder().build()?;
        let project = match context.chosen_project(&client).await? {
            Some(project) => Some(project),
            None => client.projects().list().await?.into_iter().find(|project| project.is_default),
        };
        let keys = client.api_keys(project.context("name a project with --project")?.id);
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let all = keys.list().await?;
                context.show(&all, || {
                    table(
                        &LABELS.map(str::to_uppercase).each_ref().map(String::as_str),
                        all.iter().map(cells),
                    )
                })
            }
            Action::Create(create) => {
                let key = keys.create(create.into_input(context).await?).await?;
                context.show(&key, || key.value.expose().to_owned())?;
                context.hint(format!(
                    "This is {} key {}. Copy it now: it cannot be shown again.",
                    key.role, key.id
                ));
                Ok(())
            }
            Action::Update(update) => {
                let old = update.key.find(&keys).await?;
                show(context, &keys.update(old.id, update.into_input(context, &old).await?).await?)
            }
            Action::Rotate(rotate) => rotate.run(context, &keys).await,
            Action::Get(key) => show(context, &key.find(&keys).await?),
            Action::Deactivate(key) => show(context, &key.set_valid(&keys, false).await?),
            Action::Activate(key) => show(context, &key.set_valid(&keys, true).await?),
            Action::Revoke { key, confirm } => {
                let ApiKey { id, name, role, .. } = key.find(&keys).await?;
                confirm.ask(&format!(
                    "Revoke {role} key {id} ({}) for good?",
                    name.unwrap_or_default()
                ))?;
                context.show(&keys.delete(id).await?, || format!("Revoked key {id}."))
            }
        }
    }
}

impl Create {
    async fn into_input(self, context: &Context) -> Result<NewApiKey> {
        let mut key = self.group.into_iter().fold(NewApiKey::new(self.name), NewApiKey::group);
        key.servers = self.grants.read(context).await?;
        (key.role, key.rate, key.expires_in_days) =
            (Some(self.role), self.rate, self.expires_in_days);
        Ok(key)
    }
}

impl Update {
    async fn into_input(self, context: &Context, old: &ApiKey) -> Result<ApiKeyUpdate> {
        ensure!(
            !(old.servers.is_none() && self.edit.is_relative() && self.grants.is_given()),
            "this key has every server; list those that it should have, without --add or --remove"
        );
        let mut update = ApiKeyUpdate::new();
        (update.name, update.role, update.rate) =
            (self.name, self.role, self.rate.unwrap_or_default());
        update.groups = self.edit.names(&old.groups, self.group)?;
        let held = old.servers.as_deref().unwrap_or_default();
        update.servers = self.edit.grants(held, self.grants.read(context).await?)?;
        for setting in self.clear {
            match setting {
                Clear::Groups => update.groups = update.groups.or(Patch::Null),
                Clear::Servers => update.servers = update.servers.or(Patch::Value(Vec::new())),
                Clear::Rate => update.rate = update.rate.or(Patch::Null),
            }
        }
        if self.all_servers {
            (update.groups, update.servers) = (Patch::Null, Patch::Null);
        }
        ensure!(update != ApiKeyUpdate::new(), "say what to change; --help lists the options");
        Ok(update)
    }
}

impl Rotate {
    async fn run(self, context: &Context, keys: &ApiKeys) -> Result<()> {
        let mut rotation = ApiKeyRotation::new().grace(self.grace.unwrap_or_default());
        rotation.expires_in_days = self.expires_in_days.map_or(Patch::Absent, Patch::Value);
        let key = keys.rotate(self.key.find(keys).await?.id, rotation).await?;
        context.show(&key, || key.new_value().expose().to_owned())?;
        let old =
            key.rotates_at.map_or("no longer works".into(), |end| format!("works until {end}"));
        context.hint(format!("Copy it now: it cannot be shown again. The old value {old}."));
        Ok(())
    }
}

impl Key {
    async fn find(&self, keys: &ApiKeys) -> Result<ApiKey> {
        let mut all = keys.list().await?;
        if let Some(index) = all.iter().position(|key| key.id.to_string() == self.key) {
            return Ok(all.swap_remove(index));
        }
        all.retain(|key| key.name.as_ref() == Some(&self.key));
        ensure!(
            all.len() < 2,
            "several keys have that name; give the id that `mcp-registry keys` shows"
        );
        // What was typed is not repeated, since it may be a key's value.
        all.pop().context("no key has that id or name; `mcp-registry keys` shows them")
    }

    async fn set_valid(&self, keys: &ApiKeys, valid: bool) -> Result<ApiKey> {
        Ok(keys.update(self.find(keys).await?.id, ApiKeyUpdate::new().valid(valid)).await?)
    }
}

const LABELS: [&str; 10] =
    ["Id", "Name", "Role", "Key", "Active", "Expires", "Last used", "Rate", "Groups", "Limited to"];

fn cells(key: &ApiKey) -> [String; 10] {
    let date = |time: &Option<String>| {
        time.as_deref().map_or("never", |t| t.get(..10).unwrap_or(t)).into()
    };
    [
        key.id.to_string(),
        key.name.clone().unwrap_or_default(),
        key.role.to_string(),
        key.new_value().expose().to_owned(),
        if key.valid { "yes" } else { "no" }.into(),
        date(&key.expires_at),
        date(&key.last_used),
        listed(key.rate),
        listed(&key.groups),
        match (key.servers.as_deref(), &key.groups[..]) {
            (None, _) => "-".into(),
            (Some([]), []) => "nothing".into(),
            (Some([]), _) => "its groups".into(),
            (Some(grants), []) => listed(grants),
            (Some(grants), _) => format!("its groups, {}", listed(grants)),
        },
    ]
}

fn show(context: &Context, key: &ApiKey) -> Result<()> {
    let old_value = key.rotates_at.as_ref().map(|end| ("Old value", format!("works until {end}")));
    context.show(key, || details(LABELS.into_iter().zip(cells(key)).chain(old_value)))
}
