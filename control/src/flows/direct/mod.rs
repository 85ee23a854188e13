//! What targets report of the traffic that came to them directly.
//!
//! A node is not trusted. It may speak only of traffic to itself, by Links that the history has as
//! direct, and only so fast. What it says is stored beside the hub's own records, never over them.

pub mod parts;

mod allowance;
mod calls;
mod gaps;
mod intake;
mod records;
mod refusals;
mod usage;

pub use calls::{Calls, Want};
pub use gaps::silence;
pub use intake::{DirectReports, Intake};
