//! Which side runs, and what a capability is called.

use mcp_capability::{Api, ConfigError, Error, Mcp, McpServerTool, Resolved, RunContext};
use mcp_testkit::{FakeServer, FakeTool, json};

use crate::support::*;

const RELAY_URL: &str = "https://relay.example.com/mcp";

async fn outcome(mcp: &Mcp, api: Api) -> String {
    let side = match mcp.resolve(&RunContext::new(()), api.abilities()).await {
        Ok(side) => side,
        Err(Error::Config(ConfigError::NativeUnsupported { .. })) => return "unsupported".into(),
        Err(Error::Config(ConfigError::NoNativeUrl { .. })) => return "no URL".into(),
        Err(error) => panic!("{error}"),
    };
    side.close().await;
    match side {
        Resolved::Native(native) if native.server().url.expose() == RELAY_URL => "relay".into(),
        Resolved::Native(_) => "native".into(),
        Resolved::Local(tools) => tools.definitions()[0].name().into(),
        other => format!("{other:?}"),
    }
}

#[tokio::test]
async fn every_combination_of_sides_has_its_outcome() {
    let at_url = FakeServer::new().tool(FakeTool::echo("local"));
    let own_server = FakeServer::new().tool(FakeTool::echo("own"));
    let (url, own) = (at_url.url(), || piped(&own_server));
    let relay = || McpServerTool::new("relay", RELAY_URL);
    let some = || Mcp::native_with(move |_| Some(relay()));
    let none = || Mcp::native_with(|_| None);
    // The capability, then its outcome with a provider that has native MCP and with one that has not.
    let table = [
        (Mcp::url(&url), "local", "local"),
        (Mcp::local(own()), "own", "own"),
        (Mcp::local(own_server.url()), "own", "own"),
        (Mcp::url(&url).local_fallback(own()), "own", "own"),
        (Mcp::local(own()).prefer_native(), "no URL", "no URL"),
        (Mcp::local(own()).native_only(), "no URL", "no URL"),
        (Mcp::url(&url).prefer_native(), "native", "local"),
        (Mcp::url(&url).prefer_native().local_fallback(own()), "native", "own"),
        (Mcp::url(&url).native_only(), "native", "unsupported"),
        (Mcp::native(relay()).local_fallback(&url), "relay", "local"),
        (Mcp::native(relay()), "relay", "unsupported"),
        (Mcp::native(relay()).local_fallback(own()), "relay", "own"),
        (Mcp::native(relay()).local_fallback(own()).native_only(), "relay", "unsupported"),
        (some().local_fallback(&url), "relay", "local"),
        (none().local_fallback(&url), "local", "local"),
        (some().local_fallback(own()), "relay", "own"),
        (none().local_fallback(own()).id("named"), "own", "own"),
        (some(), "relay", "unsupported"),
        (none(), "NoTools", "NoTools"),
    ];
    for (row, (mcp, with_native, without)) in table.iter().enumerate() {
        assert_eq!(outcome(mcp, Api::OpenAi).await, *with_native, "row {row}");
        assert_eq!(outcome(mcp, Api::OpenAiChat).await, *without, "row {row}");
    }
}

#[tokio::test]
async fn a_native_run_opens_no_local_connection_and_offers_one_side() {
    for api in [Api::OpenAi, Api::Anthropic, Api::Xai] {
        let (server, model) = (calculator(), answering());
        let relay = Mcp::native(McpServerTool::new("relay", RELAY_URL));
        // Locally the two would clash on `add`.
        let agent = builder(api, &model)
            .capability(Mcp::url(server.url()).prefer_native())
            .capability(relay.id("another-id").local_fallback(server.url()))
            .build()
            .unwrap();
        agent.run("go", ()).await.unwrap();
        assert_eq!(server.connections(), 0);
        assert_eq!(model.requests()[0].json["tools"].as_array().unwrap().len(), 2);
        assert!(model.requests()[0].tool_names().is_empty());
    }
}

