//! The policy file, from its text to the Links that it wants. Nothing here does I/O.

pub mod export;
pub mod yaml;

mod entries;
mod file;
mod graph;
mod layers;
mod nesting;

pub use file::{Policy, TOP_LAYER, Wanted};
