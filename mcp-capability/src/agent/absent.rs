//! Going on without an optional server that the provider cannot reach.

use std::borrow::Cow;

use crate::{ModelRequest, NativeServer, Provider, ProviderError, Reply, Warning};

/// The labels of the native servers that a run has given up on.
#[derive(Default)]
pub(super) struct Absent(Vec<String>);

impl Absent {
    /// Makes a request, and again without each optional server that the provider refuses it for.
    pub async fn respond(
        &mut self,
        provider: &dyn Provider,
        request: ModelRequest<'_>,
        warn: impl Fn(Warning),
    ) -> Result<Reply, ProviderError> {
        loop {
            let mut servers = Cow::from(request.native_servers);
            if !self.0.is_empty() {
                servers.to_mut().retain(|server| !self.0.contains(&server.label));
            }
            let request = ModelRequest { native_servers: &servers, ..request };
            let error = match provider.respond(request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let known = self.0.len();
            for server in blamed(&error, &servers) {
                if let Some(id) = server.optional_id.clone() {
                    warn(Warning::Unavailable { id, reason: error.to_string() });
                    self.0.push(server.label.clone());
                }
            }
            if self.0.len() == known {
                return Err(error);
            }
        }
    }
}

/// OpenAI answers 424 and quotes the label. Anthropic answers 400, and does not always say which.
fn blamed<'a>(error: &ProviderError, servers: &'a [NativeServer]) -> Vec<&'a NativeServer> {
    let (ProviderError::Status { status: 400 | 424, message } | ProviderError::Failed(message)) =
        error
    else {
        return Vec::new();
    };
    // A stream fails in OpenAI's same words, before the model has begun.
    let is_about_a_server = match error {
        ProviderError::Failed(_) => message.contains("tool list from MCP server"),
        _ => message.contains("MCP server"),
    };
    let is_named = |server: &NativeServer| message.contains(&format!("'{}'", server.label));
    let names_none = !servers.iter().any(is_named);
    servers.iter().filter(|server| is_about_a_server && (names_none || is_named(server))).collect()
}
