//! Tool search: the provider's own, and ours.

use mcp_capability::{
    Agent, AgentBuilder, Api, Embedder, Error, HttpProvider, Mcp, ToolSearch, durable::FileJournal,
};
use mcp_testkit::{FakeServer, FakeTool, ModelRequest, ScriptedModel, Turn, json};

use crate::support::*;

/// A server with `add` and so many other tools.
fn crowded(others: usize) -> FakeServer {
    let other = |number| FakeTool::echo(format!("report{number}")).description("Prints a report");
    calculator().tools((0..others).map(other))
}

fn search(query: &str) -> Turn {
    Turn::call("search_tools", json!({"query": query}))
}

fn searching_then_adding() -> ScriptedModel {
    ScriptedModel::new([search("adding integers"), add("add"), Turn::echo_tool_results()])
        .repeat_last()
}

fn with_server(api: Api, model: &ScriptedModel, server: &FakeServer) -> AgentBuilder {
    builder(api, model)
        .capability(Mcp::url(server.url()).id("office").description("Sums and reports"))
}

#[tokio::test]
async fn a_found_tool_becomes_an_ordinary_one_and_stays_found_in_a_later_run() {
    let server = crowded(30);
    for api in APIS {
        let model = searching_then_adding();
        let agent = with_server(api, &model, &server).tool_search_with(ToolSearch::new().local());
        let agent = agent.build().unwrap();
        let (answer, warnings) = with_warnings(agent.run("go", ())).await;
        assert!(answer.output.ends_with(": add\n12") && warnings.is_empty(), "{answer:?}");
        let stored = serde_json::to_string(&answer.messages).unwrap();
        agent
            .run("More.", ())
            .history(serde_json::from_str::<Vec<_>>(&stored).unwrap())
            .await
            .unwrap();
        let offered: Vec<_> = model.requests().iter().map(|it| it.tool_names().join(" ")).collect();
        assert_eq!(
            offered,
            ["search_tools", "search_tools add", "search_tools add", "search_tools add"]
        );
        assert_contains(&model.requests()[0].body, &["- office: Sums and reports"]);
    }
}

#[tokio::test]
async fn a_found_tool_waits_for_approval_and_a_forbidden_one_is_never_found() {
    let (server, model) = (
        crowded(3),
        ScriptedModel::new([search("add report"), add("add"), Turn::echo_tool_results()]),
    );
    let agent = || {
        let mcp =
            Mcp::url(server.url()).allowed_tools(["add", "report1"]).require_approval(["add"]);
        builder(Api::OpenAiChat, &model).capability(mcp).tool_search().build().unwrap()
    };
    let Error::Paused(state) = agent().run("go", ()).owner("ada").await.unwrap_err().error else {
        panic!("it did not pause")
    };
    assert!(server.calls().is_empty());
    let id = state.pending().next().unwrap().id.clone();
    let answer = agent().resume(*state, ()).owner("ada").approve(id).await.unwrap();
    assert!(answer.output.ends_with("12"));
    let mut offered = model.requests().pop().unwrap().tool_names();
    offered.sort();
    assert_eq!(offered, ["add", "report1", "search_tools"]);
}

#[tokio::test]
async fn own_tools_are_found_too_and_named_ones_need_no_search() {
    let server = calculator().tool(FakeTool::echo("search_tools"));
    let calls =
        Turn::call("search_tools_", json!({"query": "clock"})).and_call("search_tools_", "{}");
    let model = calling(calls.and_call("search_tools_", json!({"query": "xylophone"})));
    let agent = with_server(Api::OpenAiChat, &model, &server)
        .tool("now", "Reads the clock", |_, (): ()| async { Ok("noon") })
        .tool_search_with(ToolSearch::new().always_offer(["add", "ad"]));
    let (answer, warnings) = with_warnings(agent.build().unwrap().run("go", ())).await;
    assert_contains(answer.output, &[": now", "missing field `query`", "No tool matches"]);
    assert_contains(warnings.concat(), &["\"ad\""]);
    assert_eq!(model.requests()[1].tool_names(), ["add", "search_tools_", "now"]);
}

#[tokio::test]
async fn embeddings_mean_our_search_which_works_by_words_if_their_endpoint_fails() {
    let (server, model, has_no_embeddings) = (crowded(3), searching_then_adding(), answering());
    let embedder = Embedder::new(&has_no_embeddings.base_url(), "m", None).unwrap();
    let agent = with_server(Api::Anthropic, &model, &server)
        .tool_search_with(ToolSearch::new().embeddings(embedder));
    assert!(agent.build().unwrap().run("go", ()).await.unwrap().output.ends_with(": add\n12"));
    assert_eq!(has_no_embeddings.connections(), 1);
}

