//! What the loop knows of the run's servers. A resumed run lists them anew, so none of it is stored.

use std::{collections::HashMap, sync::Arc};

use mcp_core::Tool;
use serde::Deserialize;

use super::{Listed, LoadedServer, Plan, ServerRef};
use crate::{
    ConfigError, Message, ToolCall, Warning,
    message::replies,
    tool::{LOAD_TOOL, SEARCH_TOOL, check_names},
};

#[derive(Default)]
pub(super) struct Servers {
    all: Vec<Server>,
    own_tools: Arc<[String]>,
    /// What model requests offer. `None` after a listing, until the names have been checked.
    loaded: Option<Arc<Vec<LoadedServer>>>,
}

struct Server {
    id: Arc<str>,
    is_deferred: bool,
    offers: Option<Listed>,
    /// Whether it has announced other tools since it was listed.
    is_stale: bool,
}

impl Servers {
    pub fn new(plan: Plan) -> Self {
        let server = |(id, is_deferred)| Server { id, is_deferred, offers: None, is_stale: false };
        let all = plan.servers.into_iter().map(server).collect();
        Self { all, own_tools: plan.own_tools, loaded: None }
    }

    fn matching(&self, test: impl Fn(&Server) -> bool) -> impl Iterator<Item = ServerRef> {
        let all = self.all.iter().enumerate().filter(move |(_, server)| test(server));
        all.map(|(position, server)| ServerRef { id: server.id.clone(), position })
    }

    /// All but the deferred servers that the model has not loaded earlier in the conversation.
    pub fn needed_for(&self, messages: &[Message]) -> Vec<ServerRef> {
        let calls = replies(messages).flat_map(|reply| &reply.tool_calls);
        let loaded: Vec<_> = calls.filter_map(|call| self.id_to_load(call)).collect();
        self.matching(|it| !it.is_deferred || loaded.iter().any(|id| *id == *it.id)).collect()
    }

    pub fn stale(&self) -> Vec<ServerRef> {
        self.matching(|server| server.is_stale).collect()
    }

    pub fn mark_stale(&mut self, position: usize) {
        self.all[position].is_stale = true;
    }

    /// The id that `call` asks for, if it is a call of the built-in tool that loads a capability.
    pub fn id_to_load(&self, call: &ToolCall) -> Option<String> {
        #[derive(Default, Deserialize)]
        struct Arguments {
            id: String,
        }
        (call.name == LOAD_TOOL && self.has_deferred())
            .then(|| serde_json::from_str::<Arguments>(&call.arguments).unwrap_or_default().id)
    }

    /// The loaded servers, if `name` may be that of the built-in search.
    pub fn searched_by(&self, name: &str) -> Option<Arc<Vec<LoadedServer>>> {
        let is_search = name.trim_end_matches('_') == SEARCH_TOOL
            && !self.own_tools.iter().any(|it| it == name);
        is_search.then(|| self.loaded.clone())?
    }

    fn has_deferred(&self) -> bool {
        self.all.iter().any(|server| server.is_deferred)
    }

    /// The deferred server with this id.
    pub fn deferred(&self, id: &str) -> Option<ServerRef> {
        self.matching(|server| server.is_deferred && *server.id == *id).next()
    }

    pub fn is_loaded(&self, position: usize) -> bool {
        self.all[position].offers.is_some()
    }

    /// Takes up a listing, and returns its warnings. If it failed, the server keeps the tools it has.
    pub fn record(&mut self, position: usize, listed: Listed) -> Vec<Warning> {
        let server = &mut self.all[position];
        server.is_stale = false;
        let warnings = match &listed {
            Listed::Unavailable(reason) => {
                let (id, reason) = (server.id.to_string(), reason.clone());
                return vec![Warning::Unavailable { id, reason }];
            }
            Listed::Local { warnings, .. } if server.offers.is_none() => warnings.clone(),
            _ => Vec::new(),
        };
        server.offers = Some(listed);
        self.loaded = None;
        warnings
    }

    /// The server and the tool that the model means by `name`.
    pub fn route(&self, name: &str) -> Option<(ServerRef, Tool)> {
        self.all.iter().enumerate().find_map(|(position, server)| {
            let Some(Listed::Local { listing, routes, .. }) = &server.offers else { return None };
            let tool = listing.tools.get(*routes.get(name)?)?.clone();
            Some((ServerRef { id: server.id.clone(), position }, tool))
        })
    }

    /// The native server with this label.
    pub fn labelled(&self, label: &str) -> Option<ServerRef> {
        self.matching(|it| matches!(&it.offers, Some(Listed::Native(own)) if own == label)).next()
    }

    /// The servers to offer the model. Refuses two tools of one name, and two servers of one label.
    pub fn loaded(&mut self) -> Result<&Arc<Vec<LoadedServer>>, ConfigError> {
        let loaded = match self.loaded.take() {
            Some(loaded) => loaded,
            None => self.check()?.into(),
        };
        Ok(self.loaded.insert(loaded))
    }

    fn check(&self) -> Result<Vec<LoadedServer>, ConfigError> {
        let own = self.own_tools.iter().map(String::as_str);
        let own = own.chain(self.has_deferred().then_some(LOAD_TOOL));
        let mut names: Vec<_> = own.map(|name| (name, None)).collect();
        let (mut loaded, mut labels) = (Vec::new(), HashMap::new());
        for (position, Server { id, offers, .. }) in self.all.iter().enumerate() {
            let listing = match offers {
                Some(Listed::Local { listing, routes, .. }) => {
                    names.extend(routes.keys().map(|name| (name.as_str(), Some(&**id))));
                    Some(listing.clone())
                }
                Some(Listed::Native(label)) => {
                    if let Some(first) = labels.insert(label, id) {
                        let (first, second) = (first.to_string(), id.to_string());
                        return Err(ConfigError::DuplicateLabel {
                            label: label.clone(),
                            first,
                            second,
                        });
                    }
                    None
                }
                _ => continue,
            };
            loaded.push(LoadedServer { server: ServerRef { id: id.clone(), position }, listing });
        }
        check_names(names.into_iter())?;
        Ok(loaded)
    }
}
