//! `smm block`

use clap::Subcommand;
use smm_api::{ListedBlock, NodeFilter};
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::access::BlockKind;
use strum::VariantArray;

use crate::filters::{ByPath, ByTime, NO_MATCH, is_any_or, is_by, keep, one_of, require_actor};
use crate::grounds::block_table;
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// List the blocks, oldest first, each with the command that lifts it
    List {
        #[command(flatten)]
        path: ByPath,
        /// Only the blocks of this kind
        #[arg(long, ignore_case = true, value_parser = one_of(BlockKind::VARIANTS))]
        kind: Option<BlockKind>,
        /// Only those that this operator made
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        #[command(flatten)]
        time: ByTime,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self::List { mut path, kind, owner, time } = self;
        path.resolve(client).await?;
        let filter = NodeFilter { node_id: path.node.clone(), ..NodeFilter::default() };
        let rows: Vec<Answer<ListedBlock>> = client.list(&route("/blocks"), &filter, None).await?;
        let ends = rows.iter().map(|row| &row.body.block.paths).map(|it| [&it.source, &it.target]);
        path.resolve_rows(client, ends).await?;
        let has_any = !rows.is_empty();
        let (blocks, json) = keep(rows, |ListedBlock { block, .. }| {
            path.overlaps(&block.paths)
                && is_any_or(kind, block.kind)
                && is_by(owner.as_deref(), &block.owner)
                && time.admits(block.created_at)
        });
        if blocks.is_empty() {
            require_actor(client, owner.as_deref()).await?;
        }
        let of = path.node.map(|node| format!(" on {node}")).unwrap_or_default();
        let lines = match blocks.is_empty() {
            true if has_any => vec![NO_MATCH.into()],
            true => vec![format!("No blocks{of}. A disable, a quarantine or a drain makes one.")],
            false => block_table(&blocks),
        };
        Ok(Report::new(json, lines))
    }
}
