//! Records the connections that Links passed, and keeps them until control has stored them.
//!
//! It has a thread of its own, takes no lock, and changes no rule, so that no flood delays a repair.

mod backlog;
mod entry;
mod recorder;
mod server;
mod settings;

pub use server::start;
