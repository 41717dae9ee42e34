use std::path::PathBuf;

use futures_util::StreamExt;
use mcp_capability::{
    Api, ConfigError, Error, Event, Mcp,
    durable::{FileJournal, JournalError},
};
use mcp_testkit::{FakeServer, FakeTool, Gate, ScriptedModel, Turn, json};

use crate::support::*;

struct Scratch {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("run.jsonl"), _folder: folder }
    }

    /// Waits out the lock of a dropped run, which a write under way or a forked child can still hold.
    fn open(&self) -> FileJournal {
        std::fs::File::open(&self.path).map(|file| file.lock().and_then(|()| file.unlock())).ok();
        FileJournal::open(&self.path).unwrap()
    }

    fn text(&self) -> String {
        std::fs::read_to_string(&self.path).unwrap()
    }
}

#[tokio::test]
async fn a_resumed_run_repeats_nothing_and_reports_the_call_in_flight() {
    let server = calculator().tool(FakeTool::hanging("pay"));
    let model =
        ScriptedModel::new([add("add"), Turn::call("pay", "{}"), Turn::echo_tool_results()]);
    let agent = chat_agent(&model, Mcp::url(server.url()).authorization_token("hush-hush-hush"));
    let scratch = Scratch::new();
    tokio::select! {
        _ = agent.run("go", ()).durable(scratch.open()) => panic!("the call never ends"),
        () = server.wait_until(|server| server.calls().len() == 2) => {}
    }
    let connections = server.connections();
    for _ in 0..2 {
        let answer = agent.run("go", ()).durable(scratch.open()).await.unwrap();
        assert_contains(answer.output, &["12\n", "outcome is unknown"]);
        assert_eq!((server.calls().len(), model.requests().len()), (2, 3));
    }
    assert_eq!(server.connections(), connections);
    assert!(!scratch.text().contains("hush"));
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&scratch.path.metadata().unwrap()) & 0o777,
        0o600
    );
}

/// The file is what a run wrote before it died in `pay`. Never write it anew: users have such files.
#[tokio::test]
async fn a_journal_of_the_first_format_resumes() {
    let server = calculator().tool(FakeTool::hanging("pay"));
    let model =
        ScriptedModel::new([add("add"), Turn::call("pay", "{}"), Turn::echo_tool_results()]);
    let agent = chat_agent(&model, Mcp::url(server.url()));
    let scratch = Scratch::new();
    std::fs::write(&scratch.path, include_str!("journal-v1.jsonl")).unwrap();
    let other = agent.run("stop", "ada").durable(scratch.open()).await.unwrap_err();
    assert_contains(format!("{other:?}"), &["another prompt"]);
    for owner in ["", "anyone"] {
        let answer = agent.run("go", "ada").owner(owner).durable(scratch.open()).await.unwrap();
        assert_contains(answer.output, &["12\n", "outcome is unknown"]);
    }
    assert_eq!((server.connections(), model.requests().len()), (0, 1));
}

#[tokio::test]
async fn a_failed_step_is_done_again_and_replies_on_several_lines_survive() {
    let server = calculator();
    let call = json!({"type": "tool_use", "id": "c", "name": "add", "input": {"a": 7, "b": 5}});
    let pretty = Turn::raw(format!("{:#}", json!({"content": [call]})));
    let model = ScriptedModel::new([pretty, Turn::error(400, "no"), Turn::echo_tool_results()]);
    let agent = builder(Api::Anthropic, &model).capability(Mcp::url(server.url())).build().unwrap();
    let scratch = Scratch::new();
    let failure = agent.run("go", ()).durable(scratch.open()).await.unwrap_err();
    assert!(matches!(failure.error, Error::Provider(_)));
    assert_eq!(agent.run("go", ()).durable(scratch.open()).await.unwrap().output, "12");
    assert_eq!(server.calls().len(), 1);
}

#[tokio::test]
async fn the_model_is_told_of_an_interrupted_request_that_had_native_servers() {
    let held = Turn::text("never").held_by(&Gate::new());
    let model = ScriptedModel::new([held, Turn::from_fn(|it| Turn::text(it.prompt()))]).in_order();
    let agent = builder(Api::OpenAi, &model).capability(Mcp::url(PUBLIC_URL).native_only());
    let (agent, scratch) = (agent.build().unwrap(), Scratch::new());
    tokio::select! {
        _ = agent.run("go", ()).durable(scratch.open()) => panic!("the request never ends"),
        _ = model.wait_for_requests(1) => {}
    }
    let (answer, warnings) = with_warnings(agent.run("go", ()).durable(scratch.open())).await;
    assert_contains(&answer.output, &["interrupted", "unknown"]);
    assert_eq!(warnings, [answer.output]);
}

