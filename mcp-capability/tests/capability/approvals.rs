//! Runs that pause for a person, are stored, and resume.

use futures_util::StreamExt;
use mcp_capability::{
    Agent, Api, ConfigError, Decision, Error, Event, Mcp, Message, Resolved, RunContext, RunError,
    RunState, ToolCall,
};
use mcp_testkit::{FakeServer, FakeTool, Gate, ScriptedModel, Turn, Value, json};
use serde::{Deserialize, Serialize};

use crate::support::*;

fn shop() -> FakeServer {
    let lookup =
        FakeTool::text("lookup", "found").field("annotations", json!({"readOnlyHint": true}));
    FakeServer::new().tool(lookup).tool(FakeTool::echo("refund"))
}

fn guarded<D>(server: &FakeServer) -> Mcp<D> {
    Mcp::url(server.url()).id("shop").require_approval(["refund"])
}

fn refund(cents: u32) -> Turn {
    Turn::call("refund", json!({"cents": cents}))
}

fn called(server: &FakeServer) -> Vec<String> {
    server.calls().iter().map(|it| format!("{} {}", it.name(), it.raw_arguments())).collect()
}

fn ids(state: &RunState) -> Vec<String> {
    state.pending().map(|call| call.id.clone()).collect()
}

#[tokio::test]
async fn a_stored_run_resumes_after_a_deploy_with_each_call_decided_by_itself() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "status")]
    enum Row {
        Waiting {
            #[serde(flatten)]
            state: RunState,
        },
    }
    for api in APIS {
        let server = shop();
        let same = json!({"cents": 5});
        let calls =
            refund(5).and_call("lookup", "{}").and_call("refund", &same).and_call("refund", &same);
        let model = calling(calls);
        let deploy = |text| {
            let mcp = guarded(&server).authorization_token("hush-hush-hush");
            builder(api, &model).instructions(text).capability(mcp).build().unwrap()
        };
        let failure = deploy("Old words.").run("go", ()).await.unwrap_err();
        let first_usage = failure.usage;
        assert_contains(&returns(&failure.messages)[0].text, &["before this call was made"]);
        let state = paused(Err::<(), _>(failure));
        let (ids, pending) = (ids(&state), state.pending().next().unwrap().clone());
        assert_eq!((pending.server.as_deref(), &*pending.name), (Some("shop"), "refund"));
        assert_eq!(called(&server), ["lookup {}"]);

        let row = serde_json::to_value(Row::Waiting { state }).unwrap();
        assert!(!row.to_string().contains("hush"));
        let Row::Waiting { state } = serde_json::from_value(row).unwrap();
        let run = deploy("New words.").resume(state, ()).approve(&ids[0]);
        let answer =
            run.edit(&ids[1], json!({"cents": 2})).refuse(&ids[2], "a duplicate").await.unwrap();

        let mut made = called(&server);
        made.sort();
        assert_eq!(made, ["lookup {}", r#"refund {"cents":2}"#, r#"refund {"cents":5}"#]);
        let told = [r#"changed the arguments to {"cents":2}"#, "refused: a duplicate", "found"];
        assert_contains(&answer.output, &told);
        assert_contains(&model.requests()[1].body, &["New words."]);
        assert_eq!((first_usage.requests, answer.usage.requests), (1, 1));
        let mut sum = first_usage;
        sum += answer.usage;
        assert_eq!((sum, answer.new_messages().len()), (answer.total_usage, 7));
    }
}

#[tokio::test]
async fn one_approval_is_one_call_even_if_the_model_repeats_its_id() {
    let server = shop();
    let call =
        json!({"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}});
    let reply = json!({"choices": [{"message": {"tool_calls": [call, call]}, "finish_reason": "tool_calls"}]});
    let model = ScriptedModel::new([Turn::raw(reply)]).repeat_last();
    let agent = chat_agent(&model, guarded(&server));
    let state = paused(agent.run("go", ()).await);
    let first = ids(&state);

    let state = paused(agent.resume(state, ()).approve(&first[0]).await);
    assert_eq!((ids(&state), server.calls().len()), (vec![first[1].clone()], 1));
    let state = paused(agent.resume(state, ()).approve(&first[1]).await);
    assert_eq!((state.pending().count(), server.calls().len()), (2, 2));

    let run = agent.resume(state.clone(), ()).approve(&ids(&state)[0]).approve(&first[0]);
    assert!(matches!(run.await.unwrap_err().error, Error::Config(ConfigError::NotPending(_))));
    let failure =
        agent.resume(state.clone(), ()).edit(&ids(&state)[0], json!([1])).await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::EditedArguments(_))));
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn a_name_that_matches_no_tool_is_an_error() {
    let server = FakeServer::new().tool(FakeTool::echo("tickets_refund"));
    let model = calling(Turn::call("tickets_refund", "{}"));
    for mcp in [guarded(&server), guarded(&server).optional()] {
        let failure = run(Api::OpenAi, &model, mcp).await.unwrap_err();
        assert_contains(
            failure.to_string(),
            &["\"refund\"", "`shop`", "did you mean \"tickets_refund\""],
        );
    }
    assert!(model.requests().is_empty());
    let error =
        builder::<()>(Api::OpenAi, &model).require_approval(["refund"]).build().unwrap_err();
    assert_contains(error.to_string(), &["the agent", "on its `Mcp`"]);
}

#[tokio::test]
async fn a_rule_sees_what_the_hook_left_and_a_hook_can_ask() {
    let server = shop();
    let mcp = Mcp::url(server.url())
        .on_tool_call(|_, call| async move {
            Ok(match call.arguments.parse::<Value>()?["cents"].as_u64() {
                Some(1) => Decision::Ask,
                Some(2) => Decision::Rewrite(json!({"cents": 900}).into()),
                _ => Decision::Approve,
            })
        })
        .require_approval_if(|_, call| {
            !call.is_read_only() && call.arguments.as_str().contains("900")
        });
    let calls = refund(1).and_call("refund", r#"{"cents":2}"#).and_call("refund", r#"{"cents":3}"#);
    let state =
        paused(run(Api::OpenAi, &calling(calls.and_call("lookup", r#"{"n":900}"#)), mcp).await);
    let waiting: Vec<_> = state.pending().map(|call| &call.arguments).collect();
    assert_eq!(waiting, [r#"{"cents":1}"#, r#"{"cents":900}"#]);
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn an_own_tool_waits_too_and_is_given_the_id_that_was_approved() {
    let model = calling(Turn::call("wipe", "{}"));
    let agent = builder(Api::Anthropic, &model)
        .tool("wipe", "", |ctx: RunContext, (): ()| async move { Ok(ctx.call_id) })
        .require_approval(["wipe"]);
    let agent = agent.build().unwrap();
    let events: Vec<_> = agent.run("go", ()).stream().map(Result::unwrap).collect().await;
    let [Event::ToolCall(_), Event::ApprovalNeeded(call), Event::Paused(state)] = &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(agent.resume(state.clone(), ()).approve(&call.id).await.unwrap().output, call.id);
}

#[tokio::test]
async fn a_run_resumes_only_for_its_owner_and_cannot_pause_without_one() {
    let (server, model) = (shop(), calling(refund(5)));
    let start = || {
        let mcp = guarded(&server)
            .authorization_token_with(|ctx: &RunContext<&str>| Some(ctx.deps.to_string()));
        builder(Api::OpenAi, &model).capability(mcp)
    };
    let agent: Agent<&str> = start().build().unwrap();
    let failure = agent.run("go", "ada").await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::NoOwner)));
    assert!(model.requests().is_empty());

    let naming = start().owner_with(|ctx| ctx.deps.to_string()).build().unwrap();
    let state = paused(naming.run("Ada's secret", "ada").await);
    let id = &ids(&state)[0];
    let others = [
        naming.resume(state.clone(), "bob"),
        agent.resume(state.clone(), "bob").owner("bob"),
        agent.resume(state.clone(), "bob"),
    ];
    for other in others {
        let failure = other.approve(id).on_end(|_| panic!("it never began")).await.unwrap_err();
        assert!(matches!(failure.error, Error::OtherOwner) && failure.messages.is_empty());
    }
    agent.resume(state.clone(), "ada").owner("ada").approve(id).await.unwrap();
    assert_eq!(server.calls().iter().map(|it| it.token()).collect::<Vec<_>>(), [Some("ada")]);
}

#[tokio::test]
async fn a_state_that_was_stored_without_an_owner_resumes_for_no_user() {
    let (server, model) = (shop(), calling(refund(5)));
    let asking = Mcp::url(server.url()).on_tool_call(|_, _| async { Ok(Decision::Ask) });
    let (agent, (sender, ended)) = (chat_agent(&model, asking), std::sync::mpsc::channel());
    let ada = agent.run("go", "ada").on_end(move |state| sender.send(state).unwrap()).await;
    let bob = agent.resume(ended.try_recv().unwrap(), "bob").await.unwrap_err();
    assert!(bob.messages.is_empty());
    for failure in [ada.unwrap_err(), bob] {
        assert!(matches!(failure.error, Error::Config(ConfigError::NoOwner)));
    }
}

#[tokio::test]
async fn an_approval_does_not_pass_to_another_server_that_took_the_tools_name() {
    let (server, other, model) = (shop(), shop(), calling(refund(5)));
    let state = paused(run(Api::OpenAiChat, &model, guarded(&server)).await);
    let deployed = chat_agent(&model, Mcp::url(other.url()).id("bank"));
    let answer = deployed.resume(state.clone(), ()).approve(&ids(&state)[0]).await.unwrap();
    assert_contains(answer.output, &["It was not called."]);
    assert!(other.calls().is_empty());
}

#[tokio::test]
async fn a_call_that_only_waited_for_its_hook_is_not_said_to_have_run() {
    let (server, model, asked) =
        (shop(), calling(refund(5)), std::sync::Arc::new(tokio::sync::Notify::new()));
    let signal = asked.clone();
    let mcp = Mcp::url(server.url()).on_tool_call_async(async move |_, _| {
        asked.notify_one();
        std::future::pending().await
    });
    let run =
        chat_agent(&model, mcp).run("go", ()).cancel_on(async move { signal.notified().await });
    let failure = run.await.unwrap_err();
    assert_eq!(returns(&failure.messages)[0].text, "The run ended before this call was made.");
}

fn native_requests(tools: &[&str], calls: &[(&str, &str, &str)]) -> Turn {
    let tools: Vec<_> = tools.iter().map(|name| json!({"name": name})).collect();
    let listing =
        json!({"type": "mcp_list_tools", "id": "l", "server_label": "shop", "tools": tools});
    let requests = calls.iter().map(|(id, name, arguments)| {
        json!({"type": "mcp_approval_request", "id": id, "server_label": "shop", "name": name, "arguments": arguments})
    });
    Turn::raw(json!({"output": std::iter::once(listing).chain(requests).collect::<Vec<_>>()}))
}

fn native_agent(model: &ScriptedModel) -> Agent {
    let mcp = Mcp::url(PUBLIC_URL).id("shop").native_only().require_approval(["refund"]);
    builder(Api::OpenAi, model).capability(mcp).build().unwrap()
}

fn granted(messages: &[Message]) -> Vec<&str> {
    let approvals = messages.iter().filter_map(|message| match message {
        Message::Approval(approval) if approval.refusal.is_none() => Some(&*approval.request_id),
        _ => None,
    });
    approvals.collect()
}

#[tokio::test]
async fn native_calls_are_approved_edited_and_refused() {
    let (five, two, tools) = (r#"{"cents":5}"#, r#"{ "cents": 2 }"#, ["lookup", "refund"]);
    let first = [
        ("a", "lookup", "{}"),
        ("b", "refund", five),
        ("c", "refund", five),
        ("d", "refund", five),
    ];
    let second = [("e", "refund", two), ("f", "refund", two)];
    let model =
        ScriptedModel::new([native_requests(&tools, &first), native_requests(&tools, &second)]);
    let agent = native_agent(&model);
    let stored = serde_json::to_string(&paused(agent.run("go", ()).await)).unwrap();
    let state: RunState = serde_json::from_str(&stored).unwrap();
    let ids = ids(&state);
    let run = agent.resume(state, ()).approve(&ids[0]).edit(&ids[1], json!({"cents": 2}));
    let state = paused(run.refuse(&ids[2], "no").await);

    // The edit covers one repeat of the call, and not two.
    assert_eq!(state.pending().map(|call| &call.tool_call_id).collect::<Vec<_>>(), ["f"]);
    assert_eq!(granted(&state.into_messages()), ["a", "b", "e"]);
    assert_contains(&model.requests()[1].body, &[r#""approval_request_id":"b","approve":true"#]);
}

#[tokio::test]
async fn a_native_name_is_checked_against_the_providers_listing() {
    let model = ScriptedModel::new([native_requests(
        &["tickets_refund"],
        &[("a", "tickets_refund", "{}")],
    )]);
    let failure = native_agent(&model).run("go", ()).await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::UnknownApprovalTool { .. })));
    assert_eq!(model.requests().len(), 1);
    let mcp = Mcp::url(PUBLIC_URL).native_only().require_approval(["refund"]);
    assert_contains(build_error(Api::Anthropic, [mcp]), &["cannot wait for `require_approval`"]);
}

#[tokio::test]
async fn a_native_approval_that_may_have_been_used_is_not_sent_again() {
    let asks = native_requests(&["refund"], &[("a", "refund", "{}")]);
    let model = ScriptedModel::new([asks, Turn::text("never").held_by(&Gate::new())]);
    let agent = native_agent(&model);
    let state = paused(agent.run("go", ()).await);
    let (id, seen) = (ids(&state).remove(0), model.clone());
    let run = agent
        .resume(state, ())
        .approve(id)
        .cancel_on(async move { seen.wait_for_requests(2).await });
    let RunError { messages, .. } = run.await.unwrap_err();
    assert!(granted(&messages).is_empty());
}

#[tokio::test]
async fn a_loop_of_your_own_cannot_skip_an_approval() {
    let (server, context) = (shop(), RunContext::new(()));
    let resolved = guarded(&server).resolve(&context, Api::OpenAiChat.abilities()).await;
    let Ok(Resolved::Local(tools)) = resolved else { panic!("{resolved:?}") };
    let call = ToolCall::new("1", "refund", "{}");
    assert!(matches!(tools.call(&call).await, Err(Error::NeedsApproval { .. })));
    assert!(server.calls().is_empty());
    assert_eq!(tools.call_approved(&call).await.unwrap().text, "{}");
}

/// Never write the file anew: users have such states in their databases.
#[tokio::test]
async fn a_state_of_the_first_format_resumes_and_a_damaged_one_is_refused() {
    let (server, model) = (shop(), calling(refund(5).and_call("lookup", "{}")));
    let agent = chat_agent(&model, guarded(&server));
    let stored = include_str!("run-state-v1.json");
    let state: RunState = serde_json::from_str(stored).unwrap();
    let id = ids(&state).remove(0);
    let answer = agent.resume(state, ()).owner("ada").approve(id).await.unwrap();
    assert_eq!((&*answer.output, server.calls().len()), ("{\"cents\":5}\nfound", 1));

    for (field, value, reason) in [
        ("version", json!(2), "format 2"),
        ("messages", json!([]), "damaged"),
        ("stages", json!(["new"]), "damaged"),
    ] {
        let mut changed: Value = serde_json::from_str(stored).unwrap();
        changed[field] = value;
        assert_contains(
            serde_json::from_value::<RunState>(changed).unwrap_err().to_string(),
            &[reason],
        );
    }
}
