use std::fmt;

use serde::{Deserialize, Serialize};

use super::paths::Paths;
use crate::{NodeId, Time};

/// The name of a policy file that states none.
pub const DEFAULT_FILE: &str = "default";

/// One reason for Links to be open. It has one owner, and its own end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Permit {
    /// A UUID, which for a request is the request's. The file's are like `file:a:b:tcp:22`,
    /// and those of a named file like `file.NAME:a:b:tcp:22`.
    pub id: String,
    pub kind: PermitKind,
    #[serde(flatten)]
    pub paths: Paths,
    /// The operator; whoever applied the entry; or the asker, as `user@node`.
    pub owner: String,
    /// Of a request: an operator, or `smm:grant`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// Of the file's: the revision whose entry is in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Of a file's: that file's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<NodeId>,
    pub reason: String,
    pub created_at: Time,
    pub ends_at: Option<Time>,
    /// Its Links are to go from node to node where they can.
    #[serde(default)]
    pub direct: bool,
    /// Its place in the order of permits and disables, which no clock can upset.
    #[serde(default)]
    pub serial: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PermitKind {
    /// From `smm link add` or `extend`.
    #[default]
    Operator,
    /// From an entry of the policy file.
    File,
    /// From an approved request.
    Request,
}

impl Permit {
    pub fn is_live(&self, now: Time) -> bool {
        self.ends_at.is_none_or(|end| end > now)
    }

    /// Whether it is an operator's or a job's, and opens more than the Links that this is.
    pub fn is_wider_than(&self, paths: &Paths) -> bool {
        self.kind != PermitKind::File && self.paths != *paths
    }

    /// Whether it is this operator's.
    pub fn is_own(&self, actor: &str) -> bool {
        self.kind == PermitKind::Operator && self.owner == actor
    }

    /// Whether it goes on after `end`. Nothing outlasts what has no end.
    pub fn outlasts(&self, end: Option<Time>) -> bool {
        end.is_some_and(|end| self.is_live(end))
    }
}

/// Such as `alice's permit, until 2030-01-31T12:00:00Z`.
impl fmt::Display for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direct = if self.direct { "direct " } else { "" };
        match self.kind {
            PermitKind::Operator => write!(f, "{}'s {direct}permit", self.owner)?,
            PermitKind::File => {
                match self.file.as_ref().filter(|name| name.as_str() != DEFAULT_FILE) {
                    Some(name) => write!(f, "the {direct}permit of the policy file {name}")?,
                    None => write!(f, "the policy file's {direct}permit")?,
                }
            }
            PermitKind::Request => write!(f, "{}'s {direct}request", self.owner)?,
        }
        if self.paths.link().is_none() {
            write!(f, " for {}", self.paths)?;
        }
        match self.ends_at {
            Some(end) => write!(f, ", until {end:.0}"),
            None => write!(f, ", with no end"),
        }
    }
}
