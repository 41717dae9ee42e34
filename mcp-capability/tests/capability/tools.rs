//! Which tools the model is offered, and under what names.

use mcp_capability::{Api, Mcp, McpServerTool, mcp_core::names};
use mcp_testkit::{Era, FakeServer, FakeTool, Reply, ScriptedModel, Turn, json, samples};

use crate::support::*;

#[tokio::test]
async fn awkward_names_are_mapped_both_ways_whatever_the_order() {
    let call_all = Turn::from_fn(|request| {
        request.tool_names().iter().fold(Turn::text(""), |turn, name| turn.and_call(name, "{}"))
    });
    let mut seen = Vec::new();
    for tools in [samples::awkward_names(), samples::awkward_names().into_iter().rev().collect()] {
        let (server, model) = (FakeServer::new().tools(tools), calling(call_all.clone()));
        let mcp = Mcp::url(server.url()).tool_prefix("my files");
        let answer = run(Api::OpenAiChat, &model, mcp).await.unwrap();
        let shown = model.requests()[0].tool_names();
        assert!(shown.iter().all(|name| names::is_portable(name)), "{shown:?}");
        let mut pairs: Vec<_> = answer.output.lines().map(str::to_owned).zip(shown).collect();
        pairs.sort();
        seen.push(pairs);
    }
    assert_eq!(seen[0], seen[1]);
    let reached: Vec<_> = seen[0].iter().map(|(own_name, _)| own_name).collect();
    assert_eq!(reached, ["café", "files.read", "files/read", "files_read", &"long_".repeat(14)]);
}

