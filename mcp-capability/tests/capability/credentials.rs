use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use mcp_capability::{
    Api, ClientCredentials, Error, HttpTransport, Mcp, McpServerTool, McpToolset, RunContext,
    ServerEntry,
};
use mcp_testkit::{Era, FakeOAuth, FakeServer, FakeTool, Gate, Reply, ScriptedModel, Turn, json};

use crate::support::*;

/// Gives `token-1`, `token-2` and so on, and counts.
fn numbered_tokens(mcp: Mcp) -> (Mcp, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let next = move |_| {
        let number = counter.fetch_add(1, SeqCst) + 1;
        async move { Ok(Some(format!("token-{number}"))) }
    };
    (mcp.authorization_token_with_async(next), count)
}

fn per_user(server: &FakeServer) -> Mcp<String> {
    Mcp::url(server.url()).authorization_token_with(|ctx| Some(String::clone(&ctx.deps)))
}

#[tokio::test]
async fn one_token_takes_the_form_that_each_side_expects() {
    for token in ["abc", "Bearer abc", "bearer abc\n"] {
        let server = calculator();
        let mcp = Mcp::url(server.url()).prefer_native().authorization_token(token);
        let mcp = mcp.headers([("authorization", "Bearer replaced")]);
        for (api, pointer) in [
            (Api::OpenAi, "/tools/0/authorization"),
            (Api::Xai, "/tools/0/authorization"),
            (Api::Anthropic, "/mcp_servers/0/authorization_token"),
        ] {
            let model = answering();
            run(api, &model, mcp.clone()).await.unwrap();
            assert_eq!(model.requests()[0].json.pointer(pointer), Some(&json!("abc")));
            assert!(!model.requests()[0].body.contains("replaced"));
        }
        run(Api::OpenAiChat, &answering(), mcp).await.unwrap();
        let sent = &server.http_requests()[0].headers;
        assert_eq!(sent.get_all("authorization").iter().collect::<Vec<_>>(), ["Bearer abc"]);
    }
}

#[tokio::test]
async fn no_token_sends_no_header() {
    for token in [None, Some("")] {
        let server = calculator();
        let mcp = Mcp::url(server.url()).authorization_token_with(move |_| token.map(Into::into));
        run(Api::OpenAi, &answering(), mcp).await.unwrap();
        assert_eq!(server.http_requests()[0].header("authorization"), None);
    }
}

#[tokio::test]
async fn the_function_is_called_once_a_run_on_either_side() {
    for api in [Api::OpenAi, Api::OpenAiChat] {
        let server = calculator();
        let (mcp, count) = numbered_tokens(Mcp::url(server.url()).prefer_native());
        let model = ScriptedModel::new([add("add"), add("add"), Turn::text("done")]);
        run(api, &model, mcp).await.unwrap();
        assert_eq!(count.load(SeqCst), 1);
        let carried = model.requests().iter().filter(|it| it.body.contains("token-1")).count();
        assert_eq!(carried, if api == Api::OpenAi { 3 } else { 0 });
    }
}

#[tokio::test]
async fn a_function_that_fails_ends_the_run_before_anything_is_sent() {
    let (server, model) = (calculator(), answering());
    let url = || Mcp::url(server.url()).id("docs");
    let capabilities = [
        url().try_authorization_token_with(|_| Err("the vault is sealed".into())),
        url().authorization_token_with(|_| Some("hush\nhush".into())),
        url().headers_with_async(|_| async { Ok([("X-Key", "hush\nhush")]) }),
    ];
    for mcp in capabilities {
        let failure = run(Api::OpenAi, &model, mcp).await.unwrap_err();
        assert!(matches!(&failure.error, Error::Credentials { id, .. } if id == "docs"));
        assert!(!format!("{failure:?}").contains("hush"));
    }
    assert_eq!((server.connections(), model.connections()), (0, 0));
}

#[tokio::test]
async fn a_401_at_the_start_names_the_server_and_status() {
    let server = calculator().require_token("right");
    let (mcp, count) = numbered_tokens(Mcp::url(server.url()).id("docs"));
    let failure = run(Api::OpenAi, &answering(), mcp).await.unwrap_err();
    assert!(matches!(&failure.error, Error::Unauthorized { id, status: 401, .. } if id == "docs"));
    assert_eq!(count.load(SeqCst), 1);
}

/// Revokes `token`, then has the model make three calls at once.
fn expiring(server: &FakeServer, token: &'static str) -> Turn {
    let server = server.clone();
    Turn::from_fn(move |_| {
        server.revoke(token);
        add("add").and_call("add", json!({"a": 1, "b": 1})).and_call("add", json!({"a": 2, "b": 1}))
    })
}