#[tokio::test]
async fn a_journal_is_mended_only_where_that_is_safe() {
    let (model, scratch) = (answering(), Scratch::new());
    let agent = builder(Api::OpenAi, &model).build().unwrap();
    agent.run("go", ()).durable(scratch.open()).await.unwrap();
    let whole = scratch.text();

    let other = agent.run("g o", ()).durable(scratch.open()).await.unwrap_err();
    assert_contains(format!("{other:?}"), &["another prompt, history", "run.jsonl"]);
    let held = scratch.open();
    assert!(matches!(FileJournal::open(&scratch.path), Err(JournalError::InUse { .. })));
    drop(held);

    for torn in [format!("{whole}{}", &whole[..40]), whole.trim_end().to_owned()] {
        std::fs::write(&scratch.path, torn).unwrap();
        agent.run("go", ()).durable(scratch.open()).await.unwrap();
        assert_eq!((scratch.text(), model.requests().len()), (whole.clone(), 1));
    }

    let notes = Scratch::new();
    std::fs::write(&notes.path, "my notes").unwrap();
    assert!(matches!(FileJournal::open(&notes.path), Err(JournalError::Damaged { line: 1, .. })));
    assert_eq!(notes.text(), "my notes");
}

#[tokio::test]
async fn a_durable_run_needs_ids() {
    let (server, model) = (calculator(), answering());
    let agent = chat_agent(&model, Mcp::local(piped(&server)));
    let scratch = Scratch::new();
    let failure = agent.run("go", ()).durable(scratch.open()).await.unwrap_err();
    assert_contains(failure.to_string(), &["a durable run", "`.id(..)`"]);
}

#[tokio::test]
async fn a_token_that_a_native_server_echoes_is_not_written() {
    let output = json!([{"type": "mcp_call", "id": "c1", "output": "you sent hush-hush-hush"}]);
    let (model, scratch) =
        (ScriptedModel::new([Turn::raw(json!({"output": output}))]), Scratch::new());
    let mcp = Mcp::url(PUBLIC_URL).native_only().authorization_token("hush-hush-hush");
    let agent = builder(Api::OpenAi, &model).capability(mcp).build().unwrap();
    agent.run("go", ()).durable(scratch.open()).await.unwrap();
    assert_eq!(scratch.text().matches("you sent [redacted]").count(), 2);
    assert!(!scratch.text().contains("hush"));
}

#[tokio::test]
async fn a_step_that_failed_after_its_call_is_not_done_again() {
    let (server, model, scratch) = (calculator(), calling(add("add")), Scratch::new());
    let mcp = Mcp::url(server.url()).on_tool_result(|_, _, _| async { Err("no".into()) });
    let agent = chat_agent(&model, mcp);
    let failure = agent.run("go", ()).durable(scratch.open()).await.unwrap_err();
    assert!(matches!(failure.error, Error::Hook { .. }));
    let answer = agent.run("go", ()).durable(scratch.open()).await.unwrap();
    assert_contains(answer.output, &["outcome is unknown"]);
    assert_eq!(server.calls().len(), 1);

    let turns = [Turn::hang_up(), Turn::from_fn(|it| Turn::text(it.prompt()))];
    let (model, scratch) = (ScriptedModel::new(turns).in_order(), Scratch::new());
    let agent = builder(Api::OpenAi, &model).capability(Mcp::url(PUBLIC_URL).native_only());
    let agent = agent.build().unwrap();
    agent.run("go", ()).durable(scratch.open()).await.unwrap_err();
    let answer = agent.run("go", ()).durable(scratch.open()).await.unwrap();
    assert_contains(answer.output, &["interrupted", "unknown"]);
}

#[tokio::test]
async fn a_journal_needs_an_owner_and_resumes_only_for_them() {
    let (server, model, scratch) = (calculator(), calling(add("add")), Scratch::new());
    let agent = chat_agent(&model, Mcp::url(server.url()));
    let start = |user: &'static str| agent.run("go", user).durable(scratch.open());
    assert!(matches!(start("ada").await.unwrap_err().error, Error::Config(ConfigError::NoOwner)));
    start("ada").owner("ada").await.unwrap();
    let whole = scratch.text();
    for owner in ["bob", ""] {
        let failure = start("bob").owner(owner).on_event(|it| panic!("{it:?}")).await.unwrap_err();
        assert!(matches!(failure.error, Error::OtherOwner) && failure.messages.len() == 1);
    }
    assert_eq!(start("ada").owner("ada").await.unwrap().output, "12");
    assert_eq!(scratch.text(), whole);
}

