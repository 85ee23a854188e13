use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{Grounds, PathInUse};
use smm_model::access::{Pattern, PermitKind, Selector};
pub use smm_model::ports::MAX_PORTS;
use smm_model::{
    ActualState, DesiredState, Invalid, LinkKey, MAX_TTL_MINUTES, NodeId, PortRange, Protocol,
    Service, Time,
};

/// The most Links that may be active or drifted at once.
pub const MAX_OPEN_LINKS: usize = 50_000;
/// So that several cuts at once fit the helper's file.
const MAX_SETS: usize = 100;
/// The most characters in a search.
pub const MAX_SEARCH: usize = 200;

/// A Link's record: one stretch of a Link's life, from its opening to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub id: Uuid,
    pub source_node_id: NodeId,
    pub target_node_id: NodeId,
    pub protocol: Protocol,
    pub port: PortRange,
    /// The parts of a wide Link that do not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Service>,
    /// The lifetime last asked for, rounded up; 0 for none.
    pub ttl_minutes: u32,
    /// That of the permit which lasts the longest.
    pub reason: String,
    pub desired_state: DesiredState,
    pub actual_state: ActualState,
    /// Rises with each change of intent for this source, target, protocol and port.
    pub version: u64,
    /// False once a newer policy has the same source, target, protocol and port.
    pub effective: bool,
    pub created_by: String,
    /// Who disabled it; `null` while it is active, and if it expired.
    pub disabled_by: Option<String>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    /// While it is drained: when its live connections end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drains_until: Option<Time>,
    pub updated_at: Time,
    pub last_error: Option<String>,
    /// Whether a permit asks now for it to go from node to node.
    #[serde(default)]
    pub direct: bool,
    /// When it stops being direct, if another permit keeps it open after that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub direct_until: Option<Time>,
    /// Only for a direct Link that is open or draining.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathInUse>,
    /// The kind of the permit which lasts the longest.
    #[serde(default)]
    pub managed_by: PermitKind,
    /// Only for a Link that is in the kernel, and in a list only when asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<LinkUsage>,
    /// `permits` and `blocks`, as they are now. Lists leave them out, and so does a record that is
    /// not the effective one.
    #[serde(flatten)]
    pub grounds: Option<Grounds>,
}

/// What has passed by a Link since it last entered the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LinkUsage {
    /// First packets: for UDP, each one until the target answers.
    pub connections: u64,
    /// Of whole IP packets, both ways.
    pub bytes: u64,
}

// Bodies that carry a lifetime refuse unknown fields: a misspelt one must not open a Link for ever.

/// `POST /api/v1/control/links`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateLink {
    pub source_node_id: NodeId,
    pub target_node_id: NodeId,
    pub protocol: Protocol,
    #[serde(default)]
    pub port: PortRange,
    pub ttl_minutes: Option<u64>,
    pub ttl_seconds: Option<u64>,
    /// Go from node to node where that is possible.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/links/open`, which states the end of the caller's own permit afresh, and
/// `POST /api/v1/control/links/extend`, which makes each Link end that long from now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChangeLinks {
    pub links: LinkSet,
    pub ttl_seconds: Option<u64>,
    /// Go from node to node where that is possible. Only for `open`: `extend` keeps it as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/links/disable`, and `POST /api/v1/control/links/release`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DisableLinks {
    pub select: Selection,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Selection {
    Links(LinkSet),
    /// Up to 100, with 1,024 Links in all.
    Sets(Vec<LinkSet>),
    Id(Uuid),
    /// Every Link from or to these nodes.
    Node(Selector),
    All,
}

/// One Link for each source, target and port. A range of over 1,024 ports is one Link.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LinkSet {
    pub source_node_id: Selector,
    pub target_node_id: Selector,
    pub protocol: Protocol,
    /// None for `ping` and `all`.
    #[serde(default)]
    pub ports: Vec<PortRange>,
}

/// The answer to a request that names several Links.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LinkChanges {
    /// Each as this request left it.
    pub links: Vec<Link>,
    /// Whether it changed anything, be that a Link, a permit, a block or a grant.
    #[serde(default)]
    pub changed: bool,
    /// Those that this request changed. The rest were already as asked.
    pub changed_ids: Vec<Uuid>,
    /// What may keep traffic from passing all the same, or keep it passing for longer.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How many grants a disable has just suspended.
    #[serde(default)]
    pub suspended_grants: usize,
    /// How many of the policy file's Links it has just held.
    #[serde(default)]
    pub held_links: usize,
    /// The Links are cut and stay so, but the database has failed and does not hold that yet.
    /// `links` is empty if it cannot be read either.
    #[serde(default)]
    pub unrecorded: bool,
    /// After a disable: the command that undoes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
}

/// The answer of `POST /api/v1/control/links/undo`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LinksUndone {
    #[serde(flatten)]
    pub opened: LinkChanges,
    /// The operators' permits that still had time left.
    pub restored_permits: usize,
    pub resumed_grants: usize,
    /// The Links that the policy file may open again.
    pub released_links: usize,
}

