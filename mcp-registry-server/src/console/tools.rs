//! A server's tools, and trying one.

use askama::Template;
use axum::response::Response;
use mcp_core::{
    Headers, Json, Tool,
    registry::{ConnectStage, InvalidInput, McpServerConnection, ToolCall},
};

use super::{
    arguments::{self, Argument, Kind},
    form::Form,
    outcome::Outcome,
    page::{Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    servers::{self, Heading, Tab},
    text,
};
use crate::{Error, Server, api::extract::Path};

/// An editor sees every tool, and a caller those that the gateway would list.
pub(super) fn shown<'a>(
    request: &'a ConsoleRequest,
    server: &'a Server,
) -> impl Iterator<Item = &'a Tool> {
    let (all, served) = match request.is_editor() {
        true => (server.stored_tools(), None),
        false => (&[][..], Some(server.tools_for(&request.who))),
    };
    all.iter().chain(served.into_iter().flatten())
}

/// The server's own hints, then what the registry holds against the tool, each with its class.
fn badges(server: &Server, tool: &Tool) -> Vec<(&'static str, &'static str)> {
    let hints = tool.annotations().and_then(Json::to_object).unwrap_or_default();
    let has = |hint| hints.get(hint).is_some_and(|value: &Json| value.as_str() == "true");
    let badges = [
        (has("readOnlyHint"), "Read-only", "good"),
        (has("destructiveHint") && !has("readOnlyHint"), "Destructive", "bad"),
        (has("idempotentHint"), "Idempotent", ""),
        (has("openWorldHint"), "Open world", ""),
        (!server.settings.tools.admits(tool.name()), "Not served", "warn"),
        (server.holds(tool), "Held for review", "warn"),
    ];
    badges.into_iter().filter_map(|(is_set, text, class)| is_set.then_some((text, class))).collect()
}

#[derive(Template)]
#[template(path = "tools.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    heading: Heading<'a>,
    verdict: Option<&'a McpServerConnection>,
    tools: Vec<&'a Tool>,
    pager: Pager,
}

pub(super) async fn list(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    list_with(&request, &id, None).await
}

/// The list, under what the connection attempt that has just ended has to report.
pub(super) async fn list_with(
    request: &ConsoleRequest,
    id: &str,
    verdict: Option<&McpServerConnection>,
) -> Reply {
    let server = &*request.server(id).await?;
    let search = request.query.text("q").to_lowercase();
    let holds = |text: &str| search.is_empty() || text.to_lowercase().contains(&search);
    let matching = shown(request, server)
        .filter(|tool| holds(tool.name()) || tool.description().is_some_and(holds));
    let (tools, pager) = Pager::cut(&request.query, matching.collect());
    let heading = Heading::new(request, server, Tab::Tools);
    let list = List { request, server, heading, verdict, tools, pager };
    Ok(request.page(Section::Servers, &server.settings.name, &list))
}

#[derive(Template)]
#[template(path = "tool.html")]
struct Trial<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    tool: &'a Tool,
    /// `None` if the arguments are typed as JSON.
    arguments: Option<Vec<Argument>>,
    form: Form,
    outcome: Option<Outcome>,
}

impl<'a> Trial<'a> {
    fn new(request: &'a ConsoleRequest, server: &'a Server) -> Result<Self, Error> {
        let tool = shown(request, server).find(|tool| tool.name() == request.query.exact("name"));
        let tool = tool.ok_or(Error::NotFound("tool on this server"))?;
        let wants_fields = !request.query.has("json");
        let arguments = wants_fields.then(|| arguments::of_schema(tool.input_schema())).flatten();
        Ok(Self { request, server, tool, arguments, form: Form::default(), outcome: None })
    }

    fn path(&self) -> String {
        let name = text::url_encoded(self.tool.name());
        format!("{}/servers/{}/tool?name={name}", self.request.project_path, self.server.id)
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
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    Ok(Trial::new(&request, &*request.server(&id).await?)?.respond())
}

pub(super) async fn call(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.server(&id).await?;
    let mut trial = Trial::new(&request, &server)?;
    let report = async {
        let arguments = match &trial.arguments {
            Some(arguments) => arguments::read(arguments, &request.posted),
            None => arguments::read_json(&request.posted),
        };
        let call = ToolCall::new(trial.tool.name(), arguments?);
        request
            .registry
            .call_tool(&request.who, &server.id, call, user_headers(&request, &server)?)
            .await
    };
    match report.await {
        Ok(report) => {
            trial.outcome = Some(Outcome::new(report));
            trial.form = Form::new(request.posted.clone());
        }
        Err(error) => trial.form = Form::refused(request.posted.clone(), &error),
    }
    Ok(trial.respond())
}

pub(super) fn header_control(name: &str) -> String {
    format!("header.{name}")
}

/// The visitor's own values for the headers that the server leaves to its callers.
pub(super) fn user_headers(
    request: &ConsoleRequest,
    server: &Server,
) -> Result<Headers, InvalidInput> {
    let mut headers = Headers::new();
    for name in &server.settings.user_headers {
        let control = header_control(name);
        if request.posted.has(&control) {
            let inserted = headers.insert(name, request.posted.text(&control));
            inserted.map_err(|why| InvalidInput::new(control, format!("cannot be used: {why}")))?;
        }
    }
    Ok(headers)
}
