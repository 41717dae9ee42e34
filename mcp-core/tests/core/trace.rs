//! An application's own OpenTelemetry layer is all that trace context needs.

use std::sync::{Arc, LazyLock, Mutex};

use mcp_core::{HttpUrl, Json, connect::Connector};
use mcp_testkit::{Era, FakeServer, FakeTool};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::{Dispatch, Instrument, subscriber::NoSubscriber};
use tracing_subscriber::prelude::*;

#[derive(Debug, Clone, Default)]
struct Ended(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Ended {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Ended {
    #[track_caller]
    fn named(&self, name: &str) -> SpanData {
        let all = self.0.lock().unwrap();
        all.iter().find(|span| span.name == name).unwrap_or_else(|| panic!("no {name}")).clone()
    }
}

fn attribute(span: &SpanData, key: &str) -> Option<String> {
    span.attributes.iter().find(|it| it.key.as_str() == key).map(|it| it.value.to_string())
}

#[tokio::test]
async fn requests_name_their_span_and_an_open_session_holds_none_open() {
    // With a single subscriber, `tracing` lets whichever thread first meets a span switch it off.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
    LazyLock::force(&SECOND);
    for (era, handshake) in [(Era::Modern, "server/discover"), (Era::Legacy, "initialize")] {
        let ended = Ended::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(ended.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("application"));
        let _guard = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));

        let server = FakeServer::new().era(era).tool(FakeTool::failing("fails", "no"));
        let work = async {
            let url: HttpUrl = server.url().parse().unwrap();
            let session = Connector::builder().build().session(url).connect().await.unwrap();
            let tools = session.list_tools().await.unwrap().tools;
            session.call_tool(&tools[0], Json::empty_object()).await.unwrap();
            session
        };
        let session = work.instrument(tracing::info_span!("work")).await;

        let (work, call) = (ended.named("work"), ended.named("tools/call fails"));
        assert!(session.is_alive());
        assert_eq!(call.parent_span_id, work.span_context.span_id());
        assert_eq!(attribute(&call, "error.type").as_deref(), Some("tool_error"));
        let id = server.calls()[0].json()["id"].to_string();
        assert_eq!(attribute(&call, "jsonrpc.request.id"), Some(id));
        for (method, span) in [(handshake, ended.named(handshake)), ("tools/call", call)] {
            let (trace, span) = (work.span_context.trace_id(), span.span_context.span_id());
            let sent = &server.requests(method)[0];
            assert_eq!(sent.params()["_meta"]["traceparent"], format!("00-{trace}-{span}-01"));
        }
    }
}
