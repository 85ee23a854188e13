//! What an operator can do to Links.

mod disable;
mod open;
mod release;
mod select;
mod undo;

pub use disable::{Disabled, covered, disable};
pub use open::{Opened, create, extend, open};
pub use release::release;
pub use select::{open_between, select};
pub use undo::undo;
