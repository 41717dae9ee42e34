//! A server's settings as JSON, for places that must hold no secret.

use serde_json::{Map, Value};

use super::{Patch, ServerSettings};
use crate::{Secret, secrets::Masker};

impl ServerSettings {
    /// The fields that are set, under their names on the wire.
    ///
    /// `hide` is given each secret and where it is, as in `headers.Authorization` or `url.1`. What
    /// it returns takes the secret's place. Every header or `env` value that is not empty counts.
    pub fn to_fields(&self, mut hide: impl FnMut(&str, &str) -> String) -> Map<String, Value> {
        let mut fields = self.to_input().into_fields();
        let mut whole =
            |place: &str, secret: &mut Secret| *secret = hide(place, secret.expose()).into();
        for (field, values) in [("headers", &mut fields.headers), ("env", &mut fields.env)] {
            let Patch::Value(values) = values else { continue };
            let set = values.iter_mut().filter(|(_, value)| !value.expose().is_empty());
            set.for_each(|(name, value)| whole(&format!("{field}.{name}"), value));
        }
        let mut urls = vec![("url", &mut fields.url)];
        if let Patch::Value(config) = &mut fields.auth_config {
            if let Patch::Value(secret) = &mut config.client_secret {
                whole("clientSecret", secret);
            }
            urls.push(("tokenUrl", &mut config.token_url));
        }
        for (field, url) in urls {
            let (Patch::Value(url), mut masker) = (url, Masker::for_editing()) else { continue };
            let masked = masker.url(url.expose());
            *url = replace_masks(field, &masked, &masker, &mut hide);
        }
        if let Patch::Value(arguments) = &mut fields.args {
            let mut masker = Masker::for_editing();
            let masked =
                masker.arguments(fields.command.value().map_or("", String::as_str), arguments);
            let replace = |text: &String| replace_masks("args", text, &masker, &mut hide);
            *arguments = masked.iter().map(replace).collect();
        }
        let Ok(Value::Object(mut fields)) = serde_json::to_value(fields) else {
            unreachable!("the fields are a struct with string keys")
        };
        drop_nulls(&mut fields);
        fields
    }
}

fn replace_masks(
    field: &str,
    masked: &str,
    masker: &Masker,
    hide: &mut impl FnMut(&str, &str) -> String,
) -> Secret {
    let replaced =
        masker.replace(masked, |number, secret| hide(&format!("{field}.{number}"), secret));
    replaced.unwrap_or_else(|| hide(field, masked)).into()
}

fn drop_nulls(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    fields.values_mut().filter_map(Value::as_object_mut).for_each(drop_nulls);
}
