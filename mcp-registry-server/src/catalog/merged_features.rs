//! The prompts, resources, instructions and extensions of a whole project behind one address.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use mcp_core::{
    Json, JsonObject, Tool, connect::Catalog as Kind, names, protocol::TASKS_EXTENSION,
};
use tokio::time::timeout;

use super::{
    Catalog,
    names::{Names, Offer},
    uris::Uris,
};
use crate::{
    CallError,
    servers::{Access, Caller},
    upstreams::Purpose,
};

/// A model reads the instructions with every request.
const MAX_INSTRUCTIONS_BYTES: usize = 32 << 10;
const MAX_OF_ONE_SERVER_BYTES: usize = 8 << 10;

impl Catalog {
    /// The instructions of the caller's servers as one text, and the extensions that any of them has.
    pub async fn describe_merged(
        self: &Arc<Self>,
        caller: &Caller,
    ) -> Result<(Option<String>, JsonObject), CallError> {
        let usable = self.usable_after_discovery(caller, Duration::ZERO).await?;
        let instructed = Vec::from_iter(
            usable
                .servers
                .iter()
                .filter_map(|it| Some((&it.server.settings.name, it.server.instructions()?))),
        );
        let mut text = String::new();
        for (index, (name, instructions)) in instructed.iter().enumerate() {
            let heading = format!(
                "# {name}\n\nIts tools and prompts have `{}_` before their names.\n\n",
                names::prefix_from(name)
            );
            // An equal part of what is left, so that no server crowds out the later ones.
            let share =
                MAX_INSTRUCTIONS_BYTES.saturating_sub(text.len()) / (instructed.len() - index);
            let Some(room) = share.checked_sub(heading.len() + "…\n\n".len()) else { continue };
            let end = instructions.floor_char_boundary(room.min(MAX_OF_ONE_SERVER_BYTES));
            text.extend([
                heading.as_str(),
                &instructions[..end],
                if end < instructions.len() { "…" } else { "" },
                "\n\n",
            ]);
        }
        let whole = usable.servers.iter().filter(|it| it.has_full_grant());
        let declared =
            whole.filter_map(|it| it.server.features.capabilities.get("extensions")?.to_object());
        let extensions = declared.flatten().filter(|(name, _)| name != TASKS_EXTENSION).collect();
        Ok((Some(text.trim_end().to_owned()).filter(|text| !text.is_empty()), extensions))
    }

    pub async fn list_merged_features(
        self: &Arc<Self>,
        caller: &Caller,
        kind: Kind,
    ) -> Result<Vec<Json>, CallError> {
        let usable = self.usable_after_discovery(caller, self.limits.connect_timeout).await?;
        let lists = self.lists(usable.servers.iter(), kind, false).await;
        if kind == Kind::Prompts {
            let entries = prompt_names(lists).entries;
            return Ok(entries.iter().map(|(name, entry)| entry.definition(name)).collect());
        }
        let uris = Uris::new(&usable.project, caller);
        let qualified = |(access, items): (&Access, Vec<Json>)| {
            Vec::from_iter(items.into_iter().map(|item| uris.qualify_in(&access.server, item)))
        };
        Ok(lists.into_iter().flat_map(qualified).collect())
    }

    /// The server that a merged prompt is of, and its own name for it.
    pub async fn resolve_prompt(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<(Access, String), CallError> {
        let mut candidates = Vec::new();
        for offer in self.index.candidates(caller.who.project_id(), name).await? {
            candidates.extend(self.merged_access(caller, &offer.server).await.ok());
        }
        for starts_servers in [false, true] {
            let names =
                prompt_names(self.lists(candidates.iter(), Kind::Prompts, starts_servers).await);
            if let Some(entry) = names.entries.get(name)
                && let Some(access) = candidates.iter().find(|it| it.server.id == entry.server.id)
            {
                return Ok((access.clone(), entry.tool.name().to_owned()));
            }
        }
        Err(CallError::Refused(format!(
            "unknown prompt `{name:.255}`, or not one that this key may get"
        )))
    }

    /// What each server has now if it is running for the caller, and else what it had when it was
    /// discovered. So a list starts no server, unless `starts_servers` or nothing is stored.
    async fn lists<'a>(
        &self,
        servers: impl Iterator<Item = &'a Access>,
        kind: Kind,
        starts_servers: bool,
    ) -> Vec<(&'a Access, Vec<Json>)> {
        let list = |access: &'a Access| async move {
            let (features, is_personal) =
                (&access.server.features, access.credentials.is_personal());
            let stored = features.list(kind).filter(|_| !is_personal);
            let is_running =
                || self.upstreams.peek(access).is_some_and(|slot| slot.upstream().is_some());
            let asking = async {
                self.upstreams.lease(access, Purpose::Listing).await.ok()?.list(kind).await.ok()
            };
            let live = if starts_servers {
                asking.await
            } else if is_personal || features.offers(kind) && (stored.is_none() || is_running()) {
                let limit = self.config.list_wait.max(Duration::from_secs(1));
                timeout(limit, asking).await.ok().flatten()
            } else {
                None
            };
            (access, live.unwrap_or_else(|| stored.unwrap_or_default().to_vec()))
        };
        join_all(Vec::from_iter(servers.filter(|access| access.has_full_grant()).map(list))).await
    }
}

/// A prompt is named by the rule for tools, which needs nothing of either but its name.
fn prompt_names(lists: Vec<(&Access, Vec<Json>)>) -> Names {
    let offer = |(access, prompts): (&Access, Vec<Json>)| {
        Offer::new(
            &access.server,
            &Vec::from_iter(prompts.into_iter().filter_map(|it| Tool::try_from(it).ok())),
        )
    };
    Names::of_all(&Vec::from_iter(lists.into_iter().map(offer)))
}
