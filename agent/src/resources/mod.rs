//! Serves resources: machines beside this node that have a mesh address and run nothing of ours.
//!
//! `table` sends their Links' connections on, and marks those packets. `fence` lets the kernel
//! forward what is marked, and nothing else that it did not forward before.

mod connections;
mod fence;
mod lookup;
mod plan;
mod record;
mod relay;

mod table;
mod target;

pub use lookup::{Answer, look_up};
pub use plan::Plan;
pub use record::{Record, Standing};
pub use relay::{Relay, remove};
pub use target::{Bounds, Outcome, Target};
