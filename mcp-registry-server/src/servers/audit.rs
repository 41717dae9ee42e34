//! What the audit log says about a server.

use mcp_core::{Json, secrets::masking::MASK};
use serde_json::{Map, Value};

use super::Server;
use crate::{
    identity::Principal,
    store::{Event, Target, differences, flat_fields},
};

impl Server {
    pub(crate) fn target(&self) -> Target {
        Target::new(&self.id, &self.settings.name)
    }

    pub(super) fn created_by(&self, who: &Principal) -> Event {
        who.event("server.create", self.target()).changes(&(), &self.fields(masked))
    }

    pub(super) fn deleted_by(&self, who: &Principal) -> Event {
        who.event("server.delete", self.target()).changes(&self.fields(masked), &())
    }

    /// A secret that has changed is listed too, with a mask on both sides.
    pub(super) fn changed_by(&self, who: &Principal, action: &'static str, old: &Self) -> Event {
        let mut event = who.event(action, self.target());
        event.changes = differences(&old.fields(plain), &self.fields(plain));
        let (before, after) = (flat_fields(&old.fields(masked)), flat_fields(&self.fields(masked)));
        for change in &mut event.changes {
            change.before = before.get(&change.path).map(Json::of);
            change.after = after.get(&change.path).map(Json::of);
        }
        event
    }

    fn fields(&self, hide: fn(&str, &str) -> String) -> Map<String, Value> {
        let mut fields = self.settings.to_fields(hide);
        fields.insert("trusted".into(), self.trust.is_trusted().into());
        fields
    }
}

fn masked(_place: &str, _secret: &str) -> String {
    MASK.into()
}

fn plain(_place: &str, secret: &str) -> String {
    secret.into()
}
