//! The parameters of an OAuth request, from its query or its form.

use std::collections::HashMap;

use crate::identity::OAuthError;

pub(crate) struct Parameters(HashMap<String, String>);

impl Parameters {
    /// OAuth counts an empty parameter as absent, and forbids a repeated one.
    pub fn parse(encoded: &[u8]) -> Result<Self, OAuthError> {
        let mut parameters = HashMap::new();
        for (name, value) in url::form_urlencoded::parse(encoded).into_owned() {
            if !value.is_empty() && parameters.insert(name, value).is_some() {
                return Err(OAuthError::new("invalid_request", "a parameter is given twice"));
            }
        }
        Ok(Self(parameters))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn require(&self, name: &str) -> Result<&str, OAuthError> {
        let missing = || OAuthError::new("invalid_request", format!("the request has no `{name}`"));
        self.get(name).ok_or_else(missing)
    }
}
