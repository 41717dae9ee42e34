//! Who may use a server over HTTP.

use axum::response::{IntoResponse, Response};

use crate::{HttpRequest, listener::json_response};

#[derive(Clone, Default)]
pub(super) struct Access {
    pub tokens: Vec<String>,
    pub revoked: Vec<String>,
    pub headers: Vec<(String, String)>,
}

impl Access {
    pub fn refusal(&self, request: &HttpRequest) -> Option<Response> {
        let is_among = |tokens: &[String]| tokens.iter().any(|it| Some(&**it) == request.token());
        let admitted = (self.tokens.is_empty() || is_among(&self.tokens))
            && !is_among(&self.revoked)
            && self.headers.iter().all(|(name, value)| request.header(name) == Some(value));
        let body = r#"{"error":"invalid_token"}"#;
        (!admitted)
            .then(|| ([("www-authenticate", "Bearer")], json_response(401, body)).into_response())
    }
}
