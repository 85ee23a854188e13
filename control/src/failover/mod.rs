//! Which of a mesh's hubs is active, and what each tells the others.
//!
//! [`Election`] decides, with no I/O. Three loops feed it and act on it: one talks to the database,
//! one to the kernel's fence, and one to each other hub.

mod connections;
mod election;
mod exchange;
mod fence;
mod firewall_socket;
mod given_leases;
mod greeting;
mod handle;
mod hub_list;
mod loops;
mod membership;
mod root_orders;
#[cfg(test)]
mod simulation;

pub use election::{Election, Role, TERM};
pub use exchange::{Exchange, client};
pub use greeting::{GREETING_PATH, Greeting, JOIN_PATH, Join, MAX_GREETING, Welcome};
pub use handle::Failover;
pub use loops::start;
pub use membership::{Invitation, Membership};
