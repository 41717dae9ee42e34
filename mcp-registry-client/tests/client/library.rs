//! The blocking client, and so the async one beneath it, against the real registry.

use mcp_core::registry::NewMcpServers;
use mcp_registry_client::{
    ApiKeyUpdate, Client, ConnectStage, Error, ErrorCode, ListQuery, McpServerUpdate, NewApiKey,
    NewMcpServer, NewProject, ProjectUpdate, Role, blocking,
};
use mcp_testkit::{FakeServer, FakeTool};

use crate::registry::Registry;

#[test]
fn a_server_goes_from_creation_to_deletion() {
    let (registry, fake) =
        (Registry::start(), FakeServer::new().require_token("abc").tool(FakeTool::add("add")));
    let servers = registry.client().mcp_servers();
    let id = servers.create(NewMcpServer::http("a/b c", fake.url())).unwrap().id;
    assert!(!servers.connect(&id).unwrap().connected);

    let update = McpServerUpdate::new().header("Authorization", "Bearer abc");
    assert_eq!(servers.compare(&id, update.clone()).unwrap().changed_fields, ["headers"]);
    servers.update(&id, update).unwrap();
    assert_eq!(servers.connect(&id).unwrap().available_tools[0].name, "add");
    let mut stored = servers.get(&id).unwrap();
    // A restarted registry has not tried the server yet.
    stored.status = Some(mcp_registry_client::ServerState::Idle.into());
    let registry = registry.restart();
    let servers = registry.client().mcp_servers();
    assert_eq!(servers.find("a/b c").unwrap(), Some(stored));

    assert_eq!(servers.delete(&id).unwrap().id, id);
    assert!(servers.get(&id).unwrap_err().is_not_found());
    assert_eq!(servers.find("a/b c").unwrap(), None);
}

#[test]
fn an_id_wins_over_a_name_and_any_name_can_be_found() {
    let registry = Registry::start();
    let servers = registry.client().mcp_servers();
    let create = |name: &str| servers.create(NewMcpServer::stdio(name, "x")).unwrap().id;
    let dots = create("..");
    create(&dots);
    assert_eq!(servers.find("..").unwrap().unwrap().id, dots);
    assert_eq!(servers.find(&dots).unwrap().unwrap().name, "..");
    assert_eq!(servers.find("").unwrap(), None);
}

#[test]
fn the_stream_crosses_pages() {
    let registry = Registry::start();
    let servers = registry.client().mcp_servers();
    for name in ["e", "d", "C", "b", "a"] {
        servers.create(NewMcpServer::stdio(name, "x")).unwrap();
    }
    let names =
        |query| servers.matching(query).map(|server| server.unwrap().name).collect::<String>();
    assert_eq!(names(ListQuery::new().page_size(2)), "abCde");
    assert_eq!(names(ListQuery::new().search("c")), "C");
    assert_eq!(
        servers.list(ListQuery::new().page_size(2).page(3)).unwrap().mcp_servers[0].name,
        "e"
    );

    let mut all = servers.matching(ListQuery::new().page_size(2)).map(Result::unwrap);
    servers.delete(&all.next().unwrap().id).unwrap();
    assert_eq!(all.map(|server| server.name).collect::<String>(), "bCde");
}

#[test]
fn a_batch_is_stored_whole_or_not_at_all() {
    let registry = Registry::start();
    let servers = registry.client().mcp_servers();
    let batch = |names: &[&str]| {
        servers.create_many(names.iter().map(|name| NewMcpServer::stdio(*name, "x")).collect())
    };
    assert_eq!(batch(&["a", "a"]).unwrap_err().code(), Some(ErrorCode::NameTaken));
    assert_eq!(
        batch(&["a", " "]).unwrap_err().to_string(),
        "`mcpServers[1].name` must not be blank"
    );
    assert!(batch(&["a"; 101]).unwrap_err().to_string().contains("over the limit of 100"));
    assert_eq!(servers.all().count(), 0);

    let created = batch(&["b", "a"]).unwrap();
    assert_eq!((servers.get(&created[0].id).unwrap().name, servers.all().count()), ("b".into(), 2));
}

