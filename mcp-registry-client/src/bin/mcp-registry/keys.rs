use anyhow::{Context as _, Result, bail, ensure};
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use mcp_registry_client::{ApiKey, ApiKeyUpdate, ApiKeys, NewApiKey, Role, ServerGrant};

use crate::{
    context::Context,
    output::{Confirm, details, table},
    servers::note_unknown_tools,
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
    #[arg(long, default_value = "caller")]
    #[arg(value_parser = PossibleValuesParser::new(["caller", "editor", "operator"]).try_map(|role| role.parse::<Role>()))]
    role: Role,
    /// Have it expire
    #[arg(long, value_name = "DAYS")]
    expires_in_days: Option<u32>,
    /// Limit a caller to this server. Repeatable
    #[arg(long)]
    server: Vec<String>,
    /// Limit a caller to this tool of a server. Repeatable
    #[arg(long, value_name = "SERVER:TOOL")]
    tool: Vec<String>,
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
                let new = create.into_input()?;
                for grant in new.servers.iter().flatten() {
                    let (_, server) = context.server(&grant.server).await?;
                    note_unknown_tools(&server, grant.tools.as_deref().unwrap_or_default());
                }
                let key = keys.create(new).await?;
                context.show(&key, || key.value.expose().to_owned())?;
                context.hint(format!(
                    "This is {} key {}. Copy it now: it cannot be shown again.",
                    key.role, key.id
                ));
                Ok(())
            }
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
    fn into_input(self) -> Result<NewApiKey> {
        let mut grants: Vec<_> = self.server.iter().map(ServerGrant::new).collect();
        for tool in &self.tool {
            let (server, tool) = tool.rsplit_once(':').context("--tool takes SERVER:TOOL")?;
            match grants.iter_mut().find(|grant| grant.server == server) {
                Some(grant) => grant.tools.get_or_insert_default().push(tool.to_owned()),
                None => grants.push(ServerGrant::new(server).tools([tool])),
            }
        }
        let mut key = grants.into_iter().fold(NewApiKey::new(self.name), NewApiKey::grant);
        key.role = Some(self.role);
        key.expires_in_days = self.expires_in_days;
        Ok(key)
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
        let Some(key) = all.pop() else {
            bail!("no key has that id or name; `mcp-registry keys` shows them")
        };
        Ok(key)
    }

    async fn set_valid(&self, keys: &ApiKeys, valid: bool) -> Result<ApiKey> {
        Ok(keys.update(self.find(keys).await?.id, ApiKeyUpdate::new().valid(valid)).await?)
    }
}

const LABELS: [&str; 8] =
    ["Id", "Name", "Role", "Key", "Active", "Expires", "Last used", "Limited to"];

fn cells(key: &ApiKey) -> [String; 8] {
    let date = |time: &Option<String>| {
        time.as_deref().map_or("never", |t| t.get(..10).unwrap_or(t)).into()
    };
    let grant = |grant: &ServerGrant| {
        let tools = grant.tools.as_ref().map(|tools| format!(" ({})", tools.join(", ")));
        format!("{}{}", grant.name.as_ref().unwrap_or(&grant.server), tools.unwrap_or_default())
    };
    let limits = key.servers.as_ref().map(|grants| grants.iter().map(grant).collect::<Vec<_>>());
    [
        key.id.to_string(),
        key.name.clone().unwrap_or_default(),
        key.role.to_string(),
        key.value.expose().to_owned(),
        if key.valid { "yes" } else { "no" }.into(),
        date(&key.expires_at),
        date(&key.last_used),
        limits.map_or("-".into(), |limits| limits.join(", ")),
    ]
}

fn show(context: &Context, key: &ApiKey) -> Result<()> {
    context.show(key, || details(LABELS.into_iter().zip(cells(key))))
}
