use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::{Invalid, NodeId, serde_as_text};

/// Marks the rules and set elements that smm owns.
pub const COMMENT_PREFIX: &str = "smm:";

/// The longest life of a timed Link: 365 days.
pub const MAX_TTL_MINUTES: u32 = 525_600;

/// What identifies a Link. The source is never the hub, nor the target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(try_from = "KeyFields")]
pub struct LinkKey {
    source: NodeId,
    target: NodeId,
    protocol: Protocol,
    port: Port,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(rename_all = "lowercase"))]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(try_from = "i64")]
#[cfg_attr(feature = "schema", schema(value_type = u16, example = 22))]
pub struct Port(NonZeroU16);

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
        port: Port,
    ) -> Result<Self, Invalid> {
        if source.is_hub() {
            return Err(Invalid("\"hub\" cannot be a source: the hub may reach every node".into()));
        }
        if source == target {
            return Err(Invalid(format!("source and target must differ, but both are {source}")));
        }
        Ok(Self { source, target, protocol, port })
    }

    /// Reads the exact form of each field, as in a comment or the helper's arguments.
    pub fn from_fields([source, target, protocol, port]: [&str; 4]) -> Result<Self, Invalid> {
        Self::new(source.parse()?, target.parse()?, protocol.parse()?, port.parse()?)
    }

    /// The key that a comment names, if the comment is exactly what [`Self::comment`] writes.
    pub fn from_comment(comment: &str) -> Option<Self> {
        let fields: Vec<&str> = comment.strip_prefix(COMMENT_PREFIX)?.split(':').collect();
        Self::from_fields(fields.try_into().ok()?).ok()
    }

    pub fn comment(&self) -> String {
        format!("{COMMENT_PREFIX}{}:{}:{}:{}", self.source, self.target, self.protocol, self.port)
    }

    /// As a command takes it, such as `a b 53 --udp`.
    pub fn operands(&self) -> String {
        let udp = if self.protocol == Protocol::Udp { " --udp" } else { "" };
        format!("{} {} {}{udp}", self.source, self.target, self.port)
    }

    pub fn source(&self) -> &NodeId {
        &self.source
    }

    pub fn target(&self) -> &NodeId {
        &self.target
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn port(&self) -> Port {
        self.port
    }

    /// `None` for a Link to the hub, which is never a source.
    pub fn reversed(&self) -> Option<Self> {
        Self::new(self.target.clone(), self.source.clone(), self.protocol, self.port).ok()
    }

    /// With another name for one node. `None` if both ends would be the same.
    pub fn renamed(&self, from: &NodeId, to: &NodeId) -> Option<Self> {
        let name = |own: &NodeId| if own == from { to.clone() } else { own.clone() };
        Self::new(name(&self.source), name(&self.target), self.protocol, self.port).ok()
    }

    pub fn touches(&self, node: &NodeId) -> bool {
        self.source == *node || self.target == *node
    }
}

impl fmt::Display for LinkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {} {}/{}", self.source, self.target, self.protocol, self.port)
    }
}

impl Protocol {
    /// Reads a protocol in any letter case. `parse` takes the exact form only.
    pub fn from_name(name: &str) -> Result<Self, Invalid> {
        name.to_ascii_lowercase().parse()
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }

    /// Its number in the IP header.
    pub fn number(self) -> u8 {
        match self {
            Self::Tcp => 6,
            Self::Udp => 17,
        }
    }
}

impl FromStr for Protocol {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text {
            "tcp" => Ok(Self::Tcp),
            "udp" => Ok(Self::Udp),
            _ => Err(Invalid::new("protocol", text, "use tcp or udp")),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(Protocol, Protocol::from_name);

impl Port {
    pub const SSH: Self = Self(NonZeroU16::new(22).expect("it is not zero"));

    pub fn get(self) -> u16 {
        self.0.get()
    }

    fn invalid(text: &str) -> Invalid {
        Invalid::new("port", text, "use a number from 1 to 65535")
    }
}

impl TryFrom<i64> for Port {
    type Error = Invalid;

    fn try_from(number: i64) -> Result<Self, Invalid> {
        let port = u16::try_from(number).ok().and_then(NonZeroU16::new);
        port.map(Self).ok_or_else(|| Self::invalid(&number.to_string()))
    }
}

impl FromStr for Port {
    type Err = Invalid;

    // A port has one spelling, so that a key has one comment.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let port = text.parse().ok().filter(|_| !text.starts_with(['0', '+']));
        port.map(Self).ok_or_else(|| Self::invalid(text))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFields {
    source: NodeId,
    target: NodeId,
    protocol: Protocol,
    port: Port,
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
        let key = LinkKey::from_fields([&source, &target, "udp", "65535"]).unwrap();
        assert!(key.comment().len() <= 128);
        assert_eq!(LinkKey::from_comment(&key.comment()), Some(key));
        assert!("a".repeat(57).parse::<NodeId>().is_err());
    }

    #[test]
    fn only_the_exact_spelling_is_a_comment() {
        let forged = "a:b:tcp:022 a:b:tcp:+22 a:b:tcp:0 a:b:tcp:65536 A:b:tcp:22 a:b:TCP:22 \
                      a:a:tcp:22 hub:a:tcp:22 a-:b:tcp:22 a:b:tcp a:b:tcp:22:x a:b:icmp:22";
        for rest in forged.split(' ') {
            assert_eq!(LinkKey::from_comment(&format!("smm:{rest}")), None, "{rest}");
        }
        assert!(LinkKey::from_comment("smm:a:hub:tcp:22").is_some());
    }
}
