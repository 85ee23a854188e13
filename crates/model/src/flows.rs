//! What `smm-firewall` tells control of the connections that Links passed.
//!
//! Control connects to a socket in the mesh folder, writes one [`Pull`] as JSON, and reads one
//! [`Batch`]. The daemon keeps each record until a later pull says that it is stored.
//! An agent sends batches too, of the connections that came to its node directly.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Protocol;

/// The most records in one batch.
pub const MAX_BATCH: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    /// With false, the daemon stops listening until a pull says true.
    pub is_wanted: bool,
    /// The run that control last heard from, and how many of its records are stored.
    pub stored: Option<(Uuid, u64)>,
    /// Has the connections that conntrack holds now added to the records.
    pub sweep: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// Another with each start of listening. Between two runs, records are lost.
    pub run: Uuid,
    pub listening_since: Millis,
    /// How many records of this run came before these.
    pub skipped: u64,
    pub records: Vec<Record>,
    pub has_more: bool,
}

/// Since 1970. There are too many to write each as a date.
pub type Millis = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    Seen(Connection),
    /// Every connection that was open at this time has been reported since.
    Swept(Millis),
    Lost(Loss),
}

/// As conntrack had it at one moment. A later record of the same `began_at` and `id` replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connection {
    pub id: u32,
    /// 0 if it began before conntrack was told to note that.
    pub began_at: Millis,
    /// While it is open, when it was looked at. Afterwards, when it ended.
    pub last_at: Millis,
    pub client: (Ipv4Addr, u16),
    pub server: (Ipv4Addr, u16),
    pub protocol: Protocol,
    /// From the client, and to it. `None` if conntrack was not counting when it began.
    pub bytes: Option<[u64; 2]>,
    pub state: FlowState,
    /// The hub did not see it begin, so client and server may be swapped.
    pub is_picked_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::FromRepr)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum FlowState {
    Open = 0,
    /// Its ends closed it, or it fell silent.
    Closed = 1,
    /// Its Link closed.
    Cut = 2,
    /// The Link passed a TCP attempt, and the target never took it up.
    Unanswered = 3,
    /// The hub lost track of it. It lasted at least until its end, and carried at least its bytes.
    Lost = 4,
}

/// Records of connections in this time are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub cause: LossCause,
    pub since: Millis,
    pub until: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LossCause {
    /// The kernel had more news than the socket holds.
    Overflow,
    /// Control did not take this source's records in time.
    Backlog(Ipv4Addr),
    Flush,
    /// Conntrack was not set to count bytes, note times or send news.
    Settings,
}

impl Connection {
    pub fn swapped(self) -> Self {
        let bytes = self.bytes.map(|[sent, received]| [received, sent]);
        Self { client: self.server, server: self.client, bytes, ..self }
    }

    /// The earliest time at which it is known to have been there.
    pub fn known_since(&self) -> Millis {
        if self.began_at > 0 { self.began_at } else { self.last_at }
    }
}
