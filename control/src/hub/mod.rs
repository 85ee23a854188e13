//! The parts of the running service.

pub mod inquiries;
pub mod orders;
pub mod readings;

mod gathering;
mod parts;
mod silence;

pub use parts::{Hub, Parts};
