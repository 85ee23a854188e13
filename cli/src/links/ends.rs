//! The nodes at the ends of Links, to say what holds a Link up.

use std::collections::BTreeMap;

use smm_api::{Link, MAX_PAGE, NamePage, Node};
use smm_client::Client;
use smm_model::{ActualState, NodeId};

use crate::routes::route;

pub type Ends = BTreeMap<NodeId, Node>;

/// It serves the wording only, so it never fails.
pub async fn ends(client: &Client, links: &[Link]) -> Ends {
    use ActualState::{PendingActivation, Suspended};
    if !links.iter().any(|link| matches!(link.actual_state, PendingActivation | Suspended)) {
        return Ends::new();
    }
    let page = NamePage { limit: Some(MAX_PAGE), ..NamePage::default() };
    let nodes: Vec<Node> = client.list(&route("/agents"), &page, None).await.unwrap_or_default();
    nodes.into_iter().map(|node| (node.node_id.clone(), node)).collect()
}
