use mcp_core::registry::{PersonList, PersonUpdate};
use reqwest::Method;

use crate::{Client, Person, Result};

impl Client {
    /// The people who have signed in to the project, ordered by name. For operators.
    pub async fn people(&self) -> Result<Vec<Person>> {
        let list: PersonList = self.request(Method::GET, &["people"])?.send().await?;
        Ok(list.people)
    }

    /// Shuts the person with this id or name out of every project, or lets them sign in again. For operators.
    pub async fn set_person_disabled(&self, person: &str, disabled: bool) -> Result<Person> {
        self.request(Method::PUT, &["people", person])?
            .json(&PersonUpdate { disabled })
            .send()
            .await
    }
}
