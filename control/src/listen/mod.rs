//! Accepts connections, and tells the API who is on each.

pub mod console;
pub mod metrics;
pub mod names;
pub mod socket;
pub mod tls;

mod connection_limits;
mod http;
