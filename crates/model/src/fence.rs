//! What control tells `smm-firewall` about the fence, which keeps all but the active hub silent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One is sent on each connection to the socket, as JSON. The answer is a `Result<(), String>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FenceOrder {
    /// The hub has no standby and is none, so the fence is open for ever.
    Alone,
    /// A moment on the boot clock. It takes the place of an earlier order, also of a longer one.
    OpenUntil(Duration),
    Closed,
}
