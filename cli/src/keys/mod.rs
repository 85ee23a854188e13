//! `smm key` and `smm trust`

mod add;
mod change;
mod list;
mod naming;

pub use naming::collection;

use clap::Subcommand;
use smm_api::KeyKind;
use smm_client::Client;
use smm_client::terminal::{Failure, Report};

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Make a key, and print it for `smm-agent join`; it is shown only now
    Add(add::AddKey),
    /// List the keys, with their uses and their nodes
    List(list::List),
    /// Let no more machines join with a key
    Revoke(change::Revoke),
    /// Put a key that a quarantine has suspended back in use
    Resume(change::Resume),
}

#[derive(Subcommand)]
pub enum TrustCommand {
    /// Let the CI jobs whose tokens have these claims join, and print the hub's code for SMM_HUB
    Add(add::AddTrust),
    /// List the trusts, with their claims and their nodes
    List(list::List),
    /// Let no more jobs join by a trust
    Revoke(change::Revoke),
    /// Put a trust that a quarantine has suspended back in use
    Resume(change::Resume),
}

impl KeyCommand {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::List(list) => list.run(client, KeyKind::Key).await,
            Self::Revoke(revoke) => revoke.run(client, KeyKind::Key).await,
            Self::Resume(resume) => resume.run(client, KeyKind::Key).await,
        }
    }
}

impl TrustCommand {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::List(list) => list.run(client, KeyKind::Trust).await,
            Self::Revoke(revoke) => revoke.run(client, KeyKind::Trust).await,
            Self::Resume(resume) => resume.run(client, KeyKind::Trust).await,
        }
    }
}
