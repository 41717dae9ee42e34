//! The audit log.

use askama::Template;
use mcp_core::registry::{AuditLog, AuditQuery};

use super::{
    page::{Reply, Section},
    request::{ConsoleRequest, SignedIn},
    text::url_encoded,
};

/// The parameter of each filter, its label and an example.
const FILTERS: [(&str, &str, &str); 4] = [
    ("server", "Server", "Any"),
    ("key", "Key or person", "Any"),
    ("group", "Group", "Any"),
    ("action", "Action", "*.delete"),
];

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit<'a> {
    request: &'a ConsoleRequest,
    log: AuditLog,
}

impl Audit<'_> {
    fn older(&self, before: &u64) -> String {
        let kept = FILTERS
            .map(|(name, ..)| format!("{name}={}&", url_encoded(self.request.query.text(name))));
        format!("?{}before={before}", kept.concat())
    }
}

pub(super) async fn show(request: SignedIn) -> Reply {
    let query = &request.query;
    let [server, key, group, action] = FILTERS.map(|(name, ..)| query.optional(name));
    let before = query.text("before").parse().ok();
    let query = AuditQuery { server, key, group, action, before, ..AuditQuery::default() };
    let log = request.registry.audit_log(&request.who, query).await?;
    Ok(request.page(Section::Audit, "Audit log", &Audit { request: &request, log }))
}
