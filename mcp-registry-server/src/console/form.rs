//! What a form holds, and what is wrong with it.

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{StatusCode, Uri};
use indexmap::IndexMap;
use mcp_core::registry::{InvalidInput, Rate, Role};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    login::KEY_FIELD,
    text::{sentence, url_decoded},
};
use crate::{Error, Registry, api::extract::read_body};

/// The values of a form or a query string, by name. A group of checkboxes has several.
#[derive(Clone, Default)]
pub(super) struct Fields(IndexMap<String, Vec<String>>);

impl Fields {
    pub(super) async fn read(registry: &Registry, body: Body) -> Result<Self, Error> {
        Ok(Self::parse(&read_body(Request::new(body), registry.config().max_body_bytes).await?))
    }

    pub(super) fn of_query(uri: &Uri) -> Self {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    pub(super) fn parse(encoded: &[u8]) -> Self {
        let mut fields = Self::default();
        for (name, value) in url::form_urlencoded::parse(encoded).into_owned() {
            fields.0.entry(name).or_default().push(value);
        }
        fields
    }

    pub(super) fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Every name and value that was typed or chosen, for a page that sends them again.
    pub(super) fn typed(&self) -> impl Iterator<Item = (&str, &str)> {
        let typed =
            self.0.iter().filter(|(name, _)| ![KEY_FIELD, "token"].contains(&name.as_str()));
        typed.flat_map(|(name, values)| values.iter().map(move |value| (&**name, &**value)))
    }

    /// The value exactly as it came. One that is missing is empty.
    pub(super) fn exact(&self, name: &str) -> &str {
        self.all(name).last().map_or("", String::as_str)
    }

    /// The value without the white space that pasting brings along.
    pub(super) fn text(&self, name: &str) -> &str {
        self.exact(name).trim()
    }

    /// The value, unless it is blank.
    pub(super) fn optional(&self, name: &str) -> Option<String> {
        self.has(name).then(|| self.text(name).into())
    }

    /// The value with line feeds again, where a browser sends CRLF.
    pub(super) fn multiline(&self, name: &str) -> String {
        self.exact(name).replace("\r\n", "\n")
    }

    pub(super) fn lines(&self, name: &str) -> impl Iterator<Item = &str> {
        self.exact(name).lines().map(str::trim).filter(|line| !line.is_empty())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub(super) fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.into(), vec![value.to_string()]);
    }

    pub(super) fn set_all(&mut self, name: &str, values: impl IntoIterator<Item = String>) {
        self.0.insert(name.into(), values.into_iter().collect());
    }

    /// The names in a list that was typed, whatever stands between them.
    pub(super) fn names(&self, name: &str) -> Vec<String> {
        names_in(self.exact(name))
    }

    /// The tools whose boxes are ticked. Their values are encoded, since a browser rewrites line breaks.
    pub(super) fn ticked(&self, name: &str) -> Vec<String> {
        self.all(name).iter().map(|value| url_decoded(value)).collect()
    }

    /// The field `rate`, which may be blank.
    pub(super) fn rate(&self) -> Result<Option<Rate>, InvalidInput> {
        let invalid =
            |_| InvalidInput::new("rate", "must be calls per s, min, hour or day, as in `60/min`");
        self.has("rate").then(|| self.text("rate").parse().map_err(invalid)).transpose()
    }

    pub(super) fn role(&self) -> Result<Role, InvalidInput> {
        self.text("role").parse().map_err(|_| InvalidInput::general("choose a role"))
    }

    /// A whole number of `unit`, which may be blank.
    pub(super) fn count(&self, name: &str, unit: &str) -> Result<Option<u32>, InvalidInput> {
        let invalid = |_| InvalidInput::new(name, format!("must be a whole number of {unit}"));
        self.has(name).then(|| self.text(name).parse().map_err(invalid)).transpose()
    }

    /// Sets a field to a value, or leaves it blank.
    pub(super) fn set_optional(&mut self, name: &str, value: Option<impl ToString>) {
        self.set_all(name, value.map(|value| value.to_string()));
    }

    /// For a form of something that has no revision: its stored fields, with their digest as one.
    pub(super) fn with_revision(mut self) -> Self {
        self.set("revision", digest(&json!(self.0)));
        self
    }

    /// Refuses a form that began with other fields than are `stored` now.
    pub(super) fn check_revision(&self, stored: &Self) -> Result<(), Error> {
        let is_current = self.text("revision") == stored.text("revision");
        is_current.then_some(()).ok_or(Error::StaleRevision)
    }

    /// The revision that the page showed.
    pub(super) fn revision(&self) -> Result<u64, InvalidInput> {
        self.text("revision").parse().map_err(|_| InvalidInput::general("the form is incomplete"))
    }
}

/// A short text that tells this content from any other.
pub(super) fn digest(content: &Value) -> String {
    hex::encode(&Sha256::digest(content.to_string())[..16])
}

pub(super) fn names_in(list: &str) -> Vec<String> {
    let names = list.split(|c: char| c.is_whitespace() || ",;，、\"'`[]".contains(c));
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

/// A form to show: new, or again with what was typed.
#[derive(Default)]
pub(super) struct Form {
    pub fields: Fields,
    /// Someone changed what the form is about, after it was opened.
    pub is_stale: bool,
    status: StatusCode,
    /// The field at fault, if one is, and the message.
    fault: Option<(Option<String>, String)>,
}

impl Form {
    pub(super) fn new(fields: Fields) -> Self {
        Self { fields, ..Self::default() }
    }

    /// Even when the database is at fault the form comes back, so that no input is lost.
    pub(super) fn refused(fields: Fields, error: &Error) -> Self {
        error.log_cause();
        let message = match error {
            Error::Invalid(InvalidInput { field: Some(_), problem, .. }) => {
                beside_its_field(problem)
            }
            _ => error.to_string(),
        };
        let fault = Some((error.field().map(str::to_owned), sentence(&message)));
        let is_stale = matches!(error, Error::StaleRevision);
        Self { fields, is_stale, status: error.status_and_code().0, fault }
    }

    /// Moves the message for the API's field `from` to the control that stands for it.
    pub(super) fn showing_at(mut self, from: &str, to: &str) -> Self {
        if let Some((Some(field), _)) = &mut self.fault
            && field == from
        {
            *field = to.into();
        }
        self
    }

    pub(super) fn error(&self, name: &str) -> Option<&str> {
        let (field, message) = self.fault.as_ref()?;
        (field.as_deref() == Some(name)).then_some(message)
    }

    /// The message that belongs to no one field.
    pub(super) fn general_error(&self) -> Option<&str> {
        let (field, message) = self.fault.as_ref()?;
        field.is_none().then_some(message)
    }

    pub(super) fn is_refused(&self) -> bool {
        self.fault.is_some()
    }

    pub(super) fn with_status(&self, page: Response) -> Response {
        (self.status, page).into_response()
    }
}

/// The API's messages go on from a field's name, and explain by fields that a form has hidden.
fn beside_its_field(problem: &str) -> String {
    match problem {
        _ if problem.starts_with("is required") => "this is required".into(),
        _ if problem.starts_with("entry ") => problem.into(),
        _ => format!("this {problem}"),
    }
}