#[tokio::test]
async fn a_clash_names_both_owners_and_the_fix() {
    let (server, model) = (calculator(), answering());
    let start = || builder(Api::OpenAi, &model).capability(Mcp::url(server.url()).id("one"));
    let two = start().capability(Mcp::url(server.url()).id("two")).build().unwrap();
    let error = two.run("go", ()).await.unwrap_err().to_string();
    assert_contains(error, &["`one`", "`two`", "`add`", "`tool_prefix`"]);
    let own = start().tool("add", "", |_, (): ()| async { Ok(()) }).build().unwrap();
    assert_contains(own.run("go", ()).await.unwrap_err().to_string(), &["the agent", "`one`"]);
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_tool_that_is_not_allowed_cannot_be_called_and_a_typo_is_reported() {
    let server = calculator().tool(FakeTool::echo("delete"));
    let model = calling(Turn::call("p_delete", "{}").and_call("delete", "{}"));
    let mcp = Mcp::url(server.url()).tool_prefix("p").allowed_tools(["add", "serach"]);
    let (answer, warnings) = with_warnings(chat_agent(&model, mcp).run("go", ())).await;
    assert_eq!(model.requests()[0].tool_names(), ["p_add"]);
    assert!(server.calls().is_empty() && returns(&answer.messages).iter().all(|it| it.is_error));
    assert_eq!(warnings, [r#"MCP server `127.0.0.1`: the allowed tool "serach" does not exist"#]);
}

#[tokio::test]
async fn an_empty_allow_list_offers_nothing_on_any_side() {
    let server = calculator();
    for api in APIS {
        let model = answering();
        let mcp = Mcp::url(server.url()).prefer_native().allowed_tools([""; 0]);
        run(api, &model, mcp).await.unwrap();
        let request = &model.requests()[0].json;
        assert!(request.get("tools").is_none() && request.get("mcp_servers").is_none());
    }
}

#[tokio::test]
async fn a_list_on_either_side_binds_both() {
    let server = calculator().tool(FakeTool::echo("a")).tool(FakeTool::echo("b"));
    let relay = McpServerTool::new("relay", PUBLIC_URL).allowed_tools(["add", "a"]);
    let mcp = Mcp::native(relay).local_fallback(server.url());
    let (local, native) = (answering(), answering());
    run(Api::OpenAiChat, &local, mcp.clone()).await.unwrap();
    assert_eq!(local.requests()[0].tool_names(), ["add", "a"]);
    run(Api::Xai, &native, mcp.allowed_tools(["a", "b"])).await.unwrap();
    assert_eq!(native.requests()[0].json["tools"][0]["allowed_tools"], json!(["a"]));
}

#[tokio::test]
async fn one_bad_tool_costs_only_itself() {
    let for_the_app =
        FakeTool::echo("widget").field("_meta", json!({"ui": {"visibility": ["app"]}}));
    let server = calculator().tools(samples::odd_definitions()).tool(for_the_app);
    let model = calling(add("add"));
    let agent = chat_agent(&model, Mcp::url(server.url()));
    let (answer, warnings) = with_warnings(agent.run("go", ())).await;
    assert_eq!(model.requests()[0].tool_names(), ["add", "true_property", "null_fields"]);
    assert_eq!((&*answer.output, warnings.len()), ("12", 2));
    assert_contains(warnings.join("\n"), &["string_root", "has no name"]);
}

#[tokio::test]
async fn tools_that_a_server_announces_in_mid_run_are_offered_next() {
    let server = FakeServer::new().era(Era::Legacy);
    let changing = server.clone();
    let server = server.tool(FakeTool::from_fn("enable", move |call| {
        changing.set_tool(FakeTool::add("add"));
        call.notify("notifications/tools/list_changed", json!({}));
        Reply::text("enabled")
    }));
    for mcp in [Mcp::url(server.url()), Mcp::local(piped(&server))] {
        server.remove_tool("add");
        let model =
            ScriptedModel::new([Turn::call("enable", "{}"), add("add"), Turn::echo_tool_results()]);
        assert_eq!(run(Api::OpenAiChat, &model, mcp).await.unwrap().output, "enabled\n12");
    }
    // The tool holds the server, which could otherwise never stop.
    server.remove_tool("enable");
}

#[tokio::test]
async fn a_later_run_sees_a_changed_definition() {
    let (server, model) = (calculator(), answering());
    let agent = chat_agent(&model, Mcp::url(server.url()));
    agent.run("go", ()).await.unwrap();
    server.set_tool(FakeTool::add("add").description("Now with carrying"));
    agent.run("go", ()).await.unwrap();
    assert_contains(&model.requests()[1].body, &["Now with carrying"]);
}

#[tokio::test]
async fn a_change_that_only_subscribers_are_told_of_is_seen_in_mid_run() {
    for era in [Era::Modern, Era::Legacy] {
        let server = FakeServer::new().era(era).tool(FakeTool::text("wait", ""));
        let changing = server.clone();
        let server = server.tool(FakeTool::from_fn("enable", move |_| {
            changing.set_tool(FakeTool::add("add"));
            Reply::text("enabled")
        }));
        // Over HTTP the notice has a connection of its own, and can arrive after the result.
        let model = ScriptedModel::from_fn(|request| match request.turn() {
            0 => Turn::call("enable", "{}"),
            _ if request.tool_names().contains(&"add".into()) => Turn::text("seen"),
            _ => Turn::call("wait", "{}"),
        });
        for mcp in [Mcp::url(server.url()), Mcp::local(piped(&server))] {
            server.remove_tool("add");
            assert_eq!(run(Api::OpenAiChat, &model, mcp).await.unwrap().output, "seen");
        }
        server.remove_tool("enable");
    }
}

#[tokio::test]
async fn a_run_asks_for_the_tools_without_waiting_for_discovery() {
    let gate = mcp_testkit::Gate::new();
    let (server, model) = (calculator().hold("server/discover", &gate), answering());
    let release = async {
        server.wait_for("tools/list").await;
        gate.open();
    };
    tokio::join!(run(Api::OpenAiChat, &model, Mcp::url(server.url())), release).0.unwrap();
    assert_eq!((model.requests()[0].tool_names().len(), server.methods().len()), (1, 2));
}
