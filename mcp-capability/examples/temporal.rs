//! A refund that waits for approval on Temporal, and is finished by another worker.
//!
//! It needs no network and no key, but the `temporal` command must be on the `PATH`:
//! `cargo run -p mcp-capability --features temporal --example temporal`.

use std::time::Duration;

use mcp_capability::{
    Agent, Api, BoxError, HttpProvider, Mcp, RunContext,
    temporal::{AgentActivities, AgentInput, AgentWorkflow, CallDecision, PayloadStore},
};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, TemporalServer, Turn, json};
use temporalio_client::{Client, ClientOptions, ConnectionOptions, Url, WorkflowStartOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

const TASK_QUEUE: &str = "support";

struct User {
    token: String,
}

/// A real service would ask its database or its vault.
async fn load_user(name: &str) -> Result<User, BoxError> {
    Ok(User { token: format!("token-of-{name}") })
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let temporal = TemporalServer::start()?;
    let folder = tempfile::tempdir()?;
    let shop = FakeServer::new().require_token("token-of-ada");
    let shop = shop.tool(FakeTool::text("refund", "Order 1042 is refunded."));
    let model = ScriptedModel::new([
        Turn::call("refund", json!({"order": 1042})),
        Turn::echo_tool_results(),
    ]);

    let provider = HttpProvider::new(Api::OpenAiChat, "scripted").base_url(model.base_url());
    let capability = Mcp::url(shop.url())
        .id("shop")
        .authorization_token_with(|ctx: &RunContext<User>| Some(ctx.deps.token.clone()))
        .require_approval(["refund"]);
    let agent = Agent::builder(provider).name("support").capability(capability).build()?;

    let store = PayloadStore::directory(folder.path())?;
    let client = Client::connect(
        ConnectionOptions::new(Url::parse(&temporal.url())?).build(),
        ClientOptions::new("default").data_converter(store.data_converter()).build(),
    )
    .await?;

    let input = AgentInput::new("support", "ada", "Refund order 1042.");
    let options = WorkflowStartOptions::new(TASK_QUEUE, "refund-1042").build();
    let run = client.start_workflow(AgentWorkflow::run, input, options).await?;

    let call = with_worker(&client, &agent, &store, async {
        loop {
            let mut pending = run.query(AgentWorkflow::pending, (), Default::default()).await?;
            match pending.pop() {
                Some(call) => break Ok(call),
                None => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    })
    .await?;
    println!(
        "`{}` waits for approval, with {}. The worker has stopped.",
        call.name, call.arguments
    );

    let approval = CallDecision::approve(call.id);
    run.signal(AgentWorkflow::send_decision, approval, Default::default()).await?;
    println!("It is approved. A new worker starts.");

    let result = async { Ok(run.get_result(Default::default()).await?) };
    let answer = with_worker(&client, &agent, &store, result).await?.output;
    println!("The agent answered: {answer}");
    assert_eq!((&*answer, shop.calls().len()), ("Order 1042 is refunded.", 1));
    Ok(())
}

/// Runs a worker until `job` is done. A service would run it for as long as the process lives.
async fn with_worker<T>(
    client: &Client,
    agent: &Agent<User>,
    store: &PayloadStore,
    job: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let activities = AgentActivities::new(agent, store, async |run| load_user(&run.owner).await);
    let options = WorkerOptions::new(TASK_QUEUE)
        .register_workflow::<AgentWorkflow>()?
        .register_activities(activities);
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let mut worker = Worker::new(&runtime, client.clone(), options.build())?;

    let stop = worker.shutdown_handle();
    let (worked, done) = tokio::join!(worker.run(), async {
        let done = job.await;
        stop();
        done
    });
    worked?;
    done
}

#[cfg(test)]
mod interop {
    #[test]
    #[ignore = "needs cargo xtask test --interop"]
    fn runs() {
        super::main().unwrap();
    }
}
