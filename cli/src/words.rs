//! Wording that several commands share.

use smm_client::terminal::lifetime::roughly;
use smm_model::{NodeId, Time};

/// `None` for no names.
pub fn names(all: &[NodeId]) -> Option<String> {
    (!all.is_empty()).then(|| Vec::from_iter(all.iter().map(NodeId::as_str)).join(", "))
}

pub fn ago(time: Time) -> String {
    format!("{} ago", roughly(Time::now().since(time)))
}
