//! What a change would do. Each route that makes one has a twin, with `/preview` added to its path.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub changed: bool,
    /// In order of kind.
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Effect {
    pub kind: EffectKind,
    /// Such as `close a -> b tcp/22`.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EffectKind {
    Node,
    Order,
    Closes,
    Opens,
    /// A Link gets another end.
    Ends,
    Permit,
    Request,
    Grant,
    Block,
    Login,
    Key,
    File,
    /// A setting of the whole hub.
    Hub,
}
