//! Who could reach a node, and the parts that such answers share with those of who did.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use smm_model::access::{Permit, PermitKind, Selector, Tags};
use smm_model::{NodeId, PortRange, Protocol, Service, Time};
use utoipa::{IntoParams, ToSchema};

use crate::{Job, KeyName};

/// With none of `at`, `since` and `until`, it asks about now.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AccessQuery {
    /// One moment.
    pub at: Option<Time>,
    /// In place of `at`: any moment from this one on.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// At either end. A name finds the node that had it then, and the one that has it now. A tag finds
    /// the nodes that had it then.
    pub node: Option<Selector>,
    pub from: Option<Selector>,
    pub to: Option<Selector>,
    /// As `smm` takes it, such as `22`, `ssh`, `8000-8009`, `53/udp` or `ping`.
    pub port: Option<String>,
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// The answer of `GET /api/v1/control/access`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AccessPage {
    /// The time that the answer is about. For one moment, the two are equal.
    pub since: Time,
    pub until: Time,
    /// The most recently recorded first.
    pub access: Vec<AccessSpan>,
    /// Unless this is empty, the list may lack something.
    pub gaps: Vec<Gap>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// One permit held one Link open, without a break.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessSpan {
    pub source: PastNode,
    pub target: PastNode,
    pub protocol: Protocol,
    pub port: PortRange,
    /// The parts of a wide Link that did not pass.
    pub except: Vec<Service>,
    /// It took no new connection.
    pub is_draining: bool,
    pub since: Time,
    /// If it lies ahead, it is the end that is planned. `null` if there is none.
    pub until: Option<Time>,
    pub permit: PastPermit,
}

/// A node as it was at some moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PastNode {
    /// `null` where the hub cannot tell who had the address.
    pub name: Option<NodeId>,
    #[schema(value_type = Option<String>)]
    pub address: Option<Ipv4Addr>,
    /// With the address, it tells one node from any other of that name.
    pub added_at: Option<Time>,
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    /// Of a resource: the node that served it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<NodeId>,
    /// Of a resource: what it stood for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enrolled_by: Option<KeyName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// If it has been renamed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_now: Option<NodeId>,
}

/// A permit as it was at some moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastPermit {
    pub id: String,
    pub kind: PermitKind,
    pub owner: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// Of the policy file's: the revision that was in force when the span began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// That file's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<NodeId>,
    /// It let its Link go from node to node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    pub reason: String,
}

/// A time of which the hub's records are incomplete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub cause: GapCause,
    pub since: Time,
    pub until: Time,
    /// If only one node's connections are missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<NodeId>,
    /// If only connections that went directly to this node are missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<NodeId>,
    /// The cause, in words.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GapCause {
    NotBegun,
    Retention,
    Restore,
    Clock,
    Unconfirmed,
    Size,
    Overflow,
    NotRecording,
    NotStored,
    Flushed,
    KernelSettings,
    OtherHub,
    /// Only `smm` gives this one.
    Limit,
}

impl Gap {
    pub fn new(cause: GapCause, since: Time, until: Time) -> Self {
        Self { cause, since, until, source: None, target: None, detail: cause.detail().into() }
    }

    /// In the reports of this target's agent, or of several.
    pub fn in_reports(cause: GapCause, target: Option<NodeId>, since: Time, until: Time) -> Self {
        Self { target, detail: cause.detail_of_reports().into(), ..Self::new(cause, since, until) }
    }
}

impl GapCause {
    /// Whether the hub has no record at all of such a time.
    pub fn is_blank(self) -> bool {
        matches!(self, Self::NotBegun | Self::Retention | Self::Restore)
    }

    fn detail_of_reports(self) -> &'static str {
        match self {
            Self::Overflow => "direct connections came faster than the agent could hear of them",
            Self::NotRecording => "the agent of a direct Link's target was not recording",
            Self::NotStored => {
                "the agent's records of direct connections were not stored in time: the hub was out of reach, or they came too fast"
            }
            Self::Flushed => {
                "the target's conntrack table was flushed, so a direct connection may show as two, or lack some bytes"
            }
            Self::KernelSettings => "the target's conntrack was set not to report connections",
            other => other.detail(),
        }
    }

    fn detail(self) -> &'static str {
        match self {
            Self::NotBegun => "the hub had not begun to keep these records",
            Self::Retention => "records of that age are no longer kept",
            Self::Restore => "the hub was restored from a backup, and later records are lost",
            Self::Size => "records were deleted to stay within Control__FlowMegabytes",
            Self::Overflow => "connections ended faster than the hub could hear of them",
            Self::NotRecording => "smm-firewall was not running, or recording was switched off",
            Self::NotStored => {
                "control did not store the records in time: it was down, its disk was full, or they came too fast"
            }
            Self::Flushed => {
                "conntrack's table was flushed, so a connection may show as two, or lack some bytes"
            }
            Self::KernelSettings => "conntrack was set not to count or report connections",
            Self::OtherHub => "another hub was active, and has the records of that time",
            Self::Limit => "earlier connections are left out; raise --limit, or use --csv",
            Self::Clock => "the hub's clock was set back, so these times came twice",
            Self::Unconfirmed => {
                "a closing was not confirmed by the kernel, so a Link may have stayed open"
            }
        }
    }
}

impl PastNode {
    /// Whether they are one node, whatever its names.
    pub fn is(&self, other: &Self) -> bool {
        self.added_at.is_some() && (self.address, self.added_at) == (other.address, other.added_at)
    }
}

impl PastPermit {
    /// Whether it differs in nothing but the revision, which every apply changes.
    pub fn continues(&self, earlier: &Self) -> bool {
        Self { revision: earlier.revision, ..self.clone() } == *earlier
    }
}

impl From<&Permit> for PastPermit {
    fn from(permit: &Permit) -> Self {
        Self {
            id: permit.id.clone(),
            kind: permit.kind,
            owner: permit.owner.clone(),
            approved_by: permit.approved_by.clone(),
            revision: permit.revision,
            file: permit.file.clone(),
            direct: permit.direct,
            reason: permit.reason.clone(),
        }
    }
}
