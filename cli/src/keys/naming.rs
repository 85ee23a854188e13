//! How a key or a trust is named, on the command line and in the API.

use smm_api::KeyKind;
use smm_client::terminal::arguments::may_be_code;
use smm_model::{Invalid, NodeId};

use crate::routes::route;

pub fn collection(kind: KeyKind) -> String {
    route(&format!("/{kind}s"))
}

/// The message does not repeat a key that was given in place of its name.
pub fn name(text: &str) -> Result<NodeId, Invalid> {
    match may_be_code(text) {
        true => Err(Invalid(
            "this is the key itself, not its name; `smm key list` shows the names".into(),
        )),
        false => NodeId::from_name(text),
    }
}