#[tokio::test]
async fn a_setting_that_the_provider_cannot_carry_is_never_dropped() {
    let server = FakeServer::new().tool(FakeTool::echo("local"));
    let base = || Mcp::url(server.url()).prefer_native();
    let approve = |_, _| async { Ok(mcp_capability::Decision::Approve) };
    let table = [
        (base().headers([("X-Tenant", "t1")]), ["native", "local", "native"], "headers"),
        (base().on_tool_call(approve), ["native", "local", "local"], "on_tool_call"),
        (base().on_tool_result(|_, _, r| async { Ok(r) }), ["local"; 3], "on_tool_result"),
        (base().max_result_bytes(10), ["local"; 3], "size of a result"),
    ];
    for (mcp, expected, reason) in table {
        for (api, expected) in [Api::OpenAi, Api::Anthropic, Api::Xai].into_iter().zip(expected) {
            assert_eq!(outcome(&mcp, api).await, expected, "{reason} on {api:?}");
        }
        assert_contains(build_error(Api::Anthropic, [mcp.native_only()]), &[reason]);
    }
    let per_run = base().headers_with(|_| [("X-Tenant", "t1")]);
    assert_eq!(outcome(&per_run, Api::Anthropic).await, "local");
    let only_a_token = base().headers([("authorization", "Bearer abc")]);
    assert_eq!(outcome(&only_a_token, Api::Anthropic).await, "native");
}

#[tokio::test]
async fn ids_and_labels_hold_the_host_alone() {
    let table = [
        ("https://MCP.Example.com:8443/k3y?k=1", "mcp.example.com", "mcp_example_com"),
        ("https://u:p@example.com/x", "example.com", "example_com"),
        ("http://127.0.0.1:8000/mcp", "127.0.0.1", "mcp_127_0_0_1"),
        ("http://[::1]:8000/mcp", "--1", "mcp_--1"),
        ("http://[2001:DB8::1]/m", "2001-db8--1", "mcp_2001-db8--1"),
    ];
    for (url, id, label) in table {
        let (mcp, model) = (Mcp::url(url).native_only().tool_prefix("p"), answering());
        assert_eq!(mcp.resolved_id().as_deref(), Some(id));
        run(Api::OpenAi, &model, mcp).await.unwrap();
        assert_eq!(model.requests()[0].json["tools"][0]["server_label"], json!(label));
    }
    let explicit: Mcp = Mcp::native(McpServerTool::new("relay", RELAY_URL)).id("mine");
    assert_eq!(explicit.resolved_id().as_deref(), Some("mine"));
}

#[test]
fn each_wrong_setting_gets_its_fix() {
    let url = || Mcp::url("https://user:pass@example.com/k3y");
    let relay = || McpServerTool::new("relay", RELAY_URL);
    let cases = [
        vec![url().tool_prefix("a"), Mcp::url("https://example.com:81/other").tool_prefix("b")],
        vec![url().id("same"), Mcp::url(RELAY_URL).id("same")],
        vec![Mcp::url("example.com/k3y")],
        vec![url().id(" ")],
        vec![url().tool_prefix("")],
        vec![url().tool_prefix_from_id()],
        vec![url().defer_loading()],
        vec![url().authorization_token("Basic dXNlcg==")],
        vec![url().headers([("Host", "example.org")])],
        vec![url().native_only()],
        vec![Mcp::command("npx", ["k3y"]).prefer_native()],
        vec![Mcp::command("npx", ["k3y"]).authorization_token_with(|_| None)],
        vec![Mcp::native(relay().authorization_token("a")).authorization_token("b")],
        vec![Mcp::native(McpServerTool::new("relay", "ftp://example.com/k3y"))],
    ];
    let errors = cases.map(|case| build_error(Api::OpenAiChat, case)).join("\n");
    assert!(!errors.contains("k3y") && !errors.contains("pass@"));
    insta::assert_snapshot!(errors);
}

#[tokio::test]
async fn ids_and_labels_must_differ_within_a_run_too() {
    let native = || Mcp::url(PUBLIC_URL).native_only();
    let agent = builder(Api::OpenAi, &answering()).capability(native()).build().unwrap();
    let failure = agent.run("go", ()).capability(native()).await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::DuplicateId(_))));
    let failure = agent.run("go", ()).capability(native().id("mcp_example_com")).await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::DuplicateLabel { .. })));
}