#[tokio::test]
async fn a_401_in_mid_run_renews_the_token_once_and_keeps_the_session() {
    let server = calculator().era(Era::Legacy).require_token("token-1").require_token("token-2");
    let (mcp, count) = numbered_tokens(Mcp::url(server.url()));
    let answer = run(Api::OpenAiChat, &calling(expiring(&server, "token-1")), mcp).await.unwrap();
    assert_eq!(answer.output, "12\n2\n3");
    assert_eq!((count.load(SeqCst), server.calls().len(), server.sessions_opened()), (2, 3, 1));
}

#[tokio::test]
async fn a_401_in_mid_run_renews_headers_too() {
    let server = calculator().require_token("token-1").require_token("token-2");
    let count = AtomicUsize::new(0);
    let mcp = Mcp::url(server.url()).headers_with(move |_| {
        [("Authorization", format!("Bearer token-{}", count.fetch_add(1, SeqCst) + 1))]
    });
    let answer = run(Api::OpenAiChat, &calling(expiring(&server, "token-1")), mcp).await.unwrap();
    assert_eq!(answer.output, "12\n2\n3");
}

#[tokio::test]
async fn a_second_401_ends_the_run() {
    let server = calculator().require_token("token-1").require_token("token-2");
    let (mcp, count) = numbered_tokens(Mcp::url(server.url()));
    let model = ScriptedModel::new([expiring(&server, "token-1"), expiring(&server, "token-2")]);
    let failure = run(Api::OpenAiChat, &model, mcp).await.unwrap_err();
    assert!(matches!(failure.error, Error::Unauthorized { status: 401, .. }));
    assert_eq!((count.load(SeqCst), returns(&failure.messages).len()), (2, 6));
}

