//! Takes the connections that `smm-firewall` has recorded, names their ends and permits, and stores them.

pub mod direct;

mod attribution;
mod collector;

pub use attribution::await_cuts;
pub use collector::{Collector, Depth};