#[tokio::test]
async fn a_resume_marks_old_events_and_counts_no_usage_twice() {
    let server = calculator();
    let first = Turn::text("Adding.").and_call("add", json!({"a": 7, "b": 5}));
    let model = ScriptedModel::new([first, Turn::error(400, "no"), Turn::text("12")]);
    let (agent, scratch) = (chat_agent(&model, Mcp::url(server.url())), Scratch::new());
    let mut usage = agent.run("go", ()).durable(scratch.open()).await.unwrap_err().usage;
    let stream = agent.run("go", ()).durable(scratch.open()).stream();
    let events: Vec<_> = stream.map(Result::unwrap).collect().await;
    let [
        Event::Replayed(text),
        Event::Replayed(_),
        Event::Replayed(_),
        Event::Text(_),
        Event::Finished(end),
    ] = &events[..]
    else {
        panic!("{events:?}");
    };
    usage += end.usage;
    assert_eq!((&**text, usage), (&Event::Text("Adding.".into()), end.total_usage));
    assert_eq!((usage.requests, usage.tool_calls), (2, 1));
}

#[tokio::test]
async fn a_journal_outlasts_an_optional_server_that_came_back_and_a_renamed_one() {
    let (server, extra) = (calculator(), FakeServer::new().tool(FakeTool::echo("echo")));
    let model = ScriptedModel::new([add("add"), Turn::error(400, "no"), Turn::echo_tool_results()]);
    let deploy = |id: &str, token: Result<(), &'static str>| {
        let extra = Mcp::url(extra.url()).optional();
        let extra = extra.try_authorization_token_with(move |_| Ok(token.map(|()| None)?));
        let servers = [Mcp::url(server.url()).id(id), extra];
        builder(Api::OpenAi, &model).capabilities(servers).build().unwrap()
    };
    let scratch = Scratch::new();
    deploy("calc", Err("not linked")).run("go", ()).durable(scratch.open()).await.unwrap_err();
    let answer = deploy("sums", Ok(())).run("go", ()).durable(scratch.open()).await.unwrap();
    assert_eq!((&*answer.output, server.calls().len()), ("12", 1));
}

#[tokio::test]
async fn a_journal_keeps_a_pause_and_its_decision() {
    let (server, model) = (calculator(), calling(add("add")));
    let agent = chat_agent(&model, Mcp::url(server.url()).require_approval(["add"]));
    let scratch = Scratch::new();
    let start = || agent.run("go", ()).durable(scratch.open());
    let state = paused(start().await);
    assert_eq!(paused(start().await).pending().next(), state.pending().next());
    let id = &state.pending().next().unwrap().id;
    let failure = start().approve("another").await.unwrap_err();
    assert!(matches!(failure.error, Error::Config(ConfigError::NotPending(_))));
    assert_eq!(start().approve(id).await.unwrap().output, "12");

    // However it is resumed again, the call is not made again.
    assert_eq!(start().refuse(id, "too late").await.unwrap().output, "12");
    let resumed = agent.resume(state.clone(), ()).durable(scratch.open()).approve(id);
    assert_eq!((&*resumed.await.unwrap().output, server.calls().len()), ("12", 1));
}

/// The file is what a run wrote before it paused. Never write it anew: users have such files.
#[tokio::test]
async fn a_journal_of_the_second_format_resumes() {
    let server = calculator().tool(FakeTool::echo("pay"));
    let pay = Turn::call("pay", r#"{"n":1}"#).and_call("pay", r#"{"n":2}"#);
    let model = ScriptedModel::new([add("add"), pay, Turn::echo_tool_results()]);
    let agent = chat_agent(&model, Mcp::url(server.url()).require_approval(["pay"]));
    let scratch = Scratch::new();
    let start = || agent.run("go", ()).owner("ada").durable(scratch.open());
    std::fs::write(&scratch.path, include_str!("journal-v2.jsonl")).unwrap();
    let id = paused(start().await).pending().next().unwrap().id.clone();
    assert_eq!(start().approve(id).await.unwrap().output, "12\n{\"n\":1}\n{\"n\":2}");
    assert_eq!((server.calls().len(), model.requests().len()), (1, 1));

    std::fs::write(&scratch.path, "{\"version\":3}\n").unwrap();
    assert!(matches!(FileJournal::open(&scratch.path), Err(JournalError::Newer { .. })));
}

#[tokio::test]
async fn a_journal_whose_model_never_answered_can_be_given_another() {
    let model = ScriptedModel::new([Turn::error(404, "no such model"), Turn::text("done")]);
    let scratch = Scratch::new();
    let start = |api| builder(api, &model).build().unwrap().run("go", ()).durable(scratch.open());
    start(Api::OpenAi).await.unwrap_err();
    start(Api::Xai).await.unwrap();
    assert_eq!(start(Api::Xai).await.unwrap().usage.requests, 0);
}
