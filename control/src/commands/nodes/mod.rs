//! What an operator can do to nodes.

pub mod lookup;

mod add;
mod changed;
mod quarantine;
mod remove;
mod rename;
mod resource;
mod tags;

pub use add::{activate, add, invite, reserve};
pub use changed::NodesChanged;
pub use quarantine::{quarantine, release};
pub use remove::{leave, needs_removing, remove, reset};
pub use rename::rename;
pub use resource::{add_resource, check_resource};
pub use tags::{give_tags, lost_paths, require_few_tags, tag, untag};
