//! The vocabulary of smm: checked types, the helper's documents and the pure planner.
//!
//! Nothing here does I/O, and decisions take the time as an argument.

pub mod access;
pub mod barrier;
pub mod check;
pub mod code;
pub mod copies;
pub mod direct;
pub mod fence;
pub mod flows;
pub mod handover;
pub mod helper;
pub mod mesh;
pub mod nodes_file;
pub mod operands;
pub mod ports;
pub mod reconcile;
pub mod text;
pub mod typed_service;

mod link;
mod node;
mod port;
mod service;
mod task;
mod time;

pub use link::{ActualState, COMMENT_PREFIX, DesiredState, LinkKey, MAX_TTL_MINUTES};
pub use node::{NodeId, PublicKey};
pub use port::{Port, PortRange};
pub use service::{Protocol, Service};
pub use task::{CheckedUrl, UnitName};
pub use time::{Time, spell};

/// Why a piece of text is not the value that it should be. Safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn new(what: &str, found: &str, rule: &str) -> Self {
        Self(format!("invalid {what} {}: {rule}", text::quoted(found)))
    }

    /// Adds what would have worked, if anything is near.
    pub fn suggest(self, meant: Option<String>) -> Self {
        match meant {
            Some(meant) => Self(format!("{self}; did you mean {}?", text::quoted(&meant))),
            None => self,
        }
    }
}

/// Gives a type the JSON form of its `Display`, read back by `$parse`.
macro_rules! serde_as_text {
    ($type:ty, $parse:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $parse(&<String as serde::Deserialize>::deserialize(from)?)
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
