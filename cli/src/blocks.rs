//! `smm block`

use clap::Subcommand;
use smm_api::{ListedBlock, NodeFilter};
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::NodeId;

use crate::grounds::block_table;
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// List the blocks, oldest first, each with the command that lifts it
    List {
        /// Only those that name this node
        #[arg(long, value_name = "NAME", value_parser = NodeId::from_name)]
        node: Option<NodeId>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self::List { node: node_id } = self;
        let of = node_id.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let filter = NodeFilter { node_id, ..NodeFilter::default() };
        let rows: Vec<Answer<ListedBlock>> = client.list(&route("/blocks"), &filter, None).await?;
        let (blocks, json): (Vec<_>, Vec<_>) =
            rows.into_iter().map(|it| (it.body, it.json)).unzip();
        let lines = match blocks.is_empty() {
            true => vec![format!("No blocks{of}. A disable, a quarantine or a drain makes one.")],
            false => block_table(&blocks),
        };
        Ok(Report::new(json, lines))
    }
}
