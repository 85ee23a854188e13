//! Carries direct Links: a second tunnel whose peers are other nodes, and a table that enforces the
//! Links on it for as long as the hub's lease lasts.
//!
//! `table` lets a packet in only if a Link allows it, and sends one directly only while `prober`
//! hears the other node. `guard` blocks whatever the table has not marked. `peers` finds the way.

mod candidates;
mod channel;
mod connections;
mod guard;
mod keeper;
mod lease;
mod peers;
mod prober;
mod search;
mod sets;
mod side;
mod status;
mod table;

pub use keeper::{Direct, has_leftovers, remove};
pub use lease::{Lease, Terms};
pub use sets::{BEGUN, REFUSED};
pub use side::{Place, Side};
pub use status::check;
