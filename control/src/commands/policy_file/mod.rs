//! The policy file: its plans, and applying them.

mod apply;
mod plan;
pub mod standing;

pub use apply::apply;
pub use plan::{follow, plan, read};
