use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::{Invalid, NodeId, PortRange, Protocol, Service};

/// Marks the rules and set elements that smm owns.
pub const COMMENT_PREFIX: &str = "smm:";

/// What nftables keeps of a comment.
const MAX_COMMENT: usize = 128;
/// The longest life of a timed Link: 365 days.
pub const MAX_TTL_MINUTES: u32 = 525_600;

/// What identifies a Link. The source is never the hub, nor the target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(try_from = "KeyFields")]
pub struct LinkKey {
    source: NodeId,
    target: NodeId,
    #[serde(flatten)]
    service: Service,
}

/// What the operator asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(Display, EnumString, IntoStaticStr)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub enum DesiredState {
    Active,
    Disabled,
}

/// What is known of the kernel. `Active` and `Disabled` have been seen there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(Display, EnumString, IntoStaticStr, VariantArray)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub enum ActualState {
    Connecting,
    Active,
    Disconnecting,
    Disabled,
    /// A node has not joined yet. The Link opens by itself when it does.
    PendingActivation,
    /// A connect failed.
    Failed,
    /// A disconnect is not confirmed.
    Partial,
    /// A node is in quarantine. The Link opens again on its release, unless it has expired.
    Suspended,
    /// It takes no new connection, and live ones end with its grace time.
    Draining,
    /// Root on the hub has blocked it. It opens again on `smm-firewall unblock`.
    Blocked,
}

impl LinkKey {
    pub fn new(
        source: NodeId,
        target: NodeId,
        protocol: Protocol,
        port: impl Into<PortRange>,
    ) -> Result<Self, Invalid> {
        Self::of(source, target, Service::new(protocol, port)?)
    }

    pub fn of(source: NodeId, target: NodeId, service: Service) -> Result<Self, Invalid> {
        Self::check(Some(&source), Some(&target), service).map(|()| Self {
            source,
            target,
            service,
        })
    }

    /// Of the ends that are known.
    pub(crate) fn check(
        source: Option<&NodeId>,
        target: Option<&NodeId>,
        service: Service,
    ) -> Result<(), Invalid> {
        Err(Invalid(match (source, target) {
            (Some(source), _) if source.is_hub() => {
                "\"hub\" cannot be a source: the hub may reach every node".into()
            }
            (Some(both), _) if source == target => {
                format!("source and target must differ, but both are {both}")
            }
            (_, Some(target)) if target.is_hub() && service == Service::PING => {
                "every node may ping the hub, with no Link".into()
            }
            _ => return Ok(()),
        }))
    }

    /// Reads the exact form of each field, as in a comment or the helper's arguments.
    pub fn from_fields([source, target, protocol, port]: [&str; 4]) -> Result<Self, Invalid> {
        Self::new(source.parse()?, target.parse()?, protocol.parse()?, port.parse::<PortRange>()?)
    }

    /// The key that a comment names, if the comment is exactly what [`Self::comment`] writes.
    pub fn from_comment(comment: &str) -> Option<Self> {
        let fields: Vec<&str> = comment.strip_prefix(COMMENT_PREFIX)?.split(':').collect();
        let key = match <[&str; 4]>::try_from(fields).ok()? {
            [source, target, initial @ ("t" | "u"), digits] => {
                let ports = u32::from_str_radix(digits, 16).ok()?;
                let ports = PortRange::new((ports >> 16) as u16, ports as u16)?;
                let protocol = if initial == "t" { Protocol::Tcp } else { Protocol::Udp };
                Self::new(source.parse().ok()?, target.parse().ok()?, protocol, ports).ok()?
            }
            fields if !fields[3].contains('-') => return Self::from_fields(fields).ok(),
            fields => Self::from_fields(fields).ok()?,
        };
        (key.comment() == comment).then_some(key)
    }

    /// A range does not fit after the longest names, and is then written in hex, like `t:75307fff`.
    pub fn comment(&self) -> String {
        let (Self { source, target, .. }, protocol, port) = (self, self.protocol(), self.port());
        match format!("{COMMENT_PREFIX}{source}:{target}:{protocol}:{port}") {
            comment if comment.len() <= MAX_COMMENT => comment,
            _ => format!(
                "{COMMENT_PREFIX}{source}:{target}:{protocol:.1}:{:04x}{:04x}",
                port.first(),
                port.last()
            ),
        }
    }

    /// As a command takes it, such as `a b 53 --udp`.
    pub fn operands(&self) -> String {
        format!("{} {} {}", self.source, self.target, self.service.operands())
    }

    pub fn source(&self) -> &NodeId {
        &self.source
    }

    pub fn target(&self) -> &NodeId {
        &self.target
    }

    pub fn protocol(&self) -> Protocol {
        self.service.protocol()
    }

    pub fn port(&self) -> PortRange {
        self.service.port()
    }

    pub fn service(&self) -> Service {
        self.service
    }

    /// Between the same two nodes.
    pub fn carrying(&self, service: Service) -> Self {
        Self { service, ..self.clone() }
    }

    pub fn ends(&self) -> (&NodeId, &NodeId) {
        (&self.source, &self.target)
    }

    /// `None` for a Link to the hub, which is never a source.
    pub fn reversed(&self) -> Option<Self> {
        Self::of(self.target.clone(), self.source.clone(), self.service).ok()
    }

    /// With another name for one node. `None` if both ends would be the same.
    pub fn renamed(&self, from: &NodeId, to: &NodeId) -> Option<Self> {
        let name = |own: &NodeId| if own == from { to.clone() } else { own.clone() };
        Self::of(name(&self.source), name(&self.target), self.service).ok()
    }

    pub fn touches(&self, node: &NodeId) -> bool {
        self.source == *node || self.target == *node
    }
}

impl fmt::Display for LinkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {} {}", self.source, self.target, self.service)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFields {
    source: NodeId,
    target: NodeId,
    protocol: Protocol,
    #[serde(default)]
    port: PortRange,
}

impl TryFrom<KeyFields> for LinkKey {
    type Error = Invalid;

    fn try_from(fields: KeyFields) -> Result<Self, Invalid> {
        Self::new(fields.source, fields.target, fields.protocol, fields.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_key_fills_a_comment_exactly() {
        let (source, target) = ("a".repeat(56), "b".repeat(56));
        for ports in ["65535", "30000-32767", "1-2000"] {
            let key = LinkKey::from_fields([&source, &target, "udp", ports]).unwrap();
            assert!(key.comment().len() <= 128);
            assert_eq!(LinkKey::from_comment(&key.comment()), Some(key));
        }
        assert!("a".repeat(57).parse::<NodeId>().is_err());
    }

    #[test]
    fn only_the_exact_spelling_is_a_comment() {
        let forged = "a:b:tcp:022 a:b:tcp:+22 a:b:tcp:0 a:b:tcp:65536 A:b:tcp:22 a:b:TCP:22 \
                      a:a:tcp:22 hub:a:tcp:22 a-:b:tcp:22 a:b:tcp a:b:tcp:22:x a:b:icmp:22 \
            a:b:tcp:22-22 a:b:tcp:- a:b:all:22 a:b:t:75307fff";
        for rest in forged.split(' ') {
            assert_eq!(LinkKey::from_comment(&format!("smm:{rest}")), None, "{rest}");
        }
        assert!(LinkKey::from_comment("smm:a:hub:tcp:22").is_some());
    }
}
