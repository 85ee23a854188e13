//! Records the connections that Links passed, and keeps them until control has stored them.
//!
//! It has a thread of its own, takes no lock, and changes no rule, so that no flood delays a repair.

mod passed;
mod recorder;
mod server;

pub use server::start;
