//! The agent of these tests, and the servers that they run against.

use std::{path::PathBuf, time::Duration};

use mcp_capability::{
    Agent, AgentBuilder, Api, HttpProvider, Mcp, PendingCall, RunContext,
    temporal::{AgentActivities, AgentInput, AgentWorkflow, PayloadStore, RunInfo},
};
use mcp_testkit::{Era, FakeServer, FakeTool, ScriptedModel, TemporalServer};
use serde::{Deserialize, Serialize};
use temporalio_client::{
    Client, ClientOptions, ConnectionOptions, Url, WorkflowHandle, WorkflowStartOptions,
};
use temporalio_sdk::workflows::WorkflowImplementation;

use super::workflows::{Hurried, Impatient};

pub const TASK_QUEUE: &str = "desk";
pub const TOKEN_PREFIX: &str = "s3cret-token-of-";
pub const API_KEY: &str = "s3cret-api-key";

pub struct User {
    pub token: String,
}

pub fn token_of(owner: &str) -> String {
    format!("{TOKEN_PREFIX}{owner}")
}

/// It has sessions, so that tests can count them.
pub fn shop() -> FakeServer {
    FakeServer::new().era(Era::Legacy).tool(FakeTool::echo("refund"))
}

/// All that a worker must know, in this process or another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Addresses {
    pub temporal: String,
    pub model: String,
    pub shop: String,
    pub store: PathBuf,
}

impl Addresses {
    pub fn store(&self) -> PayloadStore {
        PayloadStore::directory(&self.store).unwrap()
    }

    pub async fn connect(&self, options: ClientOptions) -> Client {
        let connection = ConnectionOptions::new(Url::parse(&self.temporal).unwrap());
        Client::connect(connection.identity("test").build(), options).await.unwrap()
    }

    pub async fn client(&self) -> Client {
        let options = ClientOptions::new("default").data_converter(self.store().data_converter());
        self.connect(options.build()).await
    }

    pub fn capability(&self) -> Mcp<User> {
        Mcp::url(&self.shop)
            .id("shop")
            .authorization_token_with(|ctx: &RunContext<User>| Some(ctx.deps.token.clone()))
    }

    pub fn builder(&self, api: Api) -> AgentBuilder<User> {
        let provider = HttpProvider::new(api, "test-model").base_url(&self.model).api_key(API_KEY);
        Agent::builder(provider).name("desk").max_requests(100)
    }

    pub fn activities_of(&self, agent: AgentBuilder<User>) -> AgentActivities<User> {
        let deps = async |run: RunInfo| Ok(User { token: token_of(&run.owner) });
        AgentActivities::new(&agent.build().unwrap(), &self.store(), deps)
    }

    /// The usual agent: `refund` needs approval, and `look_up` is safe to repeat.
    pub fn activities(&self) -> AgentActivities<User> {
        let shop = self.capability().require_approval(["refund"]).max_result_bytes(6 << 20);
        let agent = self.builder(Api::OpenAiChat).capability(shop);
        self.activities_of(agent).safe_to_repeat("shop", ["look_up"])
    }
}

/// A Temporal server, a store and a client of one test's own.
pub struct Desk {
    pub addresses: Addresses,
    pub client: Client,
    _server: TemporalServer,
    _store: tempfile::TempDir,
}

pub type Handle<W> = WorkflowHandle<Client, <W as WorkflowImplementation>::Run>;

impl Desk {
    pub async fn open(model: &ScriptedModel, shop: &FakeServer) -> Self {
        let (server, store) = (TemporalServer::start().unwrap(), tempfile::tempdir().unwrap());
        let addresses = Addresses {
            temporal: server.url(),
            model: model.base_url(),
            shop: shop.url(),
            store: store.path().into(),
        };
        Self { client: addresses.client().await, addresses, _server: server, _store: store }
    }

    /// The workflow's id and the prompt are both the owner's name.
    pub async fn start(&self, owner: &str) -> Handle<AgentWorkflow> {
        let (input, options) = start_arguments(owner);
        self.client.start_workflow(AgentWorkflow::run, input, options).await.unwrap()
    }

    pub async fn start_hurried(&self, owner: &str) -> Handle<Hurried> {
        let (input, options) = start_arguments(owner);
        self.client.start_workflow(Hurried::run, input, options).await.unwrap()
    }

    pub async fn start_impatient(&self, owner: &str) -> Handle<Impatient> {
        let (input, options) = start_arguments(owner);
        self.client.start_workflow(Impatient::run, input, options).await.unwrap()
    }
}

fn start_arguments(owner: &str) -> (AgentInput, WorkflowStartOptions) {
    (AgentInput::new("desk", owner, owner), WorkflowStartOptions::new(TASK_QUEUE, owner).build())
}

/// Temporal cannot announce that a query's answer has changed, so this asks until it has.
pub async fn wait_for_pending(run: &Handle<AgentWorkflow>, count: usize) -> Vec<PendingCall> {
    loop {
        let pending = run.query(AgentWorkflow::pending, (), Default::default()).await.unwrap();
        if pending.len() == count {
            return pending;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
