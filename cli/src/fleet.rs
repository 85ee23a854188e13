//! The hub's nodes, to tell what a tag stands for.

use smm_api::{MAX_PAGE, Node, NodePage};
use smm_client::{Client, Error};
use smm_model::NodeId;
use smm_model::access::{Fleet, Member};

use crate::routes::route;

pub async fn nodes(client: &Client) -> Result<Vec<Node>, Error> {
    let page = NodePage { limit: Some(MAX_PAGE), ..NodePage::default() };
    client.list(&route("/agents"), &page, None).await
}

pub async fn fetch(client: &Client) -> Result<Fleet, Error> {
    Ok(Fleet(nodes(client).await?.into_iter().map(member).collect()))
}

pub fn member(Node { node_id, public_key, tags, resource, .. }: Node) -> (NodeId, Member) {
    let via = resource.map(|it| it.via);
    (node_id, Member { has_joined: public_key.is_some() || via.is_some(), tags, via })
}
