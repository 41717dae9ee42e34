//! Large payloads, and the size of the history. Run with `--nocapture` to see the figures.

use std::path::Path;

use mcp_testkit::{FakeServer, FakeTool, Reply, ScriptedModel, Turn, json};
use tokio::process::Command;

use crate::{
    support::returns,
    temporal::{
        desk::*,
        history::{history_bytes, stored_bytes},
        workers::{spawn_worker, with_worker, within_minutes},
    },
};

fn page(number: u64, bytes: u64) -> String {
    format!("{number:09} ").repeat(bytes as usize / 10)
}

fn library() -> FakeServer {
    shop().without_recording().tool(FakeTool::from_fn("read", |call| {
        let argument = |name| call.arguments()[name].as_u64().unwrap();
        Reply::text(page(argument("page"), argument("bytes")))
    }))
}

/// Reads one page a turn, and answers with how many it was shown whole and in order.
fn reader(sizes: Vec<u64>) -> ScriptedModel {
    let model = ScriptedModel::from_fn(move |request| match sizes.get(request.turn()) {
        Some(bytes) => Turn::call("read", json!({"page": request.turn(), "bytes": bytes})),
        None => {
            let pages = (0..).zip(&sizes).map(|(number, bytes)| page(number, *bytes));
            let whole = pages.zip(request.tool_results()).filter(|(page, shown)| page == shown);
            Turn::text(format!("{} pages", whole.count()))
        }
    });
    model.without_recording()
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn fifty_results_of_100_kb_and_one_of_5_mib_pass_between_two_workers() {
    let mut sizes = vec![100_000; 50];
    sizes.insert(48, 5 << 20);
    let (model, library) = (reader(sizes), library());
    let desk = Desk::open(&model, &library).await;
    let _workers = [(); 2].map(|()| spawn_worker(&desk.addresses));
    let run = desk.start("ada").await;
    let result = within_minutes(10, run.get_result(Default::default())).await.unwrap();
    assert_eq!(result.output, "51 pages");
    assert!(returns(&result.messages)[48].text == page(48, 5 << 20));

    let history = history_bytes(&desk.client, "ada").await;
    let stored = stored_bytes(&desk.addresses.store);
    println!("history: {history} bytes, store: {stored} bytes");
    assert!(history < 500_000 && stored < 50_000_000);
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn the_history_grows_in_step_with_the_turns_and_stays_below_pydantic_ais() {
    let mut sizes = Vec::new();
    for (turns, bytes) in [(25, 1_000), (50, 1_000), (50, 100_000)] {
        let (model, library) = (reader(vec![bytes; turns]), library());
        let desk = Desk::open(&model, &library).await;
        let run = desk.start("ada").await;
        let result = run.get_result(Default::default());
        let result = with_worker(&desk.client, desk.addresses.activities(), result).await;
        assert_eq!(result.unwrap().output, format!("{turns} pages"));
        let ours = history_bytes(&desk.client, "ada").await;
        let stored = stored_bytes(&desk.addresses.store);

        let end = within_minutes(10, run_pydantic_ai(&desk.addresses, &model)).await;
        let theirs = history_bytes(&desk.client, "pydantic").await;
        println!("{turns} turns of {bytes} bytes: ours {ours} (store {stored})");
        println!("    Pydantic AI {theirs}: {end}");
        assert!(ours < theirs);
        sizes.push(ours);
    }
    assert!(sizes[1] < sizes[0] * 21 / 10, "{sizes:?}");
}

async fn run_pydantic_ai(addresses: &Addresses, model: &ScriptedModel) -> String {
    let peers = std::env::var_os("MCP_INTEROP_DIR").expect("set by cargo xtask test");
    let output = Command::new(Path::new(&peers).join("venv/bin/python"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../interop/pydantic_temporal.py"))
        .args([
            addresses.temporal.trim_start_matches("http://"),
            "pydantic",
            &addresses.shop,
            "ada",
        ])
        .envs(model.env())
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // The SDK's log comes before it.
    String::from_utf8_lossy(&output.stdout).lines().last().unwrap().into()
}
