//! All of control's SQL. A transaction is a [`Db`], whose methods are in the file of their table.

mod blocks;
mod clock_steps;
mod control_db;
mod copy;
mod database;
mod file_links;
mod grants;
mod idempotency;
mod identities;
mod journal;
mod links;
mod metrics;
mod nodes;
mod orders;
mod permits;
mod requests;
mod retention;
mod revisions;
mod root_blocks;
mod row;
mod schema;
mod witness;

pub use control_db::{FILE, Store};
pub use copy::{Closings, snapshot};
pub use database::Db;
pub use file_links::Towards;
pub use grants::GrantRow;
pub use idempotency::Receipt;
pub use identities::{Identity, Rights, StoredCode};
pub use journal::{Author, describe};
pub use links::{Goal, LinkRow, Terms};
pub use metrics::{Metrics, Report};
pub use nodes::{NodeRow, NodeState};
pub use requests::RequestRow;
pub use schema::give_to_folder_owner;
pub use witness::Witness;
