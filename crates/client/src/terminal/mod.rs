//! How smm's commands talk to people: reports, failures, questions, and what they type.

pub mod arguments;
pub mod checks;
pub mod moment;
pub mod operands;
pub mod pasted;

mod failure;
mod layout;
mod output;
mod print;
mod star;

pub use failure::{Failure, Kind};
pub use layout::{bytes, fields, table};
pub use output::note;
pub use print::*;
pub use smm_api::durations as lifetime;
pub use smm_model::text::count;
