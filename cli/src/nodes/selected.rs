//! The operand of the commands that change several nodes at once.

use clap::Args;
use smm_api::NodeChanged;
use smm_client::terminal::{count, operands};
use smm_model::access::Selector;

use crate::routes::route;
use crate::words::names;

#[derive(Args)]
pub struct Selected {
    /// A node's name; or tag:NAME or '*', for the nodes that it matches now
    #[arg(value_name = "NAME", value_parser = operands::selector)]
    pub selector: Selector,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

impl Selected {
    pub fn route(&self, verb: &str) -> String {
        route(&format!("/agents/{}/{verb}", self.selector))
    }

    /// `said`, with the nodes as its subject. It is written for one node.
    pub fn sentences(&self, NodeChanged { nodes, .. }: &NodeChanged, said: &str) -> Vec<String> {
        match (&self.selector, &nodes[..]) {
            (Selector::Node(one), _) | (_, [one]) => vec![format!("{one} {said}")],
            (selector, []) => vec![format!("{selector} matches no node; nothing changed")],
            _ => vec![
                format!("each of {} {said}", count(nodes.len(), "node")),
                format!("  {}", names(nodes).unwrap_or_default()),
            ],
        }
    }
}
