//! Prometheus metrics. Every label has a bounded set of values, none of them a caller's to choose.

use std::time::Duration;

use http::{Method, StatusCode};
use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{family::Family, histogram::Histogram, info::Info},
    registry::{Registry, Unit},
};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const SECONDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 300.0];

type Durations<L> = Family<L, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    all: Registry,
    requests: Durations<RequestLabels>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    method: &'static str,
    route: String,
    status: u16,
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Registry::with_prefix("mcp_registry");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        all.register("build", "The running version", version);
        let requests = durations(&mut all, "http_request", "Time until an HTTP reply begins");
        Self { all, requests }
    }

    /// `route` is the pattern that matched, never the path.
    pub fn count_request(&self, method: &Method, route: &str, status: StatusCode, took: Duration) {
        let labels =
            RequestLabels { method: known(method), route: route.into(), status: status.as_u16() };
        self.requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.all).expect("writing to a string cannot fail");
        text
    }
}

fn durations<L>(all: &mut Registry, name: &str, help: &str) -> Durations<L>
where
    L: EncodeLabelSet + Clone + Eq + std::hash::Hash + std::fmt::Debug + Send + Sync + 'static,
{
    let family = Durations::new_with_constructor(|| Histogram::new(SECONDS));
    all.register_with_unit(format!("{name}_duration"), help, Unit::Seconds, family.clone());
    family
}

/// HTTP lets a caller make up a method.
pub(crate) fn known(method: &Method) -> &'static str {
    let known = ["POST", "GET", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"];
    known.into_iter().find(|name| *name == method.as_str()).unwrap_or("_OTHER")
}
