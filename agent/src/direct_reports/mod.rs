//! Tells the hub of the traffic that came to this node directly, which the hub cannot see: its
//! connections, each Link's usage, and the attempts that were refused.
//!
//! On a node without the table of direct paths it holds nothing, and sends nothing.

mod clock;
mod conversation;
mod counters;
mod filter;
mod recorder;
mod reports;
mod tallies;

pub use conversation::converse;
pub use reports::Reports;
