//! Trusting a server.

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use super::{command, page_of, visitor::Visitor};
use crate::support::{Storage, stdio_server, with};

#[tokio::test]
async fn an_operator_trusts_only_the_target_that_was_shown() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::add("add"));
    let editor = registry.as_role("editor").await;
    let path =
        editor.create(command("local", "sh", json!(["-c", "echo \u{202e}Zk3v9QxT71"]))).await;
    let page = page_of(&path);
    let waiting = Visitor::signed_in(&editor).await.get(&page).await;
    waiting.shows(200, "until an operator trusts it").lacks("Connect to discover").lacks("/trust");
    let refused = Visitor::signed_in(&editor).await.fill(&page, "Connect", &[]).await;
    refused.shows(200, "Needs trust").shows(200, "stopped at the trust stage").lacks("/trust");
    let project = refused.path.split('/').nth(2).unwrap();
    refused.shows(200, &format!(" --project {project}")).lacks("`");

    let mut operator = Visitor::signed_in(&registry).await;
    let renamed =
        operator.fill(&format!("{page}/settings"), "Save and connect", &[("name", "new")]).await;
    renamed.shows(200, "stopped at the trust stage");
    let review = operator.get(&renamed.link("Review and trust")).await;
    review.shows(200, "••••••••").lacks("Trust and connect");
    let review = operator.press(&review, "Show the whole command", &[]).await;
    review.shows(200, r"sh -c 'echo \u{202e}Zk3v9QxT71'");

    editor.put(&path, stdio_server("local", &fake)).await.data();
    operator.press(&review, "Trust and connect", &[]).await.shows(409, "has changed since");
    assert_eq!(registry.get(&path).await.data()["trusted"], false);
    let review = operator.fill(&format!("{page}/trust"), "Show the whole command", &[]).await;
    operator.press(&review, "Trust and connect", &[]).await.shows(200, "1 tool");
}

#[tokio::test]
async fn a_variable_that_chooses_what_runs_is_seen_before_trusting() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let env = json!({"env": {"NODE_OPTIONS": "--require /tmp/x.js", "SERVICE_TOKEN": "s3cr3tT0kenValue"}});
    let editor = registry.as_role("editor").await;
    let server = page_of(&editor.create(with(command("a", "node", json!([])), env)).await);
    let mut operator = Visitor::signed_in(&registry).await;
    let masked = operator.get(&format!("{server}/trust")).await;
    masked.lacks("x.js").lacks("Trust and connect");
    let whole = operator.press(&masked, "Show the whole command", &[]).await;
    whole.shows(200, "NODE_OPTIONS='--require /tmp/x.js' SERVICE_TOKEN=••").lacks("s3cr3t");
}
