//! What an operator can do to nodes.

pub mod lookup;

mod add;
mod quarantine;
mod remove;
mod rename;

pub use add::{activate, add, invite};
pub use quarantine::{Quarantined, quarantine, release};
pub use remove::{needs_removing, remove, reset};
pub use rename::rename;
