use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::paths::Paths;
use super::permit::{Permit, PermitKind};
use crate::{NodeId, Time};

/// One reason for Links not to be open. It stands until somebody lifts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Block {
    pub kind: BlockKind,
    #[serde(flatten)]
    pub paths: Paths,
    pub stops: Stops,
    /// The grant that it stops.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Uuid>,
    /// The change order that a drain belongs to, while the hub still has that order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<u64>,
    /// When a drain ends the live connections.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drains_until: Option<Time>,
    /// The policy file that a `never` rule is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<NodeId>,
    pub owner: String,
    pub reason: String,
    pub created_at: Time,
    /// Of a disable: its place in the order of permits and disables.
    #[serde(default)]
    pub serial: u64,
}

/// Where several stop a Link, the first in this order gives it its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantArray)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BlockKind {
    /// A command that has cut Links in the kernel, and is not in the database yet.
    Cut,
    /// From `smm-firewall block`.
    Root,
    /// A rule of a policy file.
    Never,
    Quarantine,
    Drain,
    Disable,
    /// The node's machine was replaced, or left.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stops {
    /// Every permit, later ones too.
    All,
    /// The policy file's permit, and older permits that open more than the block names.
    File,
    /// The permits that one grant would give.
    Grant,
}

impl Block {
    /// One that stops every permit.
    pub fn new(kind: BlockKind, paths: Paths, owner: &str, reason: &str, now: Time) -> Self {
        Self {
            kind,
            paths,
            stops: Stops::All,
            grant: None,
            order: None,
            drains_until: None,
            file: None,
            owner: owner.into(),
            reason: reason.into(),
            created_at: now,
            serial: 0,
        }
    }

    /// For a permit on a Link that it covers.
    pub fn stops(&self, permit: &Permit) -> bool {
        match self.stops {
            Stops::All => true,
            Stops::File => {
                permit.kind == PermitKind::File
                    || (permit.serial < self.serial && permit.is_wider_than(&self.paths))
            }
            Stops::Grant => false,
        }
    }

    /// Whether a Link that it covers is still wanted, and only kept closed for now.
    pub fn suspends(&self) -> bool {
        self.stops == Stops::All && self.kind != BlockKind::Never
    }

    /// The command that lifts it.
    pub fn undo(&self) -> String {
        let (node, link) = (&self.paths.target, self.paths.pattern().map(|it| it.operands()));
        match (self.kind, self.stops, self.order, link) {
            (BlockKind::Cut, ..) => "smm doctor".into(),
            (BlockKind::Root, ..) if node.node().is_none() => "sudo smm-firewall enable".into(),
            (BlockKind::Root, .., link) => {
                format!("sudo smm-firewall unblock {}", link.unwrap_or(node.to_string()))
            }
            (BlockKind::Never, ..) => "smm apply FILE  # with the rule taken out".into(),
            (BlockKind::Quarantine, ..) => format!("smm node release {node}"),
            (_, _, Some(order), _) => format!("smm change rollback {order}"),
            (_, Stops::Grant, _, Some(link)) => format!("smm grant resume {link}"),
            (.., Some(link)) => format!("smm link release {link}"),
            (.., None) => format!("smm link release --node {}", node.operand()),
        }
    }
}

/// Such as `bob disabled it at 2030-01-31T12:00:00Z: incident 12`.
impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (owner, node) = (&self.owner, &self.paths.target);
        match self.kind {
            BlockKind::Cut => write!(f, "{owner} cut it")?,
            BlockKind::Root if node.node().is_none() => {
                write!(f, "{owner} disabled the whole mesh")?
            }
            BlockKind::Root => write!(f, "{owner} blocked it on the hub")?,
            BlockKind::Never => {
                let file = self.file.as_ref().map_or("", NodeId::as_str);
                write!(
                    f,
                    "the rule \"never {}\" of the policy file {file} forbids it, as {owner} applied",
                    self.paths
                )?
            }
            BlockKind::Quarantine => write!(f, "{owner} put {node} in quarantine")?,
            BlockKind::Drain => write!(f, "{owner} drained {node}")?,
            BlockKind::Disable => write!(f, "{owner} disabled it")?,
            BlockKind::Replace => write!(f, "{owner} replaced one of its nodes")?,
        }
        write!(f, " at {:.0}", self.created_at)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", self.reason) }
    }
}
