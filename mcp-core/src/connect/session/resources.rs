//! Resources and prompts in rmcp's types, which leave out any field that they do not know.
//! [`Session::list`] and [`Session::request`] give the server's own JSON.

use rmcp::model::{GetPromptResult, Prompt, ReadResourceResult, Resource, ResourceTemplate};
use serde::de::DeserializeOwned;
use tracing::Span;

use super::{Catalog, Request, Session};
use crate::{
    Json,
    connect::{Error, Stage},
    protocol::method,
};

impl Session {
    /// Lists the server's resources.
    pub async fn resources(&self) -> Result<Vec<Resource>, Error> {
        self.list_as(Catalog::Resources).await
    }

    /// Lists the server's resource templates.
    pub async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        self.list_as(Catalog::ResourceTemplates).await
    }

    /// Lists the server's prompts.
    pub async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        self.list_as(Catalog::Prompts).await
    }

    /// Reads a resource.
    pub async fn read_resource(&self, uri: &str) -> Result<ReadResourceResult, Error> {
        let request = Request::new(method::RESOURCES_READ).param("uri", Json::of(uri));
        self.decode(&self.request(request).await?, Stage::Call)
    }

    /// Fills in a prompt. `arguments` is an object of strings.
    pub async fn get_prompt(&self, name: &str, arguments: Json) -> Result<GetPromptResult, Error> {
        let request = Request::new(method::PROMPTS_GET).param("name", Json::of(name));
        self.decode(&self.request(request.param("arguments", arguments)).await?, Stage::Call)
    }

    async fn list_as<T: DeserializeOwned>(&self, catalog: Catalog) -> Result<Vec<T>, Error> {
        self.list(catalog).await?.iter().map(|item| self.decode(item, Stage::Listing)).collect()
    }

    fn decode<T: DeserializeOwned>(&self, json: &Json, stage: Stage) -> Result<T, Error> {
        json.parse().map_err(|why| {
            let error = Error::protocol(format!("the result is not of the specified form: {why}"));
            self.0.settings.report(error.at(stage), &Span::none())
        })
    }
}
