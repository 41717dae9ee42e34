//! How a server's tools have changed: what awaits approval, and what came before.

use std::time::{Duration, Instant};

use askama::Template;
use mcp_core::{
    Json,
    registry::{
        FieldChange, HistoryQuery, Role, ToolApproval, ToolChange, ToolChangeKind, ToolEvent,
        ToolHistory,
    },
};
use similar::{ChangeTag, TextDiff};

use super::{
    page::{Confirmation, Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    servers::{Heading, Tab},
    text,
};
use crate::{Error, Server, api::extract::Path};

const MAX_FIELDS: usize = 100;
/// How many tools a question names.
const MAX_NAMED: usize = 20;
const MAX_CHANGES_OF_EVENT: usize = 10;
/// For all the diffs of a page. After it, they mark more than has changed.
const DIFF_TIME: Duration = Duration::from_millis(200);

#[derive(Template)]
#[template(path = "changes.html")]
struct Changes<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    heading: Heading<'a>,
    is_stale: bool,
    revision: u64,
    pending: Vec<ToolChange>,
    pager: Pager,
    history: ToolHistory,
    deadline: Instant,
}

/// One side of a field's diff.
struct Side {
    is_after: bool,
    /// Each run of text, and whether the other side lacks it.
    runs: Vec<(String, bool)>,
}

impl Changes<'_> {
    /// Whether the event is an approval that still lets one of its tools through.
    fn can_withdraw(&self, event: &ToolEvent) -> bool {
        let is_approved =
            |change: &ToolChange| self.server.review.approved.contains_key(&change.tool);
        self.server.settings.pinned
            && event.approved_by.is_some()
            && event.changes.iter().any(is_approved)
    }

    fn sides(&self, field: &FieldChange) -> Vec<Side> {
        let values = [&field.before, &field.after];
        // With anything but two strings, the quotes can be the difference.
        let are_strings = values.into_iter().flatten().all(|value| value.as_str().starts_with('"'));
        let show = |value: &Json| match value.parse::<String>() {
            Ok(string) if are_strings => text::visible(&string),
            _ => text::indented(value),
        };
        let mut shown = values.map(|value| value.as_ref().map(show));
        // Such as two kinds of line break, or an escape and the text of that escape.
        if shown[0] == shown[1] {
            shown = values.map(|value| value.as_ref().map(text::indented));
        }
        match shown {
            [Some(before), Some(after)] => {
                let diff =
                    TextDiff::configure().deadline(self.deadline).diff_words(&before, &after);
                let side = |is_after, other| {
                    let mut runs: Vec<(String, bool)> = Vec::new();
                    for word in diff.iter_all_changes().filter(|word| word.tag() != other) {
                        let differs = word.tag() != ChangeTag::Equal;
                        match runs.last_mut() {
                            Some((run, kind)) if *kind == differs => *run += word.value(),
                            _ => runs.push((word.value().into(), differs)),
                        }
                    }
                    Side { is_after, runs }
                };
                vec![side(false, ChangeTag::Insert), side(true, ChangeTag::Delete)]
            }
            [before, after] => {
                let is_after = after.is_some();
                vec![Side { is_after, runs: vec![(before.or(after).unwrap_or_default(), false)] }]
            }
        }
    }
}

/// The description leads, since a model obeys it. The name is in the heading already.
fn fields(change: &ToolChange) -> Vec<&FieldChange> {
    let mut fields: Vec<_> = change.fields.iter().collect();
    fields.sort_by_key(|field| field.path != "description");
    fields.truncate(MAX_FIELDS);
    fields.retain(|field| field.path != "name" || change.fields.len() == 1);
    fields
}

fn tone(change: &ToolChange) -> &'static str {
    match change.kind {
        ToolChangeKind::Added => "good",
        ToolChangeKind::Changed => "warn",
        ToolChangeKind::Removed => "bad",
    }
}

