//! Performs a model request: what the model is offered, and what is made of its reply.

use std::{
    fmt::Write,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use mcp_core::{Json, Tool, search::ServerInfo};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::{
    Executor, Paragraph,
    executor::is_deferred,
    search::{Catalogue, Group, SearchChoice},
};
use crate::{
    Abilities, Error, Event, Mcp, Message, ModelRequest, NativeServer, ProviderError, Reply, Stop,
    TextSink, ToolCall, ToolDefinition, ToolReturn, Warning,
    mcp::{NativeSide, RunServer, Side},
    message::{push_paragraph, replies},
    run::{AskModel, LoadedServer, Outcome, ServerRef},
    tool::{LOAD_TOOL, Listing, Offer, unknown_tool},
};

/// What one model request of a run leaves for the next. It only saves work.
#[derive(Default)]
pub(super) struct ModelCache {
    /// The application's part of the system prompt.
    instructions: OnceCell<String>,
    toolbox: Mutex<Option<Arc<Toolbox>>>,
    /// The labels of optional native servers that the provider could not reach.
    unreachable: Mutex<Vec<String>>,
    search: SearchChoice,
}

/// The system prompt and the tools that go with a set of loaded servers.
pub(crate) struct Toolbox {
    servers: Arc<Vec<LoadedServer>>,
    offers: Vec<(ServerRef, Arc<Listing>, Arc<Offer>)>,
    /// The same tools, arranged for a search.
    searchable: OnceLock<Catalogue>,
    pub instructions: String,
    pub definitions: Vec<ToolDefinition>,
}

impl ModelCache {
    /// The definition that the model was given for `tool`, under `name`.
    pub fn definition(&self, name: &str, tool: &Tool, abilities: Abilities) -> ToolDefinition {
        let toolbox = self.toolbox.lock();
        let known = toolbox.iter().flat_map(|it| &it.offers).find_map(|(_, listing, offer)| {
            let (position, _, index) = offer.routes.get_full(name)?;
            (listing.tools[*index] == *tool).then(|| offer.definitions[position].clone())
        });
        known.unwrap_or_else(|| ToolDefinition::new(name, None, tool.input_schema(), abilities))
    }
}

/// A capability that the provider connects to.
struct Native<'a, D> {
    capability: &'a Mcp<D>,
    server: &'a RunServer,
    side: &'a NativeSide,
}

