//! Questions to agents. One rides on the node's view, which its agent is always waiting for.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use smm_api::{Findings, Inquiry, ResourceInquiry};
use smm_model::NodeId;
use smm_model::text::printable;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::lock::lock;
use crate::store::Store;

const PATIENCE: Duration = Duration::from_secs(4);
const MAX_TEXT: usize = 1000;

/// Who is asked, what, and the way back to the asker.
type Open = (NodeId, Question, oneshot::Sender<Findings>);

pub enum Question {
    Own(Inquiry),
    Resource(ResourceInquiry),
}

#[derive(Default)]
pub struct Inquiries(Mutex<BTreeMap<Uuid, Open>>);

impl Inquiries {
    /// `None` if the agent does not answer in time, as one of an earlier release never does.
    pub async fn ask(&self, store: &Store, node: &NodeId, question: Question) -> Option<Findings> {
        let (reply, answer) = oneshot::channel();
        let (Question::Own(Inquiry { id, .. }) | Question::Resource(ResourceInquiry { id, .. })) =
            question;
        lock(&self.0).insert(id, (node.clone(), question, reply));
        store.wake(node);
        tokio::time::timeout(PATIENCE, answer).await.ok()?.ok()
    }

    /// Those that somebody still waits for.
    pub fn for_node(&self, node: &NodeId) -> (Vec<Inquiry>, Vec<ResourceInquiry>) {
        let mut all = lock(&self.0);
        all.retain(|_, (.., reply)| !reply.is_closed());
        let (mut own, mut of_resources) = (Vec::new(), Vec::new());
        for (_, question, _) in all.values().filter(|(asked, ..)| asked == node) {
            match question {
                Question::Own(inquiry) => own.push(inquiry.clone()),
                Question::Resource(inquiry) => of_resources.push(inquiry.clone()),
            }
        }
        (own, of_resources)
    }

    /// A node may be hostile, so what is passed on of its words is short and harmless.
    pub fn answer(&self, node: &NodeId, mut findings: Findings) {
        for check in [&mut findings.firewall, &mut findings.listener] {
            for text in [&mut check.detail].into_iter().chain(&mut check.fix) {
                *text = printable(text).chars().take(MAX_TEXT).collect();
            }
        }
        let mut all = lock(&self.0);
        if all.get(&findings.id).is_some_and(|(asked, ..)| asked == node)
            && let Some((.., reply)) = all.remove(&findings.id)
        {
            let _ = reply.send(findings);
        }
    }
}
