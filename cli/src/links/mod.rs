//! `smm link`

mod change;
mod ends;
mod list;
mod outage;
mod paths;
mod select;
mod words;

pub use ends::ends;
pub use list::{open_of, table};
pub use words::{open_state, sentences, state_name, unconfirmed};

use clap::Subcommand;
use smm_client::Client;
use smm_client::terminal::{Failure, Report};
use uuid::Uuid;

#[derive(Subcommand)]
pub enum Command {
    /// Let nodes reach ports of others
    Add(change::Add),
    /// Close Links, and cut their live connections
    Disable(select::Disable),
    /// Undo a disable: bring back its permits that have time left, its grants and the policy file's
    /// Links; asks first
    Undo(select::Undo),
    /// Make open Links end that long from now, sooner or later than before
    Extend(change::Extend),
    /// Lift the blocks that disables left, so that the policy file may open those Links
    Release(select::Release),
    /// List the Links that are active or drifted; --since and --until show those that were open then
    List(list::List),
    /// Show one Link's record, with its permits and blocks
    Show {
        /// As `smm link list` prints it
        id: Uuid,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::Disable(disable) => disable.run(client).await,
            Self::Undo(undo) => undo.run(client).await,
            Self::Extend(extend) => extend.run(client).await,
            Self::Release(release) => release.run(client).await,
            Self::List(list) => list.run(client).await,
            Self::Show { id } => list::show(client, id).await,
        }
    }
}
