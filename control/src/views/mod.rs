//! What the store holds, as the API shows it.

mod agent;
mod rows;

pub use agent::{Extras, agent_view, outbound};
pub use rows::{device, device_status, key, node, node_status};
