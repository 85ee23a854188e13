//! What it takes to run the store's queries on PostgreSQL.

mod connection;
mod dialect;
mod pool;
pub(super) mod schema;
mod transaction;
mod watch;

pub use pool::{Pool, WRITER_LOCK};
pub use transaction::Transaction;
