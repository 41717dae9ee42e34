use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering},
};

use parking_lot::Mutex;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, CustomRequest, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage, ServerRequest,
};
use tokio::sync::mpsc;

use crate::Json;

/// A server with this many unanswered questions gets no more of our memory.
const MAX_OPEN_QUESTIONS: usize = 64;

/// The way from a link into rmcp, for the server's own requests.
#[derive(Default)]
pub struct Intake {
    /// Ids go on counting across handshakes on one link, so a late reply is never taken for another.
    last_id: AtomicI64,
    sender: Mutex<Option<mpsc::UnboundedSender<ServerJsonRpcMessage>>>,
    /// The server's own ids, which may be any JSON, by the numbers that rmcp knows them by.
    pub(super) questions: Mutex<HashMap<RequestId, Json>>,
}

/// The parameters of a server's request.
#[derive(Clone)]
pub(super) struct Params(pub Json);

impl Intake {
    /// Starts at 1, since hand-written servers take an id of 0 for none.
    pub(super) fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn reopen(&self) -> mpsc::UnboundedReceiver<ServerJsonRpcMessage> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.sender.lock() = Some(sender);
        receiver
    }

    pub(super) fn push(&self, message: ServerJsonRpcMessage) {
        if let Some(sender) = &*self.sender.lock() {
            let _ = sender.send(message);
        }
    }

    pub fn ask(&self, servers_id: Json, method: String, params: Json) {
        let mut questions = self.questions.lock();
        if questions.len() >= MAX_OPEN_QUESTIONS {
            return;
        }
        let id = RequestId::Number(self.next_id());
        questions.insert(id.clone(), servers_id);
        let request = if method == "ping" {
            ServerRequest::PingRequest(Default::default())
        } else {
            let mut request = CustomRequest::new(method, None);
            request.extensions.insert(Params(params));
            ServerRequest::CustomRequest(request)
        };
        self.push(JsonRpcMessage::request(request, id));
    }

    pub fn withdraw(&self, servers_id: Option<&Json>) {
        for (id, _) in self.questions.lock().extract_if(|_, known| Some(&*known) == servers_id) {
            let notice =
                CancelledNotification::new(CancelledNotificationParam::new(Some(id), None));
            self.push(JsonRpcMessage::notification(notice.into()));
        }
    }
}
