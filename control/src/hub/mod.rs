//! The parts of the running service.

pub mod inquiries;
pub mod orders;
pub mod readings;

mod parts;

pub use parts::{Hub, Parts};
