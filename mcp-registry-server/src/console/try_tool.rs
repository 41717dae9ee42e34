//! Calling a tool from a form.

use askama::Template;
use axum::response::Response;
use mcp_core::{
    Json, Tool,
    registry::{InvalidInput, ToolCall},
};
use sha2::{Digest, Sha256};

use super::{
    arguments::{self, Argument, Kind},
    form::{Fields, Form},
    outcome::Outcome,
    page::{Reply, Section},
    request::{ConsoleRequest, Id, SignedIn},
    text, tools,
};
use crate::{Error, Server, api::extract::Path};

#[derive(Template)]
#[template(path = "tool.html")]
struct ToolPage<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    tool: &'a Tool,
    /// `None` if fields cannot express the schema.
    arguments: Option<Vec<Argument>>,
    form: Form,
    outcome: Option<Outcome>,
    /// What was typed for arguments that have no field any more, by their names.
    orphans: Vec<(String, String)>,
}

impl<'a> ToolPage<'a> {
    fn new(request: &'a ConsoleRequest, server: &'a Server) -> Result<Self, Error> {
        let name = request.query.exact("name");
        let tool = tools::shown(request, server).find(|tool| tool.name() == name);
        let tool = tool.ok_or(Error::NotFound("tool on this server"))?;
        let (arguments, form) = (arguments::of_schema(tool.input_schema()), Form::default());
        Ok(Self { request, server, tool, arguments, form, outcome: None, orphans: Vec::new() })
    }

    /// The fields that `typed` fills, or `None` if it holds the arguments as JSON.
    fn fields_of(&self, typed: &Fields) -> Option<&[Argument]> {
        self.arguments.as_deref().filter(|_| !typed.has("asJson"))
    }

    /// Tells whether the schema is still the one for which the form was filled in.
    fn schema_hash(&self) -> String {
        hex::encode(&Sha256::digest(self.tool.input_schema().as_str())[..16])
    }

    fn schemas(&self) -> Vec<(&'static str, String)> {
        let definition = self.tool.definition().to_object().unwrap_or_default();
        let output = definition.get("outputSchema").map(|schema| ("Output schema", schema));
        let schemas = [("Input schema", self.tool.input_schema())].into_iter().chain(output);
        schemas.map(|(title, schema)| (title, text::indented(schema))).collect()
    }

    fn respond(&self) -> Response {
        self.form.with_status(self.request.page(Section::Servers, self.tool.name(), self))
    }

    /// Does what the pressed button says. The result is what the form holds afterwards.
    async fn act(&mut self) -> Result<Fields, Error> {
        let (request, mut typed) = (self.request, self.request.posted.clone());
        if typed.text("schema") != self.schema_hash() {
            self.orphans = arguments::orphans(self.fields_of(&typed).unwrap_or_default(), &typed);
            return Err(Error::Conflict(
                "this tool's arguments changed while the form was open, so nothing was sent; \
                 check the form, then call it again",
            ));
        }
        let all = self.arguments.as_deref().unwrap_or_default();
        match typed.text("switchTo") {
            "json" => arguments::fields_to_json(all, &mut typed),
            "fields" => arguments::json_to_fields(all, &mut typed)?,
            _ => {
                let call = ToolCall::new(self.tool.name(), self.read_arguments(&typed)?);
                let headers = tools::user_headers(request, self.server)?;
                let report =
                    request.registry.call_tool(&request.who, &self.server.id, call, headers);
                self.outcome = Some(Outcome::new(report.await?));
            }
        }
        Ok(typed)
    }

    fn read_arguments(&self, typed: &Fields) -> Result<Json, InvalidInput> {
        match self.fields_of(typed) {
            Some(arguments) => arguments::read(arguments, typed),
            None => arguments::read_json(typed),
        }
    }
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    Ok(ToolPage::new(&request, &*request.server(&id).await?)?.respond())
}

pub(super) async fn send(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.server(&id).await?;
    let mut page = ToolPage::new(&request, &server)?;
    page.form = match page.act().await {
        Ok(fields) => Form::new(fields),
        Err(error) => Form::refused(request.posted.clone(), &error),
    };
    Ok(page.respond())
}
