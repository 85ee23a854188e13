//! `smm node`

mod change;
mod health;
mod list;
mod quarantine;
mod selected;
mod tags;

use clap::Subcommand;
use smm_client::Client;
use smm_client::terminal::{Failure, Report, operands};
use smm_model::NodeId;

#[derive(Subcommand)]
pub enum Command {
    /// Give a node an address, and print the code for `smm-agent join`; or add a resource
    Add(change::Add),
    /// List the nodes and their health
    List(list::List),
    /// Show a node, its health and its open Links
    Show {
        /// The node's name
        #[arg(value_parser = operands::node)]
        name: NodeId,
    },
    /// Give nodes tags, and open the Links that the tags have
    Tag(tags::Change),
    /// Take tags from nodes, and cut the Links that they had by them
    Untag(tags::Change),
    /// Suspend a node's Links, the logins on it and its key at once, and refuse new Links
    Quarantine(quarantine::Quarantine),
    /// End a quarantine, and bring back the Links that have not expired
    Release(quarantine::Release),
    /// Give a node another name; it keeps its address, permits, grants, history and live connections
    Rename(change::Rename),
    /// Revoke a node's keys, and print a code for its rebuilt server; asks first
    Replace(change::Replace),
    /// Revoke a node, disable its Links, remove its grants and resources, and drop it from the mesh; asks first
    Remove(change::Remove),
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::List(list) => list.run(client).await,
            Self::Show { name } => list::show(client, name).await,
            Self::Tag(change) => change.tag(client).await,
            Self::Untag(change) => change.untag(client).await,
            Self::Quarantine(quarantine) => quarantine.run(client).await,
            Self::Release(release) => release.run(client).await,
            Self::Rename(rename) => rename.run(client).await,
            Self::Replace(replace) => replace.run(client).await,
            Self::Remove(remove) => remove.run(client).await,
        }
    }
}
