//! Change orders. They time the policy file's permits and their own drains, and change nothing else.

pub mod agents;
pub mod hub_tasks;
pub mod revisions;
pub mod start;
pub mod steer;

mod board;
