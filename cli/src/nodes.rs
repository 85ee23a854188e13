//! `smm node`

use std::collections::BTreeSet;

use clap::Subcommand;
use smm_client::{Answer, Client};
use smm_model::api::{
    AddNode, Link, MAX_PAGE, Mutation, NamePage, Node, NodeAdded, NodeRemoved, NodeStatus,
};
use smm_model::mesh::{DEFAULT_MTU, INTERFACE, KEEPALIVE_SECONDS};
use smm_model::{ActualState, NodeId};
use uuid::Uuid;

use crate::failure::Failure;
use crate::terminal::{Report, confirm, count, fields, table};
use crate::{links, route};

#[derive(Subcommand)]
pub enum Command {
    /// Give a node an address; with a key, also print its wg-quick file
    Add {
        /// 1 to 56 of a-z, 0-9 and -
        #[arg(value_parser = NodeId::from_name)]
        name: NodeId,
        /// The node's WireGuard key, as `wg pubkey` prints it; without it the node is reserved
        // Not parsed by clap, whose message would repeat what may be a private key.
        #[arg(long, value_name = "KEY")]
        public_key: Option<String>,
    },
    /// List the nodes
    List,
    /// Show a node and its open Links
    Show {
        /// The node's name
        #[arg(value_parser = NodeId::from_name)]
        name: NodeId,
    },
    /// Disable a node's Links and drop it from the mesh; asks first
    Remove {
        /// The node's name
        #[arg(value_parser = NodeId::from_name)]
        name: NodeId,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        /// Why, for the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add { name, public_key } => add(client, name, public_key).await,
            Self::List => list(client).await,
            Self::Show { name } => show(client, name).await,
            Self::Remove { name, yes, reason } => {
                confirm(&format!("remove node {name} and disable its Links"), yes)?;
                remove(client, name, reason).await
            }
        }
    }
}

/// The nodes that these Links may be waiting for. It serves the wording only, so it never fails.
pub async fn reserved(client: &Client, links: &[Link]) -> BTreeSet<NodeId> {
    if !links.iter().any(|link| link.actual_state == ActualState::PendingActivation) {
        return BTreeSet::new();
    }
    let nodes = fetch(client).await.unwrap_or_default().into_iter().map(|row| row.body);
    nodes.filter(|node| node.status == NodeStatus::Reserved).map(|node| node.node_id).collect()
}

async fn add(client: &Client, node_id: NodeId, key: Option<String>) -> Result<Report, Failure> {
    let public_key = key.map(|key| key.trim().parse()).transpose()?;
    let request =
        AddNode { node_id, public_key, code_seconds: None, idempotency_key: Uuid::new_v4() };
    let Answer::<NodeAdded> { body, json } = client.post(&route("/agents"), &request).await?;
    let Node { node_id: name, address, status, .. } = &body.node;
    let mut report = Report::new(json, Vec::new());
    report.notes.push(match body.changed {
        true => format!("{name} is {status}, at {address}"),
        false => format!("{name} is already {status}, at {address}; nothing changed"),
    });
    if public_key.is_some() {
        report.lines = wg_quick_file(&body);
        report.notes.push(format!(
            "  on {name}, save the file as /etc/wireguard/{INTERFACE}.conf, add the PrivateKey \
             line, and run `wg-quick up {INTERFACE}`"
        ));
    } else if *status == NodeStatus::Reserved {
        report.notes.push(format!("  activate it with `smm node add {name} --public-key KEY`"));
    }
    Ok(report)
}

fn wg_quick_file(NodeAdded { node, mesh, .. }: &NodeAdded) -> Vec<String> {
    vec![
        "[Interface]".into(),
        "# Add a PrivateKey line here, with the key that this node's public key was made from."
            .into(),
        format!("Address = {}/32", node.address),
        format!("MTU = {DEFAULT_MTU}"),
        String::new(),
        "[Peer]".into(),
        format!("PublicKey = {}", mesh.hub_public_key),
        format!("Endpoint = {}", mesh.endpoint),
        format!("AllowedIPs = {}", mesh.network),
        format!("PersistentKeepalive = {KEEPALIVE_SECONDS}"),
    ]
}

async fn list(client: &Client) -> Result<Report, Failure> {
    let nodes = fetch(client).await?;
    let row = |Answer { body: node, .. }: &Answer<Node>| {
        vec![node.node_id.to_string(), node.address.to_string(), node.status.to_string()]
    };
    let lines = match nodes.is_empty() {
        true => vec!["No nodes. Add one with `smm node add NAME --public-key KEY`.".into()],
        false => table(&["NAME", "ADDRESS", "STATUS"], nodes.iter().map(row)),
    };
    Ok(Report::new(Vec::from_iter(nodes.into_iter().map(|row| row.json)), lines))
}

async fn show(client: &Client, name: NodeId) -> Result<Report, Failure> {
    let Answer::<Node> { body: node, json } =
        client.get(&route(&format!("/agents/{name}")), &()).await?;
    let mut lines = fields([
        ("Node", Some(node.node_id.to_string())),
        ("Address", Some(node.address.to_string())),
        ("Status", Some(node.status.to_string())),
        ("Public key", node.public_key.map(|key| key.to_string())),
        ("Agent", node.agent_version),
        ("Last seen", node.last_seen_at.map(|time| format!("{time:.0}"))),
        ("Added", Some(format!("{:.0}", node.created_at))),
    ]);
    lines.push(String::new());
    let (open, _) = links::fetch(client, Some(name.clone()), false).await?;
    if open.is_empty() {
        lines.push(format!("No open Links. Open one with `smm link add SOURCE {name} PORT`."));
    } else {
        lines.extend(links::table(&open, &reserved(client, &open).await));
    }
    Ok(Report::new(json, lines))
}

async fn remove(client: &Client, name: NodeId, reason: Option<String>) -> Result<Report, Failure> {
    let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
    let Answer::<NodeRemoved> { body, json } =
        client.post(&route(&format!("/agents/{name}/remove")), &request).await?;
    let line = match body.changed {
        true => format!("{name} is removed; {} disabled", count(body.disabled_links, "Link")),
        false => format!("{name} is not in the mesh; nothing changed"),
    };
    Ok(Report::new(json, vec![line]))
}

async fn fetch(client: &Client) -> Result<Vec<Answer<Node>>, smm_client::Error> {
    let page = NamePage { limit: Some(MAX_PAGE), ..NamePage::default() };
    client.list(&route("/agents"), &page, None).await
}