/// The query of `GET /api/v1/control/links`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LinkFilter {
    pub source_node_id: Option<Selector>,
    pub target_node_id: Option<Selector>,
    /// Either end.
    pub node_id: Option<Selector>,
    pub protocol: Option<Protocol>,
    /// Those that carry it, wide ones too.
    pub port: Option<PortRange>,
    pub desired_state: Option<DesiredState>,
    pub actual_state: Option<ActualState>,
    /// Such as `a -> b`, `b:22`, `from:a`, `tag:web` or `tcp/22`. A node's whole name matches that node alone, and
    /// any other word a part of a name, a port, the reason or the creator.
    pub search: Option<String>,
    /// `false` leaves only what is active or drifted.
    pub history: Option<bool>,
    /// `true` adds the header `X-Total-Count`, for all the pages together.
    pub count: Option<bool>,
    /// `true` reads the kernel's counters too.
    pub usage: Option<bool>,
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<u64>,
}

/// A lifetime in seconds, checked. Zero is refused: a client that has counted down to it means "no time".
pub fn lifetime(seconds: Option<u64>) -> Result<Option<Duration>, Invalid> {
    match seconds {
        Some(0) => {
            Err(Invalid("ttlSeconds must be 1 or more; leave it out for a Link with no end".into()))
        }
        Some(seconds) if seconds > u64::from(MAX_TTL_MINUTES) * 60 => {
            Err(Invalid(format!("a lifetime is at most 365 days ({MAX_TTL_MINUTES} minutes)")))
        }
        _ => Ok(seconds.map(Duration::from_secs)),
    }
}

impl Selection {
    /// The sets that it names, checked. A node, an id and all name none.
    pub fn sets(&self) -> Result<&[LinkSet], Invalid> {
        match self {
            Self::Links(set) => Ok(std::slice::from_ref(set)),
            Self::Sets(sets) => {
                let links: usize = sets
                    .iter()
                    .map(|set| Ok(set.link_ports()?.len()))
                    .sum::<Result<_, Invalid>>()?;
                let fits = (1..=MAX_SETS).contains(&sets.len()) && links <= MAX_PORTS;
                let refusal = || {
                    Invalid(format!(
                        "give 1 to {MAX_SETS} sets, with at most {MAX_PORTS} Links in all"
                    ))
                };
                fits.then_some(&sets[..]).ok_or_else(refusal)
            }
            Self::Id(_) | Self::Node(_) | Self::All => Ok(&[]),
        }
    }

    /// Those of its sets.
    pub fn patterns(&self) -> Result<Vec<Pattern>, Invalid> {
        Ok(self.sets()?.iter().map(LinkSet::patterns).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// As a command takes it. `first` is the first Link that it names.
    pub fn operands(&self, first: Option<&LinkKey>) -> String {
        match self {
            Self::All => "--all".into(),
            Self::Node(node) => format!("--node {}", node.operand()),
            Self::Links(set) => set.operands(),
            Self::Sets(sets) => Vec::from_iter(sets.iter().map(LinkSet::operands)).join("; "),
            Self::Id(id) => first.map_or(id.to_string(), LinkKey::operands),
        }
    }
}

impl Link {
    pub fn key(&self) -> Result<LinkKey, Invalid> {
        let (source, target) = (self.source_node_id.clone(), self.target_node_id.clone());
        LinkKey::new(source, target, self.protocol, self.port)
    }

    /// Whether the kernel has yet to be seen doing what the policy asks.
    pub fn is_drifted(&self) -> bool {
        use ActualState::{Connecting, Disconnecting, Failed, Partial};
        self.effective && matches!(self.actual_state, Connecting | Disconnecting | Failed | Partial)
    }
}

impl LinkSet {
    /// For patterns that differ in their ports alone. `None` if there is none.
    pub fn of(patterns: &[Pattern]) -> Option<Self> {
        let Pattern { source, target, service } = patterns.first()?.clone();
        let ports =
            patterns.iter().map(|it| it.service.port()).filter(|it| !it.is_none()).collect();
        Some(Self {
            source_node_id: source,
            target_node_id: target,
            protocol: service.protocol(),
            ports,
        })
    }

    /// As a command takes them, such as `a b 80,443`.
    pub fn operands(&self) -> String {
        let ports = smm_model::ports::spell(self.ports.iter().copied());
        let ports = match self.protocol {
            Protocol::Tcp => ports,
            Protocol::Udp => format!("{ports} --udp"),
            other => other.to_string(),
        };
        format!("{} {} {ports}", self.source_node_id.operand(), self.target_node_id.operand())
    }

    /// The distinct ones, in order of port.
    pub fn patterns(&self) -> Result<Vec<Pattern>, Invalid> {
        let (source, target) = (&self.source_node_id, &self.target_node_id);
        let pattern =
            |port| Pattern::new(source.clone(), target.clone(), Service::new(self.protocol, port)?);
        self.link_ports()?.into_iter().map(pattern).collect()
    }

    fn link_ports(&self) -> Result<Vec<PortRange>, Invalid> {
        match self.ports.len() {
            0 if !self.protocol.has_ports() => Ok(vec![PortRange::NONE]),
            1..=MAX_PORTS => smm_model::ports::of_links(self.ports.iter().copied()),
            count => Err(Invalid(format!("give 1 to {MAX_PORTS} ports at a time, not {count}"))),
        }
    }
}
