//! What the console gives people to paste into a client or a program.

use mcp_core::{
    Transport,
    config::{Client, KEY_VARIABLE, Reader, Variables},
    connect::Connector,
};
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use super::{connected, id_in, page_of, visitor::Visitor};
use crate::support::{OPERATOR_KEY, Storage, http_server};

/// The tools that a client lists with this snippet, given an operator's key.
async fn tools_through(client: Client, snippet: &str) -> (String, Vec<String>) {
    let variables = Variables::new()
        .env(KEY_VARIABLE, OPERATOR_KEY)
        .env("MCP_TEAM_DOCS_AUTHORIZATION", "Bearer ann");
    let config = Reader::new(variables).client(client).read(snippet).unwrap();
    let entry = config.into_servers().unwrap().remove(0);
    assert!(matches!(entry.transport, Transport::Http(_)));
    let session = Connector::shared().session(entry.transport).connect().await.unwrap();
    let tools = session.list_tools().await.unwrap().tools;
    (entry.name, tools.iter().map(|tool| tool.name().to_owned()).collect())
}

#[tokio::test]
async fn an_operators_snippets_and_commands_name_their_project() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::add("add"));
    connected(&registry, "elsewhere", &fake).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let empty = visitor.fill("/projects", "Create project", &[("name", "staging")]).await;
    assert_eq!(empty.copyable("import"), "mcp-registry import ~/.claude.json --project staging");
    let form = visitor.press(&empty, "More options", &[("pasted", &fake.url())]).await;
    visitor.press(&form, "Add and connect", &[("name", "ours")]).await.shows(200, "1 tool");

    let snippet = visitor.get(&empty.link("Gateway")).await.lacks(OPERATOR_KEY).copyable("snippet");
    assert_eq!(tools_through(Client::ClaudeCode, &snippet).await.1, ["ours_add"]);
}

#[tokio::test]
async fn each_snippet_sends_the_header_that_a_server_needs_from_its_caller() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().require_token("ann").tool(FakeTool::add("add"));
    let own = json!({"userHeaders": ["Authorization"]});
    let server = page_of(&registry.create(http_server("Team Docs", &fake.url(), own)).await);
    let mut caller = Visitor::signed_in(&registry.as_role("caller").await).await;
    caller.get(&server).await.shows(200, "only to a client that sends your own Authorization");
    let gateway = caller.get("/gateway").await;
    let page = caller.get(&gateway.shows(200, "This leaves out").link("Team Docs")).await;

    for client in Client::ALL.into_iter().filter(|client| client.has_variables()) {
        let snippet = caller.get(&page.link(&client.to_string())).await.copyable("snippet");
        assert_eq!(tools_through(client, &snippet).await, ("Team-Docs".into(), vec!["add".into()]));
    }
}

/// The client crate's doctests compile the file that this compares with.
#[tokio::test]
async fn the_rust_snippets_are_those_that_are_compiled() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let project = visitor.project_path().await;
    let mut pages = vec!["/gateway".to_owned()];
    for (name, headers) in [("docs", json!([])), ("wiki", json!(["Authorization", "X-Org"]))] {
        let server = http_server(name, "https://a.example", json!({"userHeaders": headers}));
        pages.push(page_of(&registry.create(server).await) + "/use");
    }
    let mut document = String::new();
    for page in pages {
        let mut snippet = visitor.get(&format!("{page}?for=rust")).await.copyable("snippet");
        if page.starts_with("/servers/") {
            snippet = snippet.replace(id_in(&page), "SERVER");
        }
        snippet = snippet.replace(&registry.url, "URL").replace(&project["/p/".len()..], "PROJECT");
        document += &format!(
            "```no_run\n# async fn snippet() -> Result<(), mcp_capability::BoxError> {{\n{snippet}\n# Ok(()) }}\n```\n"
        );
    }
    assert_eq!(document, include_str!("rust_snippets.md"));
}

#[tokio::test]
async fn the_search_finds_a_tool_to_try_and_leads_to_a_snippet_that_searches() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tools([FakeTool::add("add"), FakeTool::echo("echo")]);
    connected(&registry, "maths", &fake).await;
    let mut caller = Visitor::signed_in(&registry.as_role("caller").await).await;
    let found = caller.get("/tools?q=adding+integers").await;
    found.shows(200, "may call 2 tools").shows(200, "tokens").lacks("maths_echo");
    caller.get(&found.link("maths_add")).await.shows(200, "Adds two integers");

    let gateway = caller.get(&found.link("With search")).await;
    let snippet = caller.get(&gateway.link("Cursor")).await.copyable("snippet");
    assert_eq!(tools_through(Client::Cursor, &snippet).await.1[0], "search_tools");
    assert!(caller.get(&gateway.link("Rust")).await.copyable("snippet").contains(".tool_search()"));
}
