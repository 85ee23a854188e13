//! What the reconciler is asked, and what it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use smm_api::PassReport;
use smm_model::{ActualState, DesiredState, LinkKey, NodeId, Time};
use tokio::sync::oneshot;
use uuid::Uuid;

pub enum Message {
    Request(Request),
    Wake,
    Stop,
}

pub struct Request {
    pub work: Work,
    pub reply: oneshot::Sender<Arc<Done>>,
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    pub keys: BTreeSet<LinkKey>,
    /// Nodes whose peers the interface is to confirm.
    pub peers: BTreeSet<NodeId>,
    /// It takes access away, and so goes ahead of everything else.
    pub closes: bool,
    pub full_pass: bool,
}

#[derive(Clone, Debug)]
pub struct Done {
    pub report: PassReport,
    pub peer_errors: Vec<(NodeId, String)>,
    /// How each key that was asked for came out. None is here if the converge broke off.
    pub seen: BTreeMap<LinkKey, Seen>,
    /// Those of which a node has yet to confirm its part.
    pub awaited: BTreeSet<LinkKey>,
    /// The helper has answered every call that the converge needed.
    pub is_applied: bool,
    pub(super) unavailable: bool,
}

/// The record that a converge found effective for a key, and what the kernel made of it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub record: Uuid,
    pub desired: DesiredState,
    pub state: ActualState,
    pub error: Option<String>,
    pub at: Time,
}

/// The requests that wait.
pub(super) struct Inbox {
    messages: Receiver<Message>,
    pub waiting: Vec<Request>,
    pub is_stopping: bool,
}

impl Inbox {
    pub fn new(messages: Receiver<Message>) -> Self {
        Self { messages, waiting: Vec::new(), is_stopping: false }
    }

    /// Takes all that has come, and waits up to `patience` for the first.
    pub fn collect(&mut self, patience: Duration) {
        let first = self.messages.recv_timeout(patience).ok();
        for message in first.into_iter().chain(self.messages.try_iter()) {
            match message {
                Message::Request(request) => self.waiting.push(request),
                Message::Wake => {}
                Message::Stop => self.is_stopping = true,
            }
        }
    }

    /// Those that take access away, or the others.
    pub fn take(&mut self, closes: bool) -> Vec<Request> {
        self.waiting.extract_if(.., |request| request.work.closes == closes).collect()
    }
}

impl Done {
    pub(super) fn failed(started_at: Time, error: impl ToString) -> Self {
        let report = PassReport { error: Some(error.to_string()), ..PassReport::empty(started_at) };
        Self {
            report,
            peer_errors: Vec::new(),
            seen: BTreeMap::new(),
            awaited: BTreeSet::new(),
            is_applied: false,
            unavailable: false,
        }
    }
}

pub(super) fn answer(requests: Vec<Request>, done: Done) -> Arc<Done> {
    let done = Arc::new(done);
    for request in requests {
        // A caller that has gone still gets its change; only the answer is dropped.
        let _ = request.reply.send(done.clone());
    }
    done
}
