//! Prometheus metrics. Every label has a bounded set of values, none of them a caller's to choose.

use std::{collections::HashSet, fmt::Debug, hash::Hash, sync::Arc, time::Duration};

use http::{Method, StatusCode};
use mcp_core::registry::CallOutcome;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Metric, Registry, Unit},
};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Stands for every value beyond a label's bound.
const OTHER: &str = "_OTHER";
const MAX_SERVER_NAMES: usize = 200;
const SECONDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 300.0];
const HTTP_METHODS: [&str; 7] = ["POST", "GET", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"];
const MCP_METHODS: [&str; 17] = [
    "tools/call",
    "tools/list",
    "server/discover",
    "initialize",
    "ping",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "prompts/list",
    "prompts/get",
    "completion/complete",
    "logging/setLevel",
    "tasks/get",
    "tasks/update",
    "tasks/cancel",
];

type Durations<L> = Family<L, Histogram, fn() -> Histogram>;
type ServerLabels = [(&'static str, Arc<str>); 2];

pub(crate) struct Metrics {
    all: Registry,
    requests: Durations<RequestLabels>,
    mcp_requests: Durations<[(&'static str, &'static str); 2]>,
    calls: Durations<CallLabels>,
    server_names: Mutex<HashSet<Arc<str>>>,
    pub unlogged_calls: Counter,
    pub evictions: Counter,
    servers_up: Family<ServerLabels, Gauge>,
    pub active_requests: Gauge,
    pub buffered_bytes: Gauge,
    pub upstreams: Gauge,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    method: &'static str,
    route: String,
    status: u16,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    server: Arc<str>,
    outcome: &'static str,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("mcp_registry");
        let all = &mut registry;
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        all.register("build", "The running version", version);
        Self {
            unlogged_calls: register(
                all,
                "unlogged_calls",
                "Calls that the call log had no room for",
            ),
            active_requests: register(
                all,
                "gateway_active_requests",
                "Requests and streams under way",
            ),
            buffered_bytes: register(
                all,
                "gateway_buffered_bytes",
                "Bytes of large messages in memory",
            ),
            upstreams: register(all, "gateway_upstreams", "Open sessions and launched servers"),
            evictions: register(
                all,
                "gateway_evictions",
                "Idle upstreams that were ended to make room",
            ),
            servers_up: register(
                all,
                "server_up",
                "Whether a server worked when it was last tried",
            ),
            requests: durations(all, "http_request", "Time until an HTTP reply begins"),
            mcp_requests: durations(all, "gateway_request", "Time to answer an MCP request"),
            calls: durations(all, "tool_call", "Time that a tool call takes"),
            server_names: Mutex::default(),
            all: registry,
        }
    }

    /// `route` is the pattern that matched, never the path.
    pub fn count_request(
        &self,
        method: &'static str,
        route: &str,
        status: StatusCode,
        took: Duration,
    ) {
        let labels = RequestLabels { method, route: route.into(), status: status.as_u16() };
        self.requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn count_mcp_request(&self, method: &'static str, outcome: &'static str, took: Duration) {
        let labels = [("method", method), ("outcome", outcome)];
        self.mcp_requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    /// `server` is the name of a registered server, or empty if the call led to none.
    pub fn count_call(&self, server: &str, outcome: CallOutcome, took: Duration) {
        let labels = CallLabels { server: self.server_label(server), outcome: outcome.as_str() };
        self.calls.get_or_create(&labels).observe(took.as_secs_f64());
    }

    /// Takes a project's id, a server's name and whether it worked. Beyond the bound on labels,
    /// `_OTHER` is up only if all the others are.
    pub fn set_servers_up(&self, mut outcomes: Vec<(String, String, bool)>) {
        self.servers_up.clear();
        outcomes.sort_by_key(|(.., is_up)| !is_up);
        for (project_id, name, is_up) in outcomes {
            let labels = [("project", project_id.into()), ("server", self.server_label(&name))];
            self.servers_up.get_or_create(&labels).set(is_up.into());
        }
    }

    fn server_label(&self, name: &str) -> Arc<str> {
        let mut names = self.server_names.lock();
        if let Some(name) = names.get(name) {
            return name.clone();
        }
        if names.len() == MAX_SERVER_NAMES {
            return OTHER.into();
        }
        names.insert(name.into());
        name.into()
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.all).expect("writing to a string cannot fail");
        text
    }
}

fn register<M: Metric + Clone + Default>(all: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    all.register(name, help, metric.clone());
    metric
}

fn durations<L>(all: &mut Registry, name: &str, help: &str) -> Durations<L>
where
    L: EncodeLabelSet + Clone + Eq + Hash + Debug + Send + Sync + 'static,
{
    let family = Durations::new_with_constructor(|| Histogram::new(SECONDS));
    all.register_with_unit(format!("{name}_duration"), help, Unit::Seconds, family.clone());
    family
}

pub(crate) fn http_method(method: &Method) -> &'static str {
    HTTP_METHODS.into_iter().find(|name| *name == method.as_str()).unwrap_or(OTHER)
}

pub(crate) fn mcp_method(method: &str) -> &'static str {
    MCP_METHODS.into_iter().find(|name| *name == method).unwrap_or(OTHER)
}
