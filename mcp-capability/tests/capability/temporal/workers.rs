//! Workers in this process, and workers in processes that a test can kill.

use std::{env, process::Stdio, time::Duration};

use mcp_capability::temporal::{AgentActivities, AgentWorkflow};
use temporalio_client::Client;
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::process::{Child, Command};

use super::{
    desk::{Addresses, TASK_QUEUE, User},
    workflows::{Hurried, Impatient},
};

const ADDRESSES_VARIABLE: &str = "TEST_WORKER_ADDRESSES";

/// Fails a test that would otherwise hang.
pub async fn within_minutes<T>(minutes: u64, job: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60 * minutes), job).await.expect("it took too long")
}

/// Runs a worker until `job` is done.
pub async fn with_worker<T>(
    client: &Client,
    activities: AgentActivities<User>,
    job: impl Future<Output = T>,
) -> T {
    let options = WorkerOptions::new(TASK_QUEUE)
        .register_workflow::<AgentWorkflow>()
        .and_then(|options| options.register_workflow::<Impatient>())
        .and_then(|options| options.register_workflow::<Hurried>())
        .unwrap()
        .register_activities(activities)
        .max_heartbeat_throttle_interval(Duration::from_secs(1))
        .sticky_queue_schedule_to_start_timeout(Duration::from_secs(2));
    let runtime = Runtime::from_current_tokio(Default::default()).unwrap();
    let mut worker = Worker::new(&runtime, client.clone(), options.build()).unwrap();
    let stop = worker.shutdown_handle();
    let job = async {
        let output = within_minutes(10, job).await;
        stop();
        output
    };
    let (worked, output) = tokio::join!(Box::pin(worker.run()), Box::pin(job));
    worked.unwrap();
    output
}

/// Starts this test program again, as a worker. `Child::kill` sends it SIGKILL.
pub fn spawn_worker(addresses: &Addresses) -> Child {
    Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", "--nocapture", "temporal::workers::worker_process"])
        .env(ADDRESSES_VARIABLE, serde_json::to_string(addresses).unwrap())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the entry point of the worker processes that other tests start"]
async fn worker_process() {
    let Ok(addresses) = env::var(ADDRESSES_VARIABLE) else {
        return eprintln!("skipped: only `spawn_worker` runs this");
    };
    let addresses: Addresses = serde_json::from_str(&addresses).unwrap();
    with_worker(&addresses.client().await, addresses.activities(), std::future::pending()).await
}
