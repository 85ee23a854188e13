//! What can be done to a hub, one file for each use case.
//!
//! A command changes permits, blocks and nodes within a [`Change`], and never a Link's record or the
//! kernel. Those follow in [`Ask::commit`], through which every command passes, and [`Ask::run`].

pub mod ca_rotation;
pub mod cascade;
pub mod claims;
pub mod closing;
pub mod devices;
pub mod enrol;
pub mod grants;
pub mod hubs;
pub mod keys;
pub mod links;
pub mod logins;
pub mod nodes;
pub mod notifications;
pub mod off_switch;
pub mod orders;
pub mod permits;
pub mod policy_file;
pub mod presence;
pub mod requests;
pub mod restore;
pub mod sso;
pub mod waiting_cuts;

mod ask;
mod change;
mod confirm;
mod preview;
mod run;

pub use ask::{Ask, Keyed, Outcome, Patience};
pub use change::Change;
