//! What a Link carries: a protocol and its ports.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Invalid, Port, PortRange, serde_as_text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(rename_all = "lowercase"))]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Ping,
    /// Every TCP and UDP port, and ping.
    All,
}

/// Such as `tcp/22`, `udp/30000-32767`, `ping` or `all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(try_from = "Fields")]
pub struct Service {
    protocol: Protocol,
    port: PortRange,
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
            Self::Ping => "ping",
            Self::All => "all",
        }
    }

    pub fn has_ports(self) -> bool {
        matches!(self, Self::Tcp | Self::Udp)
    }

    /// Its number in the IP header. No packet has that of `all`.
    pub fn number(self) -> u8 {
        match self {
            Self::Tcp => 6,
            Self::Udp => 17,
            Self::Ping => 1,
            Self::All => 255,
        }
    }
}

impl FromStr for Protocol {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let known = [Self::Tcp, Self::Udp, Self::Ping, Self::All];
        (known.into_iter().find(|it| it.as_str() == text))
            .ok_or_else(|| Invalid::new("protocol", text, "use tcp or udp, or else ping or all"))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(Protocol, Protocol::from_name);

impl Service {
    /// The first in order, as [`Self::ALL`] is the last.
    pub const FIRST: Self = Self { protocol: Protocol::Tcp, port: PortRange::FIRST };
    pub const PING: Self = Self { protocol: Protocol::Ping, port: PortRange::NONE };
    pub const ALL: Self = Self { protocol: Protocol::All, port: PortRange::NONE };

    pub fn new(protocol: Protocol, port: impl Into<PortRange>) -> Result<Self, Invalid> {
        let port = port.into();
        match (protocol.has_ports(), port.is_none()) {
            (true, true) => Err(Invalid(format!("{protocol} needs a port"))),
            (false, false) => Err(Invalid(format!("{protocol} takes no port"))),
            _ => Ok(Self { protocol, port }),
        }
    }

    pub fn protocol(self) -> Protocol {
        self.protocol
    }

    pub fn port(self) -> PortRange {
        self.port
    }

    /// A range, or `all`.
    pub fn is_wide(self) -> bool {
        self.protocol == Protocol::All || self.port.count() > 1
    }

    /// The same traffic, as services of one protocol each.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let every = |protocol| Self { protocol, port: PortRange::EVERY };
        let (parts, count) = match self.protocol {
            Protocol::All => ([every(Protocol::Tcp), every(Protocol::Udp), Self::PING], 3),
            _ => ([self; 3], 1),
        };
        parts.into_iter().take(count)
    }

    pub fn contains(self, other: Self) -> bool {
        self.overlap(other) == Some(other)
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        match (self.protocol, other.protocol) {
            (Protocol::All, _) => Some(other),
            (_, Protocol::All) => Some(self),
            (own, theirs) if own != theirs => None,
            _ => self.port.overlap(other.port).map(|port| Self { port, ..self }),
        }
    }

    /// The parts that are left, lowest first.
    pub fn without(self, holes: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut holes = Vec::from_iter(holes.into_iter().flat_map(Self::parts));
        holes.sort();
        let mut left = Vec::new();
        for part in self.parts() {
            let mut rest = Some(part);
            for hole in &holes {
                let Some((whole, hole)) = rest.and_then(|it| Some((it, it.overlap(*hole)?.port)))
                else {
                    continue;
                };
                left.extend(whole.between(whole.port.first(), hole.first().saturating_sub(1)));
                rest = hole
                    .last()
                    .checked_add(1)
                    .and_then(|next| whole.between(next, whole.port.last()));
            }
            left.extend(rest);
        }
        left
    }

    /// Both as one, if `next` begins where this ends.
    pub fn joined(self, next: Self) -> Option<Self> {
        let follows = self.protocol == next.protocol
            && self.port.last().checked_add(1) == Some(next.port.first());
        self.between(self.port.first(), next.port.last()).filter(|_| follows)
    }

    /// As a command takes it, such as `53 --udp`.
    pub fn operands(self) -> String {
        match self.protocol {
            Protocol::Tcp => self.port.to_string(),
            Protocol::Udp => format!("{} --udp", self.port),
            other => other.to_string(),
        }
    }

    /// The protocol and the port, if it is one port.
    pub fn single(self) -> Option<(Protocol, Port)> {
        Some((self.protocol, self.port.single()?))
    }

    pub(crate) fn between(self, first: u16, last: u16) -> Option<Self> {
        PortRange::new(first, last).map(|port| Self { port, ..self })
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.protocol.has_ports() {
            true => f.pad(&format!("{}/{}", self.protocol, self.port)),
            false => self.protocol.fmt(f),
        }
    }
}

#[derive(Deserialize)]
struct Fields {
    protocol: Protocol,
    #[serde(default)]
    port: PortRange,
}

impl TryFrom<Fields> for Service {
    type Error = Invalid;

    fn try_from(Fields { protocol, port }: Fields) -> Result<Self, Invalid> {
        Self::new(protocol, port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tcp(ports: &str) -> Service {
        Service::new(Protocol::Tcp, ports.parse::<PortRange>().unwrap()).unwrap()
    }

    #[test]
    fn holes_leave_the_rest_of_a_range() {
        let left = |whole: Service, holes: &[Service]| {
            Vec::from_iter(whole.without(holes.to_vec()).iter().map(Service::to_string)).join(" ")
        };
        assert_eq!(
            left(tcp("10-99"), &[tcp("50"), tcp("5-10"), tcp("40-60")]),
            "tcp/11-39 tcp/61-99"
        );
        assert_eq!(
            left(Service::ALL, &[tcp("1"), tcp("65535"), Service::PING]),
            "tcp/2-65534 udp/1-65535"
        );
        assert_eq!(left(Service::ALL, &[tcp("1-65535")]), "udp/1-65535 ping");
        assert_eq!(left(tcp("22"), &[Service::ALL]), "");
    }
}
