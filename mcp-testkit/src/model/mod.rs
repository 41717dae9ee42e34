//! A model provider that plays a script.

mod interactions;
mod request;
mod turn;
mod wire;

use std::{fmt, io, sync::Arc};

use axum::response::Response;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::{
    request::{Api, ModelRequest},
    turn::Turn,
};
use crate::{HttpRequest, listener::Listener, runtime::wait};

/// A model provider on loopback that answers in the wire format of the route it is asked on:
/// Chat Completions, Responses, Anthropic Messages or Gemini Interactions, streamed or not.
///
/// It finds its place in the script by counting the model's turns in each request, so any number
/// of runs can share it at once. A request past the end of the script gets a 400.
#[derive(Clone)]
pub struct ScriptedModel {
    listener: Arc<Listener>,
    script: Arc<Script>,
}

struct Script {
    turns: Mutex<Vec<Turn>>,
    requests: Mutex<Vec<ModelRequest>>,
    mode: Mutex<Mode>,
    changed: Notify,
}

#[derive(Clone, Copy, Default)]
struct Mode {
    in_order: bool,
    repeats_last: bool,
    unrecorded: bool,
}

impl ScriptedModel {
    /// Starts a provider on a free port.
    pub fn new(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::on_port(0, turns).expect("loopback has a free port")
    }

    /// Starts a provider that asks a closure for every turn.
    pub fn from_fn(turn: impl Fn(&ModelRequest) -> Turn + Send + Sync + 'static) -> Self {
        Self::new([Turn::from_fn(turn)]).repeat_last()
    }

    /// Starts a provider on this loopback port.
    pub fn on_port(port: u16, turns: impl IntoIterator<Item = Turn>) -> io::Result<Self> {
        let script = Arc::new(Script {
            turns: Mutex::new(turns.into_iter().collect()),
            requests: Mutex::default(),
            mode: Mutex::default(),
            changed: Notify::new(),
        });
        let playing = script.clone();
        let listener = Listener::start(port, move |request| playing.clone().serve(request))?;
        Ok(Self { listener: Arc::new(listener), script })
    }

    /// Plays each turn once, in the order that requests arrive, whatever they hold.
    pub fn in_order(self) -> Self {
        self.script.mode.lock().in_order = true;
        self
    }

    /// Plays the last turn again whenever the script has run out.
    pub fn repeat_last(self) -> Self {
        self.script.mode.lock().repeats_last = true;
        self
    }

    /// Keeps no requests, so that a long benchmark runs in constant memory.
    pub fn without_recording(self) -> Self {
        self.script.mode.lock().unrecorded = true;
        self
    }

    /// `http://127.0.0.1:PORT`, the base URL in Anthropic's and Google's style.
    pub fn origin(&self) -> String {
        self.listener.origin()
    }

    /// `http://127.0.0.1:PORT/v1`, the base URL in OpenAI's and xAI's style.
    pub fn base_url(&self) -> String {
        self.origin() + "/v1"
    }

    /// The variables that point a program at this provider, with `test-key` as each API key.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let keys = ["OPENAI_API_KEY", "XAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"];
        let urls = [
            ("OPENAI_BASE_URL", self.base_url()),
            ("XAI_BASE_URL", self.base_url()),
            ("ANTHROPIC_BASE_URL", self.origin()),
            ("GOOGLE_GEMINI_BASE_URL", self.origin()),
        ];
        urls.into_iter().chain(keys.map(|name| (name, "test-key".to_owned()))).collect()
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.script.requests.lock().clone()
    }

    /// Waits until this many requests have come. Panics after a minute.
    pub async fn wait_for_requests(&self, count: usize) -> Vec<ModelRequest> {
        let enough = || Some(self.requests()).filter(|requests| requests.len() >= count);
        wait(&self.script.changed, "requests to the scripted model", enough).await
    }

    /// How many TCP connections it accepted.
    pub fn connections(&self) -> usize {
        self.listener.connections()
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScriptedModel").field(&self.origin()).finish()
    }
}

impl Script {
    async fn serve(self: Arc<Self>, request: HttpRequest) -> Response {
        let request = match ModelRequest::parse(request) {
            Ok(request) => request,
            Err((status, reason)) => return wire::error(Api::ChatCompletions, status, reason),
        };
        let mode = *self.mode.lock();
        let turn = self.pick(mode, request.turn());
        if !mode.unrecorded {
            self.requests.lock().push(request.clone());
            self.changed.notify_waiters();
        }
        match turn {
            Some(turn) => turn.play(&request).await,
            None => wire::error(request.api, 400, "the script has no more turns"),
        }
    }

    fn pick(&self, mode: Mode, position: usize) -> Option<Turn> {
        let mut turns = self.turns.lock();
        let last = turns.len().checked_sub(1)?;
        let mut to_skip = position;
        for (index, turn) in turns.iter_mut().enumerate() {
            let is_endless_error = index == last && turn.is_error();
            let limit =
                (mode.in_order || turn.is_error()).then_some(1).filter(|_| !is_endless_error);
            let is_due = mode.in_order || to_skip == 0;
            match turn.times.or(limit) {
                Some(0) => {}
                Some(left) if is_due => {
                    turn.times = Some(left - 1);
                    return Some(turn.clone());
                }
                Some(_) => {}
                None if is_due => return Some(turn.clone()),
                None => to_skip -= 1,
            }
        }
        mode.repeats_last.then(|| turns[last].clone())
    }
}