async fn page(request: &ConsoleRequest, id: &str, is_stale: bool) -> Reply {
    let server = &request.registry.server(&request.who, id).await?;
    let (pending, pager) = Pager::cut(&request.query, server.pending());
    let pending = pending.iter().map(|difference| difference.describe()).collect();
    let query = HistoryQuery { before: request.query.text("before").parse().ok(), limit: None };
    let changes = Changes {
        heading: Heading::new(request, server, Tab::Changes),
        history: request.registry.tool_history(&request.who, id, query).await?,
        revision: server.review.revision,
        deadline: Instant::now() + DIFF_TIME,
        request,
        server,
        is_stale,
        pending,
        pager,
    };
    let mut response = request.page(Section::Servers, &server.settings.name, &changes);
    if is_stale {
        *response.status_mut() = Error::StaleRevision.status_and_code().0;
    }
    Ok(response)
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    page(&request, &id, false).await
}

/// Approves the changes to one tool. Its name is in the address, where a browser leaves line breaks
/// alone.
pub(super) async fn approve(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let tools = Some(vec![request.query.exact("tool").to_owned()]);
    accept(&request, &id, ToolApproval { tools, revision: Some(request.posted.revision()?) }).await
}

/// The revision is in the address, so that the yes is to the changes that the list showed.
pub(super) async fn confirm_all(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.registry.server(&request.who, &id).await?;
    if request.query.revision()? != server.review.revision {
        return page(&request, &id, true).await;
    }
    let pending = server.pending();
    let question = Confirmation {
        request: &request,
        verb: "Approve",
        object: &format!(
            "all {} changes to “{}”",
            text::grouped(pending.len()),
            server.settings.name
        ),
        consequence: &format!(
            "Models will read and obey the new definitions of {}. Approve them only if you \
             have read every change.",
            some_of(pending.iter().map(|change| change.describe().tool))
        ),
        back: &format!("/servers/{id}/changes"),
    };
    Ok(request.page(Section::Servers, "Approve all changes", &question))
}

pub(super) async fn approve_all(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let revision = Some(request.query.revision()?);
    accept(&request, &id, ToolApproval { tools: None, revision }).await
}

async fn accept(request: &ConsoleRequest, id: &str, approval: ToolApproval) -> Reply {
    match request.registry.approve_tools(&request.who, id, approval).await {
        Ok(_) => Ok(request.redirect(&format!("/servers/{id}/changes?done=approved"))),
        Err(Error::StaleRevision) => page(request, id, true).await,
        Err(error) => Err(error.into()),
    }
}

/// The tools that the address names: one, or those of an event of the history.
async fn named_tools(request: &ConsoleRequest, id: &str) -> Result<Vec<String>, Error> {
    let Ok(number) = request.query.text("event").parse::<u64>() else {
        return Ok(vec![request.query.exact("tool").to_owned()]);
    };
    let query = HistoryQuery { before: Some(number.saturating_add(1)), limit: Some(1) };
    let events = request.registry.tool_history(&request.who, id, query).await?.events;
    let event = events.into_iter().find(|event| event.number == number);
    let changes = event.ok_or(Error::NotFound("event in this server's history"))?.changes;
    let present = changes.into_iter().filter(|change| change.kind != ToolChangeKind::Removed);
    Ok(present.map(|change| change.tool).collect())
}

pub(super) async fn confirm_withdrawal(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    request.who.require(Role::Editor)?;
    let question = Confirmation {
        request: &request,
        verb: "Withdraw",
        object: "this approval",
        consequence: &format!(
            "The gateway will hold {} for review again.",
            some_of(named_tools(&request, &id).await?.into_iter())
        ),
        back: &format!("/servers/{id}/changes"),
    };
    Ok(request.page(Section::Servers, "Withdraw an approval", &question))
}

pub(super) async fn withdraw(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let mut tools = named_tools(&request, &id).await?;
    // An old approval may name tools that have gone since.
    let server = request.registry.server(&request.who, &id).await?;
    let known = server.reviewed_names();
    tools.retain(|name| known.contains(name.as_str()));
    request.registry.withdraw_approval(&request.who, &id, &tools).await?;
    Ok(request.redirect(&format!("/servers/{id}/changes?done=withdrawn")))
}

fn tools_of(event: &ToolEvent) -> impl ExactSizeIterator<Item = String> {
    event.changes.iter().map(|change| change.tool.clone())
}

/// The first of some tools, for a sentence.
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    // A name's own backtick would end the code early.
    let code = |name: String| format!("`{}`", text::summary(&name).replace('`', "\\u{60}"));
    Vec::from_iter(names.take(MAX_NAMED).map(code)).join(", ") + more
}
