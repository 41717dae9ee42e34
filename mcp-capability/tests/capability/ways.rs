//! Each way to build a capability, end to end.

use mcp_capability::{
    Api, Mcp, McpServerTool, McpToolset, RunContext, ServerEntry, Target,
    connect::rmcp::ServiceExt,
    mcp_core::{HttpTransport, ToolFilter},
};
use mcp_testkit::{Era, FakeServer, FakeTool, ScriptedModel, Turn, json};

use crate::support::*;

#[tokio::test]
async fn a_url_runs_locally_on_every_provider() {
    for api in APIS {
        for era in [Era::Legacy, Era::Modern] {
            let (server, model) = (calculator().era(era), calling(add("add")));
            assert_eq!(run(api, &model, Mcp::url(server.url())).await.unwrap().output, "12");
            assert!(!model.requests()[0].body.contains(&server.url()));
        }
    }
}

#[tokio::test]
async fn a_local_server_needs_no_url() {
    let server = calculator();
    let client = ().serve(server.pipe()).await.unwrap();
    let reached = server.clone();
    let capabilities = [
        Mcp::local(command(&server)),
        Mcp::local(piped(&server)),
        Mcp::local(Target::rmcp_transport(move || std::future::ready(Ok(reached.pipe())))),
        Mcp::local(Target::rmcp_client(client.peer().clone())),
        Mcp::local(McpToolset::new(piped(&server))),
    ];
    for capability in capabilities {
        assert_eq!(capability.resolved_id(), None);
        assert_eq!(run(Api::OpenAi, &calling(add("add")), capability).await.unwrap().output, "12");
    }
    assert!(!client.is_transport_closed(), "the application's own client stays open");
}

#[cfg(feature = "in-process")]
#[tokio::test]
async fn an_rmcp_server_runs_in_this_process() {
    struct Empty;
    impl rmcp::ServerHandler for Empty {}
    let made = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let flag = made.clone();
    let server = Target::server(move || {
        flag.store(true, std::sync::atomic::Ordering::Relaxed);
        Empty
    });
    assert_eq!(run(Api::OpenAi, &answering(), Mcp::local(server)).await.unwrap().output, "done");
    assert!(made.load(std::sync::atomic::Ordering::Relaxed));
}

#[test]
fn a_script_that_cannot_run_is_refused_with_the_fix() {
    let refusal = |mcp| build_error(Api::OpenAi, [mcp]);
    assert_contains(refusal(Mcp::local("server.py")), &["`Path`", "`Mcp::command`"]);
    assert_contains(refusal(Mcp::local(std::path::Path::new("absent.py"))), &["absent.py"]);
    assert_contains(refusal(Mcp::local(std::path::Path::new("Cargo.toml"))), &["`Mcp::command`"]);
}

#[tokio::test]
async fn each_side_keeps_its_own_url_and_token() {
    let server = calculator().require_token("direct-token");
    let relay = McpServerTool::new("public-mcp", PUBLIC_URL).authorization_token("relay-token");
    let mcp = Mcp::native(relay).local_fallback(server.url()).authorization_token("direct-token");
    assert_eq!(mcp.resolved_id().as_deref(), Some("public-mcp"));

    let model = answering();
    run(Api::OpenAi, &model, mcp.clone()).await.unwrap();
    let request = &model.requests()[0];
    assert_contains(&request.body, &["public-mcp", PUBLIC_URL, "relay-token"]);
    assert!(!request.body.contains("direct-token"));

    assert_eq!(run(Api::OpenAiChat, &calling(add("add")), mcp).await.unwrap().output, "12");
    assert!(server.http_requests().iter().all(|request| request.token() == Some("direct-token")));
}

#[tokio::test]
async fn prefixes_keep_two_servers_apart() {
    let server = |text| FakeServer::new().tool(FakeTool::text("search", text));
    let (docs, tickets) = (server("a page"), server("a ticket"));
    let model = calling(Turn::call("docs_search", "{}").and_call("tickets_search", "{}"));
    let agent = builder(Api::OpenAi, &model)
        .capability(Mcp::url(docs.url()).id("docs").tool_prefix_from_id())
        .capability(Mcp::url(tickets.url()).tool_prefix("tickets").allowed_tools(["search"]))
        .build()
        .unwrap();
    assert_eq!(agent.run("go", ()).await.unwrap().output, "a page\na ticket");
    assert_eq!(tickets.calls()[0].name(), "search");
}

#[tokio::test]
async fn one_agent_serves_each_user_with_their_own_token() {
    struct Deps {
        mcp_token: String,
    }
    let server = calculator().require_token("abc");
    let answer = Turn::from_fn(|r| Turn::text(format!("The answer is {}.", r.tool_results()[0])));
    let model = ScriptedModel::new([add("add"), answer]);
    let token = |ctx: &RunContext<Deps>| Some(format!("Bearer {}", ctx.deps.mcp_token));
    let agent = builder(Api::OpenAi, &model)
        .capability(Mcp::url(server.url()).authorization_token_with(token))
        .build()
        .unwrap();
    let result = agent.run("What is 7 plus 5?", Deps { mcp_token: "abc".into() }).await.unwrap();
    assert_eq!(result.output, "The answer is 12.");
}

#[tokio::test]
async fn an_entry_keeps_its_filter_and_a_gateway_stays_local() {
    let server = calculator().tool(FakeTool::echo("secret")).tool(FakeTool::echo("other"));
    let http = HttpTransport::new(server.url().parse().unwrap()).header("X-Key", "gateway-key");
    let mut entry = ServerEntry::new("gateway", http.unwrap());
    entry.tools = ToolFilter::only(["add", "other"]);
    entry.local_only = true;
    let mcp = Mcp::from(entry.clone()).prefer_native().allowed_tools(["add", "secret"]);
    assert_eq!(mcp.resolved_id().as_deref(), Some("gateway"));

    let model = calling(add("add"));
    assert_eq!(run(Api::OpenAi, &model, mcp).await.unwrap().output, "12");
    assert_eq!(model.requests()[0].tool_names(), ["add"]);
    assert!(!model.requests()[0].body.contains("gateway-key"));
    assert_contains(
        build_error(Api::OpenAi, [Mcp::from(entry).native_only()]),
        &["cannot be native"],
    );
}

#[tokio::test]
async fn denied_tools_keep_an_entry_local() {
    let server = calculator().tool(FakeTool::echo("secret"));
    let mut entry = ServerEntry::new("calc", HttpTransport::new(server.url().parse().unwrap()));
    entry.tools.denied.insert("secret".into());
    let model = answering();
    run(Api::OpenAi, &model, Mcp::from(entry).prefer_native()).await.unwrap();
    assert_eq!(model.requests()[0].tool_names(), ["add"]);
}

#[tokio::test]
async fn a_config_file_gives_each_server_its_name_as_id_and_prefix() {
    let server = calculator();
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = json!({"mcpServers": {"my calc": {"url": server.url()}}});
    std::fs::write(&file, config.to_string()).unwrap();
    let servers = Mcp::from_config_file(&file).unwrap();
    assert_eq!(servers[0].resolved_id().as_deref(), Some("my calc"));
    let model = calling(add("my_calc_add"));
    let agent = builder(Api::OpenAiChat, &model).capabilities(servers).build().unwrap();
    assert_eq!(agent.run("go", ()).await.unwrap().output, "12");

    let missing = Mcp::<()>::from_config_file("absent.json").unwrap_err();
    assert_contains(missing.to_string(), &["absent.json"]);
}
