//! The one task that owns the converge. Requests queue for it, so there are no locks to order.

mod barrier_watch;
mod closed_before;
mod converge;
mod cuts;
mod engine;
mod folder;
mod handle;
mod health;
mod helper;
mod inbox;
mod record;
mod rehearsal;

pub use cuts::{Cuts, Stage};
pub use engine::Engine;
pub use folder::MeshFolder;
pub use handle::Reconciler;
pub use health::Health;
pub use helper::{Helper, HelperError, HelperProcess};
pub use inbox::{Done, Message, Request, Seen, Work};
pub use rehearsal::rehearse;