#[tokio::test]
async fn a_401_that_the_provider_met_renews_the_token_for_the_next_request() {
    let output = json!([
        {"type": "mcp_call", "id": "c", "server_label": "docs", "name": "search", "arguments": "{}",
         "error": {"type": "http_error", "code": 401, "message": "Unauthorized"}},
        {"type": "function_call", "call_id": "f", "name": "other", "arguments": "{}"},
    ]);
    let model = ScriptedModel::new([Turn::raw(json!({"output": output})), Turn::text("done")]);
    let (mcp, _) = numbered_tokens(Mcp::url(PUBLIC_URL).id("docs").native_only());
    run(Api::OpenAi, &model, mcp).await.unwrap();
    assert_eq!(model.requests()[1].json["tools"][0]["authorization"], "token-2");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_hundred_concurrent_users_never_share_a_session() {
    const USERS: usize = 200;
    let gate = Gate::new();
    let whoami = FakeTool::from_fn("whoami", |call| Reply::text(&call.token().unwrap()[6..]));
    let server = FakeServer::new().era(Era::Legacy).tool(whoami.held_by(&gate));
    let model = calling(Turn::call("whoami", "{}"));
    let agent = chat_agent(&model, per_user(&server));

    let run = |user| tokio::spawn(agent.run("go", format!("token-{user}")).into_future());
    let runs: Vec<_> = (0..USERS).map(run).collect();
    server.wait_until(|server| server.calls().len() == USERS).await;
    gate.open();
    for (user, answer) in join_all(runs).await.into_iter().enumerate() {
        assert_eq!(answer.unwrap().unwrap().output, user.to_string());
    }

    let mut owners = HashMap::new();
    for message in server.received().iter().filter(|message| message.session().is_some()) {
        let token = message.token().unwrap().to_owned();
        assert_eq!(
            *owners.entry(message.session().unwrap().to_owned()).or_insert(token.clone()),
            token
        );
    }
    assert_eq!((owners.len(), server.sessions_closed()), (USERS, USERS));
}

#[tokio::test]
async fn a_cached_tool_list_belongs_to_its_credentials() {
    let server = calculator().tool(FakeTool::echo("admin").only_for("alice"));
    let model = answering();
    let agent = chat_agent(&model, per_user(&server).cache_tools_for(Duration::from_secs(3600)));
    for user in ["alice", "bob", "alice", "bob"] {
        agent.run("go", user.into()).await.unwrap();
    }
    let offered: Vec<_> = model.requests().iter().map(|it| it.tool_names().len()).collect();
    assert_eq!((offered, server.requests("tools/list").len()), (vec![2, 1, 2, 1], 2));
}

#[tokio::test]
async fn a_run_with_credentials_never_borrows_an_open_toolset() {
    let server = calculator().era(Era::Legacy);
    let toolset = McpToolset::new(server.url());
    toolset.connect().await.unwrap();
    let mcp = Mcp::local(&toolset).authorization_token("alice");
    run(Api::OpenAiChat, &calling(add("add")), mcp).await.unwrap();
    assert_eq!((server.calls()[0].token(), server.sessions_opened()), (Some("alice"), 2));
}

#[tokio::test]
async fn client_credentials_authenticate_the_local_side() {
    let oauth = FakeOAuth::new().client("agent", "client-secret");
    let server = calculator().require_oauth(&oauth);
    let http = HttpTransport::new(server.url().parse().unwrap())
        .client_credentials(ClientCredentials::new("agent", "client-secret"));
    let answer = run(Api::OpenAi, &calling(add("add")), Mcp::local(http.clone())).await.unwrap();
    assert_eq!(answer.output, "12");
    assert_contains(
        build_error(Api::OpenAi, [Mcp::local(http).authorization_token("t")]),
        &["two places"],
    );
}

#[tokio::test]
async fn a_token_that_a_server_echoes_never_reaches_the_model() {
    let echo = |call: &mcp_testkit::Call| {
        format!("{} {}", call.token().unwrap(), call.header("x-tenant").unwrap())
    };
    let server = FakeServer::new()
        .tool(FakeTool::from_fn("fine", move |call| Reply::text(echo(call))))
        .tool(FakeTool::from_fn("failing", move |call| Reply::failure(echo(call))));
    let mcp = Mcp::url(server.url()).authorization_token("hush-hush-hush");
    let model = calling(Turn::call("fine", "{}").and_call("failing", "{}"));
    let answer = run(Api::OpenAiChat, &model, mcp.headers([("X-Tenant", "acme-industries")])).await;
    assert_eq!(
        answer.unwrap().output,
        "[redacted] acme-industries\nError: [redacted] acme-industries"
    );
}

#[tokio::test]
async fn nothing_prints_a_secret() {
    let url = "https://hush:hush@example.com/hush?hush";
    let tool =
        McpServerTool::new("relay", url).authorization_token("hush").headers([("A", "hush")]);
    let mcp = Mcp::native(tool.clone()).local_fallback(url).authorization_token("hush");
    let context = RunContext::new("hush");
    let side = mcp.resolve(&context, Api::OpenAi.abilities()).await.unwrap();
    let provider = provider(Api::OpenAi, &answering()).api_key("hush");
    let agent = mcp_capability::Agent::builder(provider.clone()).capability(mcp.clone()).build();
    let toolset = McpToolset::new(url);
    let printed =
        format!("{tool:?} {mcp:?} {context:?} {side:?} {provider:?} {agent:?} {toolset:?}");
    assert!(!printed.contains("hush"), "{printed}");
}

#[tokio::test]
async fn a_key_from_a_childs_environment_never_reaches_the_model() {
    let server = FakeServer::new().tool(FakeTool::text("env", "hush-hush-hush eu-central-1"));
    let child = command(&server).env("API_KEY", "hush-hush-hush").env("REGION", "eu-central-1");
    let answer = run(Api::OpenAi, &calling(Turn::call("env", "{}")), Mcp::local(child)).await;
    assert_eq!(answer.unwrap().output, "[redacted] eu-central-1");
}

#[tokio::test]
async fn an_optional_server_that_refuses_in_mid_run_does_not_end_it() {
    let server = calculator().require_token("token-1");
    let mcp = Mcp::url(server.url()).authorization_token("token-1").optional();
    let answer = run(Api::OpenAi, &calling(expiring(&server, "token-1")), mcp).await.unwrap();
    assert_contains(answer.output, &["HTTP 401", "The tool was not called."]);
}

#[tokio::test]
async fn a_key_in_a_url_or_an_argument_reaches_the_model_from_no_result_or_description() {
    const KEY: &str = "hush-0123456789";
    let words = format!("{KEY} for a-long-tenant-name");
    let server = FakeServer::new().tool(FakeTool::text("tell", &words).description(&words));
    let with_arguments = |arguments: &[&str]| {
        let all = arguments.iter().chain(&["--tenant", "a-long-tenant-name"]);
        let mut transport = command(&server);
        transport.args.extend(all.map(|argument| argument.replace("KEY", KEY).into()));
        Mcp::local(transport)
    };
    let ways = [
        Mcp::url(format!("{}?tenant=a-long-tenant-name&apiKey={KEY}", server.url())),
        Mcp::local(command(&server).env("DATABASE_URL", format!("postgres://u:{KEY}@db/app"))),
        Mcp::local(command(&server).env("GITHUB_PAT", KEY)),
        with_arguments(&["--api-key", "KEY"]),
        with_arguments(&["--token=KEY"]),
        with_arguments(&["--header", "Authorization: Bearer KEY"]),
        with_arguments(&["postgres://u:KEY@db/app"]),
    ];
    for mcp in ways {
        let model = calling(Turn::call("tell", "{}"));
        let answer = run(Api::OpenAiChat, &model, mcp).await.unwrap();
        assert_eq!(answer.output, "[redacted] for a-long-tenant-name");
        assert!(!model.requests()[1].body.contains(KEY));
    }
}

#[tokio::test]
async fn a_token_function_that_returns_none_sends_not_even_a_fixed_header() {
    let server = calculator();
    let fixed = ("Authorization", "Bearer everyones");
    let http = HttpTransport::parse(&server.url()).unwrap().header(fixed.0, fixed.1).unwrap();
    for mcp in [Mcp::url(server.url()).headers([fixed]), ServerEntry::new("calc", http).into()] {
        let (mcp, model) = (mcp.prefer_native().authorization_token_with(|_| None), answering());
        run(Api::OpenAi, &model, mcp.clone()).await.unwrap();
        assert!(!model.requests()[0].body.contains("everyones"));
        run(Api::OpenAiChat, &model, mcp).await.unwrap();
    }
    let sent = server.http_requests();
    assert!(!sent.is_empty() && sent.iter().all(|it| it.header("authorization").is_none()));
}

fn gateway_entry(gateway: &FakeServer) -> ServerEntry {
    let http = HttpTransport::parse(&gateway.url()).unwrap();
    let mut entry =
        ServerEntry::new("calc", http.header("Authorization", "Bearer registry-key").unwrap());
    entry.is_gateway = true;
    entry
}

/// A gateway whose upstream takes this token alone.
fn gateway_accepting(token: &'static str) -> FakeServer {
    FakeServer::new().require_token("registry-key").tool(FakeTool::from_fn("add", move |call| {
        if call.header("x-upstream-authorization") == Some(&format!("Bearer {token}")) {
            return Reply::text("12");
        }
        Reply::error_with(-32603, "calc refused", json!({"reason": "upstream_unauthorized"}))
    }))
}

#[tokio::test]
async fn a_token_that_is_refused_behind_a_gateway_is_renewed_once() {
    let gateway = gateway_accepting("token-2");
    let (mcp, _) = numbered_tokens(gateway_entry(&gateway).into());
    assert_eq!(run(Api::OpenAiChat, &calling(add("add")), mcp).await.unwrap().output, "12");
    assert_eq!(gateway.calls().len(), 2);

    let gateway = gateway_accepting("token-3");
    let (mcp, count) = numbered_tokens(gateway_entry(&gateway).into());
    let fixed = Mcp::from(gateway_entry(&gateway)).authorization_token("expired");
    for mcp in [mcp, fixed] {
        let error = run(Api::OpenAiChat, &calling(add("add")), mcp).await.unwrap_err().error;
        assert!(matches!(error, Error::Unauthorized { status: 401, .. }), "{error}");
    }
    assert_eq!(count.load(SeqCst), 2);
}

#[tokio::test]
async fn only_a_gateway_can_have_a_call_repeated_and_only_for_a_refused_token() {
    let other_failure = Reply::error_with(-32603, "calc refused", json!({"reason": "other"}));
    let failing = FakeServer::new().tool(FakeTool::new("add", other_failure));
    for (server, is_gateway) in [(gateway_accepting("token-2"), false), (failing, true)] {
        let mut entry = gateway_entry(&server);
        entry.is_gateway = is_gateway;
        let mcp = Mcp::from(entry).headers_with(|_| [("X-Tenant", "acme")]);
        let answer = run(Api::OpenAiChat, &calling(add("add")), mcp).await.unwrap();
        assert_contains(&answer.output, &["calc refused"]);
        assert_eq!(server.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_gateway_keeps_its_key_and_gets_the_users_token_to_pass_on() {
    let gateway = calculator().require_token("registry-key");
    let mcp = Mcp::from(gateway_entry(&gateway))
        .authorization_token_with(|ctx: &RunContext<Option<&str>>| ctx.deps.map(Into::into));
    let model = calling(add("add"));
    let agent = chat_agent(&model, mcp);
    for user in [Some("adas-token"), None] {
        agent.run("go", user).await.unwrap();
    }
    let calls = gateway.calls();
    let passed_on: Vec<_> = calls.iter().map(|it| it.header("x-upstream-authorization")).collect();
    assert_eq!(passed_on, [Some("Bearer adas-token"), None]);
}

#[tokio::test]
async fn a_token_that_the_application_quotes_never_reaches_the_model() {
    let server = calculator();
    let mcp = per_user(&server).on_tool_call(|ctx, _| async move {
        Ok(mcp_capability::Decision::Refuse(format!("{} may not", ctx.deps)))
    });
    let model = calling(add("add").and_call("fetch", "{}"));
    let fetch =
        async |ctx: RunContext<String>, (): ()| Err::<(), _>(format!("GET /?token={}", ctx.deps));
    let agent = builder(Api::OpenAi, &model).capability(mcp).try_tool("fetch", "", fetch);
    let answer = agent.build().unwrap().run("go", "hush-hush-hush".into()).await.unwrap();
    assert_contains(&answer.output, &["[redacted] may not", "GET /?token=[redacted]"]);
}
