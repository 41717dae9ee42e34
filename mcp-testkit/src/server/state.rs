//! What a server knows: its declaration, its sessions and who listens to it.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    Era, FakeTool, Fault, Gate, access::Access, call::Handler, catalog::Item, journal::Journal,
    modern::Subscription, tasks::Task, wire::Out,
};

pub(super) type Outbox = mpsc::UnboundedSender<Out>;
pub(super) type Inbox = mpsc::UnboundedReceiver<Out>;

#[derive(Clone, Default)]
pub(super) struct Config {
    pub name: String,
    pub instructions: Option<String>,
    pub era: Era,
    pub protocol_version: Option<String>,
    pub sse_replies: bool,
    pub sessionless: bool,
    pub unrecorded: bool,
    pub page_size: Option<usize>,
    pub tools: Vec<FakeTool>,
    pub resources: Vec<Item>,
    pub prompts: Vec<Item>,
    pub completions: HashMap<String, Vec<String>>,
    pub overrides: HashMap<String, Handler>,
    pub holds: HashMap<String, Gate>,
    pub faults: Vec<Fault>,
    pub access: Access,
}

impl Config {
    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn server_info(&self) -> Value {
        json!({"name": self.name, "version": "1.0.0"})
    }
}

/// The argument of a fault, if that fault is on.
macro_rules! fault_value {
    ($config:expr, $variant:ident) => {
        $config.faults.iter().find_map(|fault| match fault {
            $crate::Fault::$variant(value) => Some(value.clone()),
            _ => None,
        })
    };
}
pub(super) use fault_value;

pub(super) struct State {
    config: Mutex<Arc<Config>>,
    journal: Mutex<Journal>,
    pub changed: Notify,
    pub sessions: Mutex<HashMap<String, Arc<Session>>>,
    pub subscriptions: Mutex<HashMap<String, Subscription>>,
    pub tasks: Mutex<HashMap<String, Arc<Task>>>,
    /// Questions to legacy clients that await an answer, by request id.
    pub questions: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    /// Interrupted event streams, by the id of their last event.
    pub interrupted: Mutex<HashMap<String, Inbox>>,
    /// The `requestState` values that were handed out, and the answers gathered before each.
    pub rounds: Mutex<HashMap<String, Value>>,
    life: Mutex<CancellationToken>,
    counter: AtomicU64,
}

impl Default for State {
    fn default() -> Self {
        Self {
            config: Mutex::new(Arc::new(Config { name: "fake".into(), ..Config::default() })),
            journal: Mutex::default(),
            changed: Notify::new(),
            sessions: Mutex::default(),
            subscriptions: Mutex::default(),
            tasks: Mutex::default(),
            questions: Mutex::default(),
            interrupted: Mutex::default(),
            rounds: Mutex::default(),
            life: Mutex::default(),
            counter: AtomicU64::new(1),
        }
    }
}

/// A connection or a legacy HTTP session. A stateless request gets one of its own, with no id.
#[derive(Default)]
pub(super) struct Session {
    pub id: Option<String>,
    pub ended: CancellationToken,
    pub data: Mutex<SessionData>,
}

#[derive(Default)]
pub(super) struct SessionData {
    /// What the client declared in `initialize`; `None` before it.
    pub capabilities: Option<Value>,
    /// Where messages go that belong to no request.
    pub stream: Option<Outbox>,
    /// Where a legacy SSE client must post.
    pub post_path: Option<String>,
    pub in_flight: HashMap<String, CancellationToken>,
    pub watched: HashSet<String>,
    pub log_level: Option<String>,
}

impl Session {
    fn listening_stream(&self) -> Option<Outbox> {
        let data = self.data.lock();
        data.stream.clone().filter(|stream| data.capabilities.is_some() && !stream.is_closed())
    }
}

impl State {
    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Config)) {
        change(Arc::make_mut(&mut self.config.lock()));
    }

    pub fn record<T>(&self, write: impl FnOnce(&mut Journal) -> T) -> T {
        let result = write(&mut self.journal.lock());
        self.changed.notify_waiters();
        result
    }

    pub fn read<T>(&self, read: impl FnOnce(&Journal) -> T) -> T {
        read(&self.journal.lock())
    }

    pub fn next_id(&self, kind: &str) -> String {
        format!("{kind}-{}", self.counter.fetch_add(1, Ordering::Relaxed))
    }

    /// A token that is cancelled when the server stops.
    pub fn until_stopped(&self) -> CancellationToken {
        self.life.lock().child_token()
    }

    pub fn lone_request(&self) -> Arc<Session> {
        Arc::new(Session { ended: self.until_stopped(), ..Session::default() })
    }

    pub fn open_session(&self, stream: Option<Outbox>) -> Arc<Session> {
        let id = self.next_id("session");
        let data = Mutex::new(SessionData { stream, ..SessionData::default() });
        let session = Arc::new(Session { id: Some(id.clone()), ended: self.until_stopped(), data });
        self.sessions.lock().insert(id, session.clone());
        self.record(|journal| journal.sessions_opened += 1);
        session
    }

    pub fn session(&self, id: &str) -> Option<Arc<Session>> {
        self.sessions.lock().get(id).cloned()
    }

    pub fn close_session(&self, session: &Session) {
        let known = session.id.as_ref().and_then(|id| self.sessions.lock().remove(id));
        session.ended.cancel();
        session.data.lock().stream = None;
        if known.is_some() {
            self.record(|journal| journal.sessions_closed += 1);
        }
    }

    pub fn end_sessions(&self) {
        let sessions: Vec<_> = self.sessions.lock().values().cloned().collect();
        sessions.iter().for_each(|session| self.close_session(session));
    }

    pub fn end_everything(&self) {
        std::mem::take(&mut *self.life.lock()).cancel();
        self.end_sessions();
    }

    pub fn listeners(&self) -> usize {
        let legacy = self.sessions.lock().values().filter_map(|s| s.listening_stream()).count();
        legacy + self.subscriptions.lock().len()
    }

    pub fn broadcast(&self, method: &str, params: &Value) {
        for session in self.sessions.lock().values() {
            let wanted = method != "notifications/resources/updated"
                || session.data.lock().watched.contains(params["uri"].as_str().unwrap_or_default());
            if let Some(stream) = session.listening_stream().filter(|_| wanted) {
                let _ = stream.send(Out::notification(method, params.clone()));
            }
        }
        self.subscriptions
            .lock()
            .values()
            .for_each(|subscription| subscription.offer(method, params));
    }
}
