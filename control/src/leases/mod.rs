//! Direct paths: what each node may carry by itself, and what it may still be carrying.
//!
//! The reconciler keeps the ledger equal to the Links, as it does the hub's kernel. Agents are
//! answered from memory, so a lease is renewed and a cut is confirmed whatever the database does.

mod doubt;
mod entry;
mod feed;
mod giving;
mod ledger;
mod path;
mod records;
mod shared;
mod tenant;

pub use doubt::Doubt;
pub use feed::Feed;
pub use giving::Given;
pub use ledger::Ledger;
pub use shared::Leases;
