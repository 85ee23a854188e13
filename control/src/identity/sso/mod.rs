//! The hub as an OpenID Connect relying party. It alone holds the provider's tokens.

mod attempt;
mod discovery;
mod person;
mod tokens;

pub use attempt::Attempts;
pub use discovery::{check_settings, discover};
pub use person::{Vouched, is_group};
pub use tokens::{Tokens, redeem, refresh, vouch};
