//! Nodes that run the real agent.

mod joining;
mod lifecycle;
mod names;
mod reports;
mod time;
mod tunnel;