impl<D: Send + Sync + 'static> Executor<D> {
    pub(super) async fn ask(&self, ask: &AskModel) -> Result<Outcome, Error> {
        let toolbox = self.toolbox(&ask.servers).await?;
        let natives = self.natives(ask).await?;
        let last_reply = replies(ask.new_messages()).next_back().filter(|_| ask.turn > 0);
        for (native, reply) in natives.iter().flat_map(|it| Some(it).zip(last_reply)) {
            native.side.renew_after(reply).await?;
        }
        let has_streamed = AtomicBool::new(false);
        let on_text = |text: &str| {
            has_streamed.fetch_or(!text.is_empty(), Relaxed);
            self.setup.events.show_text(text);
        };
        let request = ModelRequest {
            instructions: &toolbox.instructions,
            messages: &ask.messages,
            tools: &toolbox.definitions,
            settings: self.setup.settings,
            single_attempt: self.setup.single_attempt,
            output: self.setup.output.as_ref().map(|output| &output.schema),
            on_text: self.setup.events.has_handler().then_some(&on_text as TextSink),
            ..ModelRequest::default()
        };
        let span = self.setup.chat_span(&request);
        let reply = self.respond(request, &toolbox, &natives).instrument(span.clone()).await;
        let reply = reply.map_err(Error::from);
        self.setup.end_chat_span(&span, reply.as_ref());
        let mut reply = reply?;
        if !has_streamed.load(Relaxed) {
            on_text(&reply.text);
        }
        for native in &natives {
            native.scrub_results(&mut reply);
            native.check_guarded_names(&reply, &ask.messages)?;
        }
        Ok(self.replied(reply))
    }

    /// The outcome of a request that got this reply, now or in an earlier attempt.
    pub(crate) fn replied(&self, reply: Reply) -> Outcome {
        let is_last = reply.stop == Stop::Finished
            && reply.tool_calls.is_empty()
            && reply.approval_requests.is_empty();
        let output = self.setup.output.as_ref().filter(|_| is_last);
        Outcome::Replied {
            typed_answer: output.map(|it| it.check(&reply.text)),
            reply: reply.into(),
        }
    }

    /// Makes a request. If the provider refuses it for its tools, they are searched instead. If it
    /// does for an optional server, that is left out.
    async fn respond(
        &self,
        request: ModelRequest<'_>,
        toolbox: &Toolbox,
        natives: &[Native<'_, D>],
    ) -> Result<Reply, ProviderError> {
        loop {
            let servers: Vec<_> = {
                let unreachable = self.model.unreachable.lock();
                let is_reachable =
                    |it: &&Native<D>| !unreachable.iter().any(|l| l == it.side.label());
                natives.iter().filter(is_reachable).map(|native| native.side.server()).collect()
            };
            let request = ModelRequest { native_servers: &servers, ..request };
            let (provider, search) = (&*self.setup.provider, &self.model.search);
            let warn = |warning| self.setup.events.emit(Event::Warning(warning));
            let settings = self.setup.options().search.as_ref();
            let offer =
                search.offer(settings, provider, &request, || self.searchable(toolbox), warn);
            let offered = offer.as_ref().map_or(request, |offer| offer.applied_to(request));
            let error = match provider.respond(offered).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let mut can_go_on = !request.tools.is_empty() && search.recovers_from(&error, warn);
            for label in blamed_labels(&error, &servers) {
                let native = natives.iter().find(|native| native.side.label() == label);
                if let Some(native) = native.filter(|it| it.capability.settings().is_optional) {
                    let (id, reason) = (native.server.view.id.clone(), error.to_string());
                    warn(Warning::Unavailable { id, reason });
                    self.model.unreachable.lock().push(label.into());
                    can_go_on = true;
                }
            }
            if !can_go_on {
                return Err(error);
            }
        }
    }

    async fn natives(&self, ask: &AskModel) -> Result<Vec<Native<'_, D>>, Error> {
        let mut natives = Vec::new();
        for loaded in ask.servers.iter() {
            if loaded.listing.is_none()
                && let Some((capability, server)) = self.server(&loaded.server).await?
                && let Side::Native(side) = &server.side
            {
                natives.push(Native { capability, server, side });
            }
        }
        Ok(natives)
    }

    /// The labels of the native servers in a request.
    pub(crate) async fn native_labels(&self, ask: &AskModel) -> Result<Vec<&str>, Error> {
        Ok(self.natives(ask).await?.iter().map(|native| native.side.label()).collect())
    }

    pub(crate) fn model_name(&self) -> [&str; 2] {
        [self.setup.provider.name(), self.setup.provider.model()]
    }

    pub(crate) async fn toolbox(
        &self,
        servers: &Arc<Vec<LoadedServer>>,
    ) -> Result<Arc<Toolbox>, Error> {
        let known = self.model.toolbox.lock().clone();
        if let Some(toolbox) = known.filter(|toolbox| toolbox.servers == *servers) {
            return Ok(toolbox);
        }
        let toolbox = Arc::new(Box::pin(self.assemble(servers)).await?);
        *self.model.toolbox.lock() = Some(toolbox.clone());
        Ok(toolbox)
    }

    async fn assemble(&self, servers: &Arc<Vec<LoadedServer>>) -> Result<Toolbox, Error> {
        let abilities = self.setup.provider.abilities();
        let own = self.model.instructions.get_or_try_init(|| self.instructions());
        let mut instructions = own.await?.clone();
        let functions = &self.setup.agent.0.functions;
        let mut definitions: Vec<_> = functions.iter().map(|it| it.definition(abilities)).collect();
        definitions.extend(list_deferred(&self.all_servers().await?, &mut instructions));
        let mut offers = Vec::new();
        for loaded in servers.iter() {
            if let Some(listing) = &loaded.listing
                && let Some((capability, server)) = self.server(&loaded.server).await?
            {
                let offer = listing.offer(&server.view)?;
                definitions.extend(offer.definitions.iter().cloned());
                offers.push((loaded.server.clone(), listing.clone(), offer));
                if let Some(text) = capability.settings().instructions_in(listing) {
                    let block =
                        format!("Instructions from MCP server `{}`:\n{text}", server.view.id);
                    push_paragraph(&mut instructions, &block);
                }
            }
        }
        if let Some(output) = self.setup.output.as_ref().filter(|_| !abilities.output_schema) {
            push_paragraph(&mut instructions, &output.schema.instructions());
        }
        Ok(Toolbox {
            servers: servers.clone(),
            offers,
            searchable: OnceLock::new(),
            instructions,
            definitions,
        })
    }

    fn searchable<'a>(&self, toolbox: &'a Toolbox) -> &'a Catalogue {
        toolbox.searchable.get_or_init(|| {
            let agent = &self.setup.agent.0;
            let (own, others) = toolbox.definitions.split_at(agent.functions.len());
            let of_servers =
                toolbox.offers.iter().map(|(.., offer)| offer.definitions.len()).sum::<usize>();
            let own = Group {
                server: ServerInfo { name: &agent.options.name, description: None },
                tools: own,
            };
            let servers = toolbox.offers.iter().map(|(server, _, offer)| {
                let description =
                    self.find(server).and_then(|(_, it)| it.settings().catalogue_description());
                Group {
                    server: ServerInfo { name: &server.id, description },
                    tools: &offer.definitions,
                }
            });
            let built_in = &others[..others.len() - of_servers];
            Catalogue::new(
                agent.options.search.as_ref(),
                built_in,
                own,
                servers,
                &toolbox.instructions,
            )
        })
    }

    /// Answers a call of the built-in search.
    pub(super) async fn search(
        &self,
        servers: &Arc<Vec<LoadedServer>>,
        call: &ToolCall,
        arguments: &Json,
    ) -> Result<ToolReturn, Error> {
        let (toolbox, settings) =
            (self.toolbox(servers).await?, self.setup.options().search.as_ref());
        let result = self.searchable(&toolbox).answer(settings, call, arguments).await;
        Ok(result.unwrap_or_else(|| unknown_tool(call)))
    }

    async fn instructions(&self) -> Result<String, Error> {
        let mut text = String::new();
        for paragraph in &self.setup.options().instructions {
            match paragraph {
                Paragraph::Fixed(fixed) => push_paragraph(&mut text, fixed),
                Paragraph::OfRun(function) => {
                    let computed = function(&self.setup.context, ()).await;
                    push_paragraph(&mut text, &computed.map_err(Error::Instructions)?);
                }
            }
        }
        push_paragraph(&mut text, &self.setup.instructions);
        Ok(text)
    }
}

