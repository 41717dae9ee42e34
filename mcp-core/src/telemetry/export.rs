use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};

use super::variable;
use crate::HttpUrl;

/// The provider that the `OTEL_*` variables describe, if they ask for one. The SDK reads the
/// headers, sampler, batching and limits itself.
pub(super) fn provider(service: &'static str) -> Result<Option<SdkTracerProvider>, String> {
    let endpoint = exporter_variable("ENDPOINT");
    let is_wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") => false,
        None => endpoint.is_some(),
        Some("none") => false,
        Some(names) if names.split(',').any(|name| name.trim() == "otlp") => true,
        Some(_) => return Err("OTEL_TRACES_EXPORTER must be `otlp` or `none`".into()),
    };
    if !is_wanted {
        return Ok(None);
    }
    // The SDK's own complaint would quote the URL, which may hold a key.
    if let Some((name, url)) = endpoint {
        url.parse::<HttpUrl>().map_err(|why| format!("{name}: {why}"))?;
    }
    let protocol = match exporter_variable("PROTOCOL") {
        None => Protocol::HttpBinary,
        Some((_, value)) if value == "http/protobuf" => Protocol::HttpBinary,
        Some((_, value)) if value == "http/json" => Protocol::HttpJson,
        Some((name, _)) => {
            return Err(format!(
                "{name} must be `http/protobuf` or `http/json`; a collector takes both on port 4318"
            ));
        }
    };
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build();
    let exporter = exporter.map_err(|error| error.to_string())?;
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
    Ok(Some(provider.with_resource(resource(service)).build()))
}

/// The name and value of the variable for traces, or else of the one for all signals.
fn exporter_variable(suffix: &str) -> Option<(String, String)> {
    ["TRACES_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
        variable(&name).map(|value| (name, value))
    })
}

fn resource(service: &'static str) -> Resource {
    let from_environment = Resource::builder().build();
    let given = |key| {
        let value = from_environment.get(&Key::from_static_str(key));
        value.is_some_and(|value| !value.as_str().starts_with("unknown_service"))
    };
    let ours = [("service.name", service), ("service.version", env!("CARGO_PKG_VERSION"))];
    let ours = ours.into_iter().filter(|(key, _)| !given(key));
    Resource::builder().with_attributes(ours.map(|(key, value)| KeyValue::new(key, value))).build()
}
