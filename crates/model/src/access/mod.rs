//! What decides whether a Link is open: permits, blocks, and the one function that weighs them.

mod block;
mod evaluate;
mod fleet;
mod hub_only;
mod paths;
mod pattern;
mod permit;
mod rights;
mod rules;
mod scope;
mod selector;

pub use block::{Block, BlockKind, Stops};
pub use evaluate::{Decision, Piece, State, evaluate};
pub use fleet::{Fleet, Member};
pub use hub_only::hub_only_warnings;
pub use paths::Paths;
pub use pattern::Pattern;
pub use permit::{DEFAULT_FILE, Permit, PermitKind};
pub use rights::{Deed, Right, Rights, ScopedRights};
pub use rules::Rules;
pub use scope::{MAX_IN_SCOPE, Scope};
pub use selector::{MAX_TAGS, Selector, Tag, Tags};
