use std::{collections::BTreeSet, ops::Not};

use serde::{Deserialize, Serialize};

use super::{Notification, method};

/// What to hear about. It has the JSON form of the filter of `subscriptions/listen`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interests {
    /// Changes to the list of tools.
    #[serde(rename = "toolsListChanged", skip_serializing_if = "Not::not")]
    pub tools: bool,
    /// Changes to the list of prompts.
    #[serde(rename = "promptsListChanged", skip_serializing_if = "Not::not")]
    pub prompts: bool,
    /// Changes to the list of resources.
    #[serde(rename = "resourcesListChanged", skip_serializing_if = "Not::not")]
    pub resources: bool,
    /// Updates of these resources.
    #[serde(rename = "resourceSubscriptions", skip_serializing_if = "BTreeSet::is_empty")]
    pub resource_uris: BTreeSet<String>,
    /// Log messages that belong to no request, which only older servers send.
    #[serde(skip)]
    pub logs: bool,
}

impl Interests {
    /// Whether `notification` is one of these.
    pub fn include(&self, notification: &Notification) -> bool {
        match notification.method.as_str() {
            method::TOOLS_CHANGED => self.tools,
            method::PROMPTS_CHANGED => self.prompts,
            method::RESOURCES_CHANGED => self.resources,
            // An update may name a part of the resource that was subscribed to.
            method::RESOURCE_UPDATED => notification
                .param::<String>("uri")
                .is_some_and(|uri| self.resource_uris.iter().any(|wanted| uri.starts_with(wanted))),
            Notification::LOG => self.logs,
            _ => false,
        }
    }
}
