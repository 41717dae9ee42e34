use std::{path::PathBuf, sync::Arc};

use mcp_capability::{
    Api, BoxError, BoxFuture, Decision, Error, Mcp,
    durable::{FileJournal, JournalError, Step, StepOutcome, Work, Workflow},
};
use mcp_testkit::{FakeTool, Gate, ScriptedModel, Turn, json};
use parking_lot::Mutex;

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
async fn an_engine_sees_each_step_by_the_capabilitys_id_and_no_credential() {
    #[derive(Default)]
    struct Engine(Mutex<Vec<String>>);
    impl Workflow for Engine {
        fn step<'a>(
            &'a self,
            step: Step,
            work: Work<'a>,
        ) -> BoxFuture<'a, Result<StepOutcome, BoxError>> {
            Box::pin(async move {
                let output = work.await?;
                assert!(!format!("{} {output}", step.input).contains("hush"));
                self.0.lock().push(format!("{} {} {}", step.key, step.name, step.is_repeatable));
                Ok(StepOutcome::Finished(output))
            })
        }
    }
    let (server, engine) = (calculator(), Arc::new(Engine::default()));
    let model = ScriptedModel::new([add("p_add"), Turn::call("own", "{}"), Turn::text("done")]);
    let local =
        Mcp::url(server.url() + "?hush").id("calc").tool_prefix("p").authorization_token("hush");
    let agent = builder(Api::OpenAi, &model)
        .capability(local.on_tool_call(|_, _| async { Ok(Decision::Approve) }))
        .capability(Mcp::url("https://example.com/hush").native_only().authorization_token("hush"))
        .tool("own", "", |_, (): ()| async { Ok(()) });
    agent.build().unwrap().run("go", ()).durable(engine.clone()).await.unwrap();
    insta::assert_snapshot!(engine.0.lock().join("\n"), @"
    0.0 mcp_server.calc.get_tools true
    0.0 model.request false
    1.0 mcp_server.calc.approve true
    1.0 mcp_server.calc.call_tool false
    1.0 model.request false
    2.0 tool.own false
    2.0 model.request false
    ");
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
    let answer = agent.run("go", ()).durable(scratch.open()).await.unwrap();
    assert_contains(answer.output, &["12\n", "outcome is unknown"]);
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
