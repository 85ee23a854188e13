//! Who could reach a node, and who did.

mod access;
mod access_gaps;
mod access_names;
pub mod asking;
mod flow_gaps;
mod flows;
mod guide;
