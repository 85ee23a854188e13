//! `smm access` and `smm flows`: who could reach a node, and who did.

mod access;
mod flows;
mod sheet;
mod words;

pub use access::Access;
pub use flows::Flows;
