//! The policy file, from its text to the Links that it wants and the plan that leads there.
//! Nothing here does I/O.

pub mod export;
pub mod yaml;

mod entries;
mod file;
mod file_tests;
mod graph;
mod layers;
mod nesting;
mod plan;
mod plan_direct;
mod plan_standing;
mod standing;

pub use file::{FormerNames, Policy, TOP_LAYER, Wanted};
pub use plan::{EntryInForce, Present, plan};
pub use standing::{GrantTerms, MAX_NEVER, Standing};
