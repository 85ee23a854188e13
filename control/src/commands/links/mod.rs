//! What an operator can do to Links.

mod disable;
mod open;
mod release;
mod undo;

pub use disable::{Disabled, disable, open_between, select};
pub use open::{create, extend, open};
pub use release::release;
pub use undo::undo;
