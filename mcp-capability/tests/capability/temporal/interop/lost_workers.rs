//! Workers that die by SIGKILL.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures_util::future::join_all;
use mcp_capability::temporal::{AgentWorkflow, CallDecision};
use mcp_testkit::{FakeTool, Gate, Reply, ScriptedModel, Turn, json};

use crate::{
    support::{assert_contains, returns},
    temporal::{
        desk::*,
        history::{History, stored_files},
        replay::replay,
        workers::{spawn_worker, within_minutes},
    },
};

const UNKNOWN: &str = "its outcome is unknown";

/// Set `RECORD_TEMPORAL_HISTORY` to a path to keep this run's history for `replay.rs`.
#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_run_goes_on_through_a_lost_call_and_an_approval() {
    let gate = Gate::new();
    let tools = ["pay", "look_up"].map(|name| FakeTool::text(name, "ok").held_by(&gate));
    let shop = shop().tools(tools);
    let model = ScriptedModel::new([
        Turn::call("pay", "{}").and_call("look_up", "{}"),
        Turn::call("refund", r#"{"order":1}"#).and_call("refund", r#"{"order":2}"#),
        Turn::text("done"),
    ]);
    let desk = Desk::open(&model, &shop).await;
    let run = desk.start("ada").await;
    let result = within_minutes(5, async {
        let mut worker = spawn_worker(&desk.addresses);
        shop.wait_until(|shop| shop.calls().len() == 2).await;
        worker.kill().await.unwrap();
        gate.open();
        let _worker = spawn_worker(&desk.addresses);
        model.wait_for_requests(2).await;
        let mut pending = wait_for_pending(&run, 2).await;
        pending.sort_by(|a, b| a.id.cmp(&b.id));
        let refusal = CallDecision::refuse(&pending[1].id, "no");
        run.signal(AgentWorkflow::send_decision, refusal, Default::default()).await.unwrap();
        let approval = CallDecision::approve(&pending[0].id);
        run.execute_update(AgentWorkflow::decide, approval, Default::default()).await.unwrap();
        run.get_result(Default::default()).await.unwrap()
    })
    .await;

    let mut calls: Vec<_> = shop.calls().iter().map(|call| call.name().to_owned()).collect();
    calls.sort();
    assert_eq!(calls, ["look_up", "look_up", "pay", "refund"]);
    assert_contains(&returns(&result.messages)[0].text, &[UNKNOWN]);
    assert_eq!(returns(&result.messages)[1].text, "ok");
    let history = format!("{:#}\n", History::of(&desk.client, "ada").await.0);
    replay(&history).await.unwrap();
    if let Some(path) = std::env::var_os("RECORD_TEMPORAL_HISTORY") {
        std::fs::write(path, history).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo xtask test --interop"]
async fn two_hundred_runs_finish_while_two_workers_are_killed_again_and_again() {
    const USERS: usize = 200;
    const KILLS: usize = 10;
    // It repeats the token, as a careless server would.
    let tool = |name| {
        let reply = |call: &mcp_testkit::Call| Reply::text(format!("ok {:?}", call.token()));
        FakeTool::from_fn(name, reply).delay(Duration::from_millis(200))
    };
    let shop = shop().tools(["pay", "look_up"].map(tool));
    let model = ScriptedModel::from_fn(|request| {
        let call = |number: usize| json!({"user": request.prompt(), "number": number});
        match request.turn() {
            0 => Turn::call("pay", call(0)).and_call("pay", call(1)),
            1 => Turn::call("look_up", call(2)).and_call("refund", call(3)),
            _ => Turn::text(format!("done {}", request.prompt())),
        }
    });
    let desk = Desk::open(&model, &shop).await;
    let users: Vec<_> = (0..USERS).map(|number| format!("user-{number}")).collect();
    let runs = join_all(users.iter().map(|user| desk.start_impatient(user))).await;

    let mut workers = [(); 2].map(|()| spawn_worker(&desk.addresses));
    let results = within_minutes(10, async {
        for kill in 1..=KILLS {
            shop.wait_until(|shop| shop.calls().len() >= kill * 2 * USERS / KILLS).await;
            workers[kill % 2].kill().await.unwrap();
            workers[kill % 2] = spawn_worker(&desk.addresses);
        }
        join_all(runs.iter().map(|run| run.get_result(Default::default()))).await
    })
    .await;

    let mut made = HashSet::new();
    for call in shop.calls() {
        let user = call.arguments()["user"].as_str().unwrap();
        assert_eq!(call.token(), Some(&*token_of(user)));
        let is_first = made.insert((user.to_owned(), call.arguments()["number"].as_u64().unwrap()));
        assert!(is_first || call.name() == "look_up", "made twice: {}", call.raw());
    }
    let mut token_of_session = HashMap::new();
    for request in shop.received() {
        let (Some(session), token) = (request.session(), request.token()) else { continue };
        let first = token_of_session.entry(session.to_owned()).or_insert(token.map(str::to_owned));
        assert_eq!(first.as_deref(), token);
    }

    let mut unknown = 0;
    for (user, result) in users.iter().zip(results) {
        let result = result.unwrap();
        assert_eq!(result.output, format!("done {user}"));
        for (number, result) in (0..).zip(returns(&result.messages)) {
            if result.text.contains(UNKNOWN) && result.name != "look_up" {
                unknown += 1;
            } else {
                assert!(!result.is_error && made.contains(&(user.clone(), number)), "{result:?}");
            }
        }
        let history = History::of(&desk.client, user).await.text();
        assert_contains(&history, &[&format!("done {user}")]);
        assert!(!history.contains(TOKEN_PREFIX) && !history.contains(API_KEY));
    }
    for file in stored_files(&desk.addresses.store) {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        assert!(!text.contains(TOKEN_PREFIX) && !text.contains(API_KEY));
    }
    assert!(unknown > 0, "no kill met a call, so the trial showed nothing");
    println!("{KILLS} kills, {} calls, {unknown} with an unknown outcome", shop.calls().len());
}
