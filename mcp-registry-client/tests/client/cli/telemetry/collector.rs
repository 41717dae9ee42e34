//! Receives OTLP over HTTP, as a collector does.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use serde_json::Value;
use tokio::{net::TcpListener, runtime::Runtime};

pub struct Collector {
    pub url: String,
    exports: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
    _runtime: Runtime,
}

#[derive(Debug, Clone)]
pub struct Span {
    pub service: String,
    pub json: Value,
}

impl Collector {
    pub fn start() -> Self {
        let (runtime, exports) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, kept) = (format!("http://{}", listener.local_addr().unwrap()), exports.clone());
        let keep =
            async move |headers: HeaderMap, body: Bytes| kept.lock().unwrap().push((headers, body));
        runtime.spawn(
            axum::serve(listener, Router::new().route("/v1/traces", post(keep))).into_future(),
        );
        Self { url, exports, _runtime: runtime }
    }

    pub fn exports(&self) -> Vec<(HeaderMap, Bytes)> {
        self.exports.lock().unwrap().clone()
    }

    pub fn text(&self) -> String {
        self.exports().iter().map(|(_, body)| String::from_utf8_lossy(body).into_owned()).collect()
    }

    /// The spans of exports in the JSON encoding.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for (_, body) in self.exports() {
            let export: Value = serde_json::from_slice(&body).unwrap();
            for group in items(&export["resourceSpans"]) {
                let service = attribute(&group["resource"], "service.name").unwrap();
                let all = items(&group["scopeSpans"]).iter().flat_map(|it| items(&it["spans"]));
                spans.extend(all.map(|json| Span { service: service.clone(), json: json.clone() }));
            }
        }
        spans
    }

    /// A span and its ancestors, outermost first.
    pub fn lineage(&self, is_last: impl Fn(&Span) -> bool) -> Vec<Span> {
        let spans = self.spans();
        let parent = |child: &&Span| {
            let is_parent = |it: &&Span| {
                it.json["spanId"] == child.json["parentSpanId"]
                    && it.json["traceId"] == child.json["traceId"]
            };
            spans.iter().find(is_parent)
        };
        let last = spans.iter().find(|span| is_last(span));
        let mut lineage: Vec<_> = std::iter::successors(last, parent).cloned().collect();
        lineage.reverse();
        lineage
    }
}

impl Span {
    pub fn title(&self) -> String {
        let kinds = ["", "internal", "server", "client"];
        let kind = kinds[self.json["kind"].as_u64().unwrap() as usize];
        format!("{} {kind}: {}", self.service, self.json["name"].as_str().unwrap())
    }

    pub fn attribute(&self, key: &str) -> Option<String> {
        attribute(&self.json, key)
    }

    pub fn traceparent(&self) -> String {
        let id = |key: &str| self.json[key].as_str().unwrap();
        format!("00-{}-{}-01", id("traceId"), id("spanId"))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn attribute(owner: &Value, key: &str) -> Option<String> {
    let found = items(&owner["attributes"]).iter().find(|it| it["key"] == key)?;
    let value = found["value"].as_object()?.values().next()?;
    Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}
