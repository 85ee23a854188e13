//! What decides whether a Link is open: permits, blocks, and the one function that weighs them.

mod block;
mod evaluate;
mod paths;
mod permit;

pub use block::{Block, BlockKind, Stops};
pub use evaluate::{Decision, Rules, State, evaluate};
pub use paths::{Paths, Selector};
pub use permit::{Permit, PermitKind};
