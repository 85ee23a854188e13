//! Which of a mesh's hubs is active, and what each tells the others.
//!
//! [`Election`] decides, with no I/O. Three loops feed it and act on it: one talks to the database,
//! one to the kernel's fence, and one to each other hub.

mod election;
mod exchange;
mod fence;
mod greeting;
mod handle;
mod hub_list;
mod loops;
mod membership;
#[cfg(test)]
mod simulation;

pub use election::{Election, Role, TERM};
pub use exchange::{Exchange, client};
pub use greeting::{GREETING_PATH, Greeting, JOIN_PATH, Join, MAX_GREETING, Welcome};
pub use handle::Failover;
pub use loops::start;
pub use membership::{Invitation, Membership};