/// A reply in which the provider's own search finds `add`, and the model calls it.
fn hosted_search(api: Api) -> Turn {
    let references = json!([{"type": "tool_reference", "tool_name": "add"}]);
    Turn::raw(match api {
        Api::Anthropic => json!({"content": [
            {"type": "server_tool_use", "id": "s", "name": "tool_search_tool_bm25", "input": {"query": "add"}},
            {"type": "tool_search_tool_result", "tool_use_id": "s", "content": {"type": "tool_search_tool_search_result", "tool_references": references}},
            {"type": "tool_use", "id": "c", "name": "add", "input": {"a": 7, "b": 5}},
        ]}),
        _ => json!({"output": [
            {"type": "tool_search_call", "execution": "server", "arguments": {"paths": ["add"]}},
            {"type": "tool_search_output", "execution": "server", "tools": [{"type": "function", "name": "add"}]},
            {"type": "function_call", "call_id": "c", "name": "add", "namespace": "add", "arguments": r#"{"a":7,"b":5}"#},
        ]}),
    })
}

#[tokio::test]
async fn the_providers_own_search_leaves_the_start_of_each_request_unchanged() {
    let server = crowded(1);
    for api in [Api::Anthropic, Api::OpenAi] {
        let model = calling(hosted_search(api));
        let agent =
            with_server(api, &model, &server).capability(Mcp::url(PUBLIC_URL).native_only());
        let answer = agent.tool_search().build().unwrap().run("go", ()).await.unwrap();
        assert_eq!(answer.output, "12");
        let start = |it: &ModelRequest| {
            json!([it.json["system"], it.json["instructions"], it.json["tools"]])
        };
        let requests = model.requests();
        assert_eq!(start(&requests[0]), start(&requests[1]));
        insta::assert_json_snapshot!(format!("hosted_{}", api.name()), requests[1].json);

        let other = answering();
        let agent = with_server(Api::OpenAiChat, &other, &server).tool_search().build().unwrap();
        agent.run("More.", ()).history(answer.messages).await.unwrap();
        assert_eq!(other.requests()[0].tool_names(), ["search_tools", "add"]);
    }
}

#[tokio::test]
async fn anthropic_is_sent_no_reference_to_a_tool_that_is_gone() {
    let model =
        ScriptedModel::new([hosted_search(Api::Anthropic), Turn::text("done")]).repeat_last();
    let agent = |server| with_server(Api::Anthropic, &model, server).tool_search().build().unwrap();
    let (before, after) = (calculator(), FakeServer::new().tool(FakeTool::echo("echo")));
    let history = agent(&before).run("go", ()).await.unwrap().messages;
    agent(&after).run("More.", ()).history(history).await.unwrap();
    let refers: Vec<_> =
        model.requests().iter().map(|it| it.body.contains("\"tool_name\"")).collect();
    assert_eq!(refers, [false, true, false]);
}

#[tokio::test]
async fn a_search_without_a_result_is_dropped_once_the_user_speaks() {
    let begun = json!({"type": "server_tool_use", "id": "unpaired", "name": "tool_search_tool_bm25", "input": {}});
    let cut_off = json!({"content": [{"type": "text", "text": "Looking."}, begun], "stop_reason": "max_tokens"});
    let (model, server) =
        (ScriptedModel::new([Turn::raw(cut_off), Turn::text("done")]), calculator());
    let agent = with_server(Api::Anthropic, &model, &server).tool_search().build().unwrap();
    let history = agent.run("go", ()).await.unwrap_err().messages;
    agent.run("Go on.", ()).history(history).await.unwrap();
    assert!(!model.requests()[1].body.contains("unpaired"));
}

#[tokio::test]
async fn a_journal_resumes_with_the_tools_that_were_found() {
    let model =
        ScriptedModel::new([search("add"), Turn::error(401, "no"), add("add"), Turn::text("done")]);
    let (server, folder) = (crowded(3), tempfile::tempdir().unwrap());
    let attempt = async || {
        let journal = FileJournal::open(folder.path().join("run")).unwrap();
        let agent = with_server(Api::OpenAiChat, &model, &server).tool_search().build().unwrap();
        agent.run("go", ()).owner("ada").durable(journal).await
    };
    assert!(attempt().await.is_err() && attempt().await.is_ok());
    assert_eq!(model.requests()[2].tool_names(), ["search_tools", "add"]);
    assert_eq!(server.calls().len(), 1);
}

#[tokio::test]
async fn a_model_without_a_search_of_its_own_gets_ours() {
    let server = crowded(3);
    for name in ["openai:gpt-4.1", "openai:gpt-5.4-nano", "anthropic:claude-opus-4-1", "xai:grok-4"]
    {
        let model = answering();
        let provider = HttpProvider::from_name(name).unwrap().base_url(model.base_url());
        let agent = Agent::builder(provider).capability(Mcp::url(server.url())).tool_search();
        agent.build().unwrap().run("go", ()).await.unwrap();
        assert_eq!(model.requests()[0].tool_names(), ["search_tools"], "{name}");
    }
}

#[tokio::test]
async fn tools_that_a_provider_would_refuse_are_searched_with_a_warning() {
    let table = [
        (Api::OpenAiChat, 128, false, None, "at most 128 tools, and there are 129"),
        (Api::OpenAi, 50, false, Some("Invalid 'tools': array too long."), "array too long"),
        (
            Api::Anthropic,
            50,
            true,
            Some("tools.0.custom.defer_loading: Extra inputs"),
            "defer_loading",
        ),
    ];
    for (api, others, is_asked_for, refusal, words) in table {
        let model = ScriptedModel::from_fn(move |request| match request.turn() {
            _ if request.tool_names().len() > 40 => Turn::error(400, refusal.unwrap()),
            0 => search("add"),
            1 => add("add"),
            _ => Turn::echo_tool_results(),
        });
        let server = crowded(others);
        let agent = with_server(api, &model, &server);
        let agent = if is_asked_for { agent.tool_search() } else { agent };
        let (answer, warnings) = with_warnings(agent.build().unwrap().run("go", ())).await;
        assert!(answer.output.ends_with("12") && warnings.len() == 1, "{warnings:?}");
        assert_contains(&warnings[0], &[words]);
        assert_eq!(model.requests().len(), 3 + usize::from(refusal.is_some()));
    }
    let (model, server) = (answering(), crowded(127));
    with_server(Api::OpenAiChat, &model, &server).build().unwrap().run("go", ()).await.unwrap();
    assert_eq!(model.requests()[0].tool_names().len(), 128);
}

#[tokio::test]
async fn found_tools_never_pass_the_providers_limit_and_the_latest_are_kept() {
    let server = crowded(200);
    let searches = (1..200).fold(search("report0"), |turn, number| {
        turn.and_call("search_tools", json!({"query": format!("report{number}"), "limit": 1}))
    });
    let model = calling(searches);
    with_server(Api::OpenAiChat, &model, &server).build().unwrap().run("go", ()).await.unwrap();
    let offered = model.requests()[1].tool_names();
    assert_eq!((offered.len(), offered.contains(&"report199".into())), (128, true));
    assert!(!offered.contains(&"report0".into()));
}

#[tokio::test]
#[ignore = "needs MCP_TOOL_CATALOGUE, a folder with the servers.json of LiveMCPBench"]
async fn searching_a_real_catalogue_saves_most_of_the_bytes() {
    let servers = catalogue();
    let steps = [
        ("latest hacker news stories", "getStories"),
        ("create a word document", "create_document"),
        ("add a paragraph to a document", "add_paragraph"),
    ];
    // xAI and Chat Completions would refuse so many tools, so the baseline is OpenAI's Responses.
    let bytes_sent = async |is_searched: bool| {
        let call = |tool: &'static str| {
            Turn::from_fn(move |request| {
                let offered = request.tool_names().into_iter().find(|name| name.ends_with(tool));
                Turn::call(offered.unwrap_or_else(|| format!("{tool} was not offered")), "{}")
            })
        };
        let turns = steps.iter().flat_map(|(query, tool)| {
            is_searched.then(|| search(query)).into_iter().chain([call(tool)])
        });
        let model = ScriptedModel::new(turns.chain([Turn::text("done")]));
        let mcp = |(name, server): &(String, FakeServer)| {
            let id = mcp_capability::mcp_core::names::prefix_from(name);
            Mcp::local(piped(server)).id(&id).tool_prefix(id)
        };
        let agent = builder(Api::OpenAi, &model).capabilities(servers.iter().map(mcp));
        let agent =
            if is_searched { agent.tool_search_with(ToolSearch::new().local()) } else { agent };
        let answer =
            agent.build().unwrap().run("Put today's top story in a document.", ()).await.unwrap();
        assert!(
            returns(&answer.messages).iter().all(|it| !it.is_error),
            "{:?}",
            returns(&answer.messages)
        );
        let sizes: Vec<_> = model.requests().iter().map(|request| request.body.len()).collect();
        println!("search {is_searched}: {sizes:?}");
        sizes.iter().sum::<usize>()
    };
    let (without, with) = (bytes_sent(false).await, bytes_sent(true).await);
    println!("{without} bytes without search, {with} with it");
    assert!(with * 20 <= without);
}
