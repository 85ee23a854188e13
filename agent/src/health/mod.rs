//! The node's health: measuring it, and keeping it until the hub has it.

mod buffer;
mod gauge;

pub use buffer::Buffer;
pub use gauge::Gauge;
