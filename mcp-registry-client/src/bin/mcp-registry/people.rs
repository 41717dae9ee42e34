use anyhow::Result;
use clap::{Args, Subcommand};
use mcp_registry_client::Person;

use crate::{
    context::Context,
    output::{quoted, table},
};

#[derive(Args)]
pub struct People {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List those who have signed in. This is the default
    List,
    /// End a person's clients, sessions, running calls and sign-ins to servers, in every project
    Disable(Target),
    /// Let a person sign in again
    Enable(Target),
}

#[derive(Args)]
struct Target {
    /// The person's name or id
    person: String,
}

impl People {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let (target, disabled, verb) = match self.action.unwrap_or(Action::List) {
            Action::Disable(target) => (target, true, "Disabled"),
            Action::Enable(target) => (target, false, "Enabled"),
            Action::List => {
                let people = client.people().await?;
                let heading = ["ID", "NAME", "GROUPS", "STATUS", "LAST SIGN-IN"];
                return context.show(&people, || table(&heading, people.iter().map(cells)));
            }
        };
        let person = client.set_person_disabled(&target.person, disabled).await?;
        context.show(&person, || format!("{verb} {}.", quoted(&person.name)))
    }
}

fn cells(person: &Person) -> [String; 5] {
    let status = if person.disabled { "disabled" } else { "enabled" };
    [
        person.id.to_string(),
        person.name.clone(),
        person.groups.join(", "),
        status.into(),
        person.last_sign_in.clone(),
    ]
}
