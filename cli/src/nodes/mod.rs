//! `smm node`

mod change;
mod health;
mod list;

use std::collections::BTreeMap;

use clap::Subcommand;
use smm_api::{Link, MAX_PAGE, NamePage, Node};
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::{ActualState, NodeId};

use crate::route;

/// Nodes by name, to say what holds a Link up.
pub type Ends = BTreeMap<NodeId, Node>;

#[derive(Subcommand)]
pub enum Command {
    /// Give a node an address, and print the code for `smm-agent join`
    Add(change::Add),
    /// List the nodes and their health
    List(list::List),
    /// Show a node, its health and its open Links
    Show {
        /// The node's name
        #[arg(value_parser = NodeId::from_name)]
        name: NodeId,
    },
    /// Suspend a node's Links at once, and refuse new ones
    Quarantine(change::Quarantine),
    /// End a quarantine, and bring back the Links that have not expired
    Release(change::Named),
    /// Revoke a node's keys, and print a code for its rebuilt server; asks first
    Replace(change::Replace),
    /// Revoke a node, disable its Links and drop it from the mesh; asks first
    Remove(change::Remove),
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::List(list) => list.run(client).await,
            Self::Show { name } => list::show(client, name).await,
            Self::Quarantine(quarantine) => quarantine.run(client).await,
            Self::Release(named) => change::release(client, named).await,
            Self::Replace(replace) => replace.run(client).await,
            Self::Remove(remove) => remove.run(client).await,
        }
    }
}

/// The nodes that may hold these Links up. It serves the wording only, so it never fails.
pub async fn ends(client: &Client, links: &[Link]) -> Ends {
    use ActualState::{PendingActivation, Suspended};
    if !links.iter().any(|link| matches!(link.actual_state, PendingActivation | Suspended)) {
        return Ends::new();
    }
    let nodes = fetch(client).await.unwrap_or_default().into_iter().map(|row| row.body);
    nodes.map(|node| (node.node_id.clone(), node)).collect()
}

async fn fetch(client: &Client) -> Result<Vec<Answer<Node>>, smm_client::Error> {
    let page = NamePage { limit: Some(MAX_PAGE), ..NamePage::default() };
    client.list(&route("/agents"), &page, None).await
}

fn names(nodes: &[NodeId]) -> Option<String> {
    (!nodes.is_empty()).then(|| Vec::from_iter(nodes.iter().map(NodeId::as_str)).join(", "))
}