impl<D> Native<'_, D> {
    /// Leaves the items that hold no result as they are, since some are signed.
    fn scrub_results(&self, reply: &mut Reply) {
        for result in &mut reply.native_results {
            let scrubber = self.server.credentials.scrubber();
            if scrubber.finds_any_in(&result.text) {
                result.text = scrubber.scrub(&result.text);
                let items = reply.original.iter_mut().flat_map(|original| &mut original.items);
                for item in items.filter(|item| item.as_str().contains(&result.call_id)) {
                    *item = scrubber.scrub_json(item.clone());
                }
            }
        }
    }

    /// Checks `require_approval` against the tools that the provider listed. The provider asks
    /// before every call, so none has been made yet.
    fn check_guarded_names(&self, reply: &Reply, earlier: &[Message]) -> Result<(), Error> {
        let earlier = replies(earlier).rev().filter(|_| !reply.approval_requests.is_empty());
        let mut listings = [reply].into_iter().chain(earlier).flat_map(|it| &it.native_listings);
        let guard = &self.capability.guard;
        if guard.has_rules()
            && let Some(listing) = listings.find(|listing| listing.server == self.side.label())
        {
            guard.check_names(
                Some(&self.server.view.id),
                listing.tools.iter().map(String::as_str),
            )?;
        }
        Ok(())
    }
}

/// Lists the deferred capabilities in `instructions`, and returns the tool that loads them.
/// Both stay the same all through a run, so that the provider's prompt cache holds.
fn list_deferred<D>(
    all: &[(&Mcp<D>, &RunServer)],
    instructions: &mut String,
) -> Option<ToolDefinition> {
    let deferred: Vec<_> = all.iter().filter(|(it, server)| is_deferred(it, server)).collect();
    if deferred.is_empty() {
        return None;
    }
    let heading = format!(
        "To use the tools of one of these capabilities, first call `{LOAD_TOOL}` with its id:"
    );
    push_paragraph(instructions, &heading);
    for (capability, server) in &deferred {
        _ = match capability.settings().catalogue_description() {
            Some(description) => write!(instructions, "\n- {}: {description}", server.view.id),
            None => write!(instructions, "\n- {}", server.view.id),
        };
    }
    let ids: Vec<_> = deferred.iter().map(|(_, server)| &server.view.id).collect();
    let schema = json!({"properties": {"id": {"type": "string", "enum": ids}}, "required": ["id"]});
    let description = "Makes a capability's tools available from your next step on.";
    Some(ToolDefinition::new(LOAD_TOOL, Some(description), &schema.into(), Abilities::default()))
}

/// OpenAI answers 424 and quotes the label. Anthropic answers 400, and does not always say which.
fn blamed_labels<'a>(error: &ProviderError, servers: &'a [NativeServer]) -> Vec<&'a str> {
    let message = match error {
        ProviderError::Status { status: 400 | 424, message } if message.contains("MCP server") => {
            message
        }
        // A stream fails in OpenAI's same words, before the model has begun.
        ProviderError::Failed(message) if message.contains("tool list from MCP server") => message,
        _ => return Vec::new(),
    };
    let labels = servers.iter().map(|server| server.label.as_str());
    let named: Vec<_> = labels.clone().filter(|it| message.contains(&format!("'{it}'"))).collect();
    if named.is_empty() { labels.collect() } else { named }
}
