//! Hears of connections from conntrack, and keeps their records until control has stored them.
//! The hub does so for what crosses it, and a node for what comes to it directly.

pub mod entry;
pub mod settings;

mod backlog;
mod listener;
mod listing;

pub use backlog::Backlog;
pub use listener::{Listener, News, Topic};
pub use listing::Listing;