#[test]
fn a_batch_gives_no_key_more_than_its_role_allows() {
    let registry = Registry::start();
    let project = registry.client().projects().list().unwrap().remove(0).id;
    let trusted = |role: Role| {
        let key = registry.client().api_keys(&project).create(NewApiKey::new("k").role(role))?;
        let servers = blocking::Client::new(&registry.url, key.value)?.mcp_servers();
        let created = servers.create_many(vec![NewMcpServer::stdio(role.to_string(), "x")])?;
        servers.get(&created[0].id).map(|server| server.trusted)
    };
    assert_eq!(trusted(Role::Caller).unwrap_err().code(), Some(ErrorCode::Forbidden));
    assert_eq!(
        [Role::Editor, Role::Operator].map(|role| trusted(role).unwrap()),
        [Some(false), Some(true)]
    );
    assert_eq!(registry.client().mcp_servers().all().count(), 2);
}

#[test]
fn a_refusal_has_its_code_and_field() {
    let registry = Registry::start();
    let servers = registry.client().mcp_servers();
    let Err(Error::Api { status: 400, failure }) =
        servers.create(NewMcpServer::http("a", "nowhere"))
    else {
        panic!("expected a refusal")
    };
    assert_eq!((failure.code, failure.field.as_deref()), (ErrorCode::InvalidInput, Some("url")));
    let stranger = blocking::Client::new(&registry.url, "wrong").unwrap();
    assert_eq!(stranger.organization().unwrap_err().code(), Some(ErrorCode::Unauthorized));
}

#[test]
fn an_operator_manages_a_project_its_keys_and_its_trust() {
    let (registry, fake) = (Registry::start(), FakeServer::new());
    let projects = registry.client().projects();
    let created = projects.create(NewProject::new("team")).unwrap();
    let id = &created.project.id;
    projects.update(id, ProjectUpdate::new().name("crew")).unwrap();
    assert_eq!(projects.find("crew").unwrap(), Some(projects.get(id).unwrap()));
    assert_eq!(registry.client().organization().unwrap().id, created.project.organization_id);

    let keys = registry.client().api_keys(id);
    let key = keys.create(NewApiKey::new("ci")).unwrap();
    assert_eq!((keys.get(key.id).unwrap().role, keys.list().unwrap().len()), (Role::Editor, 2));
    let editor = blocking::Client::new(&registry.url, key.value.clone()).unwrap().mcp_servers();
    let server = editor.create(NewMcpServer::http("a", fake.url())).unwrap().id;
    assert_eq!(editor.connect(&server).unwrap().stage, Some(ConnectStage::Trust));

    let operator = Client::builder().base_url(&registry.url).api_key(Registry::KEY).project(id);
    let operator = operator.build_blocking().unwrap().mcp_servers();
    let reviewed = operator.get(&server).unwrap().revision;
    let current =
        editor.update(&server, McpServerUpdate::new().http(fake.sse_url())).unwrap().revision;
    assert_eq!(
        operator.trust(&server, reviewed).unwrap_err().code(),
        Some(ErrorCode::StaleRevision)
    );
    operator.trust(&server, current).unwrap();
    assert!(editor.connect(&server).unwrap().connected);

    keys.update(key.id, ApiKeyUpdate::new().valid(false)).unwrap();
    assert_eq!(editor.get(&server).unwrap_err().status(), Some(401));
    assert_eq!(keys.delete(key.id).unwrap().id, key.id);
    projects.delete(id).unwrap();
    assert_eq!(projects.find("crew").unwrap(), None);
}

#[tokio::test]
async fn the_blocking_client_also_works_inside_a_runtime() {
    let registry = Registry::start();
    assert_eq!(registry.client().projects().list().unwrap().len(), 1);
}

#[tokio::test]
async fn a_batch_on_the_wire() {
    let registry = Registry::start();
    let batch = NewMcpServers { mcp_servers: vec![NewMcpServer::stdio("a", "x")] };
    let request = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = request.post(format!("{}/v2/mcp-server-batches", registry.url));
    let reply = request.bearer_auth(Registry::KEY).json(&batch).send().await.unwrap();
    let reply: serde_json::Value = reply.json().await.unwrap();
    insta::assert_json_snapshot!((batch, reply), {"[1].data.mcpServers[].id" => "[id]"});
}
