//! The nodes at the ends of Links, to say what holds a Link up.

use std::collections::BTreeMap;

use smm_api::{Link, Node};
use smm_client::Client;
use smm_model::{ActualState, NodeId};

use crate::fleet;

pub type Ends = BTreeMap<NodeId, Node>;

/// It serves the wording only, so it never fails.
pub async fn ends(client: &Client, links: &[Link]) -> Ends {
    use ActualState::{PendingActivation, Suspended};
    if !links.iter().any(|link| matches!(link.actual_state, PendingActivation | Suspended)) {
        return Ends::new();
    }
    let nodes = fleet::nodes(client).await.unwrap_or_default();
    nodes.into_iter().map(|node| (node.node_id.clone(), node)).collect()
}
