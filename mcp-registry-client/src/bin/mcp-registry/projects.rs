use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use mcp_registry_client::{NewProject, Project, ProjectUpdate};

use crate::{
    context::{Context, find_project},
    output::{Confirm, details, quoted, summary, table},
};

#[derive(Args)]
pub struct Projects {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the projects. This is the default
    List,
    /// Create a project, and print its first key, an editor's
    #[command(alias = "add")]
    Create {
        /// A name of your choice
        name: String,
        /// What it is for
        #[arg(short, long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// Show a project
    Get(Target),
    /// Rename or describe a project
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Update {
        #[command(flatten)]
        target: Target,
        /// A new name
        #[arg(long, group = "change")]
        name: Option<String>,
        /// A new description
        #[arg(short, long, value_name = "TEXT", group = "change")]
        description: Option<String>,
    },
    /// Remove a project with all of its servers and keys
    #[command(aliases = ["rm", "delete"])]
    Remove {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Args)]
struct Target {
    /// The project's name or id
    #[arg(value_name = "PROJECT")]
    name_or_id: String,
}

impl Projects {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.builder().build()?;
        let projects = client.projects();
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let all = projects.list().await?;
                let cells = |project: &Project| {
                    let default = if project.is_default { "yes" } else { "" }.into();
                    [
                        project.name.clone(),
                        project.id.clone(),
                        default,
                        summary(project.description.as_deref()),
                    ]
                };
                context.show(&all, || {
                    table(&["NAME", "ID", "DEFAULT", "DESCRIPTION"], all.iter().map(cells))
                })
            }
            Action::Create { name, description } => {
                let new =
                    description.into_iter().fold(NewProject::new(name), NewProject::description);
                let created = projects.create(new).await?;
                let key = created
                    .api_key
                    .as_ref()
                    .map(|key| ("Editor key", key.value.expose().to_owned()));
                context.show(&created, || describe(&created.project) + &details(key))?;
                context.hint("Copy the key now: it cannot be shown again.");
                Ok(())
            }
            Action::Get(target) => {
                let project = find_project(&client, &target.name_or_id).await?;
                context.show(&project, || describe(&project))
            }
            Action::Update { target, name, description } => {
                let mut update =
                    description.into_iter().fold(ProjectUpdate::new(), ProjectUpdate::description);
                update.name = name;
                let id = find_project(&client, &target.name_or_id).await?.id;
                let project = projects.update(&id, update).await?;
                context.show(&project, || describe(&project))
            }
            Action::Remove { target, confirm } => {
                let project = find_project(&client, &target.name_or_id).await?;
                let name = quoted(&project.name);
                confirm
                    .ask(&format!("Remove {name} with all of its servers and keys, for good?"))?;
                context.show(&projects.delete(&project.id).await?, || format!("Removed {name}."))
            }
        }
    }
}

fn describe(project: &Project) -> String {
    let rows = [("Name", &project.name), ("Id", &project.id), ("Created", &project.created_at)];
    let description = project.description.iter().map(|text| ("Description", text));
    details(rows.into_iter().chain(description).map(|(label, value)| (label, value.clone())))
}
