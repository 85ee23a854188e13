//! How smm's commands talk to people: reports, failures, questions, pasted codes and durations.

pub mod checks;
pub mod failure;
pub mod lifetime;
pub mod pasted;

mod layout;
mod output;
mod print;

pub use failure::Failure;
pub use layout::{bytes, fields, table};
pub use output::note;
pub use print::*;
pub use smm_model::text::count;
