//! Ports, and ranges of them.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(try_from = "i64")]
#[cfg_attr(feature = "schema", schema(value_type = u16, example = 22))]
pub struct Port(NonZeroU16);

/// One port or a range. In JSON it is like `22` or `"30000-32767"`, and [`Self::NONE`] is `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRange {
    first: u16,
    last: u16,
}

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

impl PortRange {
    /// That of `ping` and `all`, which name no port.
    pub const NONE: Self = Self { first: 0, last: 0 };
    pub(crate) const FIRST: Self = Self { first: 1, last: 1 };
    pub const EVERY: Self = Self { first: 1, last: u16::MAX };

    /// `None` if that is no port at all.
    pub fn new(first: u16, last: u16) -> Option<Self> {
        (0 < first && first <= last).then_some(Self { first, last })
    }

    pub fn first(self) -> u16 {
        self.first
    }

    pub fn last(self) -> u16 {
        self.last
    }

    pub fn is_none(&self) -> bool {
        *self == Self::NONE
    }

    pub fn single(self) -> Option<Port> {
        NonZeroU16::new(self.first).filter(|_| self.first == self.last).map(Port)
    }

    pub fn count(self) -> usize {
        usize::from(self.last - self.first) + 1
    }

    pub fn each(self) -> impl Iterator<Item = Self> {
        (self.first..=self.last).map(|port| Self { first: port, last: port })
    }

    pub fn contains(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(Self { first, last })
    }
}

impl From<Port> for PortRange {
    fn from(port: Port) -> Self {
        Self { first: port.get(), last: port.get() }
    }
}

impl FromStr for PortRange {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('-') {
            Some(("", "")) => Ok(Self::NONE),
            None | Some(("", _)) => text.parse::<Port>().map(Self::from),
            Some((first, last)) => {
                let (first, last): (Port, Port) = (first.parse()?, last.parse()?);
                Self::new(first.get(), last.get()).ok_or_else(|| {
                    Invalid::new(
                        "ports",
                        text,
                        &format!("put the lower port first: {last}-{first}"),
                    )
                })
            }
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.single() {
            Some(port) => port.fmt(f),
            None if self.is_none() => f.pad("-"),
            None => f.pad(&format!("{}-{}", self.first, self.last)),
        }
    }
}

impl Serialize for PortRange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.single() {
            Some(port) => port.serialize(serializer),
            None if self.is_none() => serializer.serialize_none(),
            None => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for PortRange {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let read = match serde_json::Value::deserialize(from)? {
            serde_json::Value::Null => Ok(Self::NONE),
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        };
        read.map_err(serde::de::Error::custom)
    }
}

#[cfg(feature = "schema")]
impl utoipa::PartialSchema for PortRange {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, Type, schema::SchemaType};
        ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::Integer, Type::String, Type::Null]))
            .description(Some(
                "A port, a range like `\"30000-32767\"`, or `null` for `ping` and `all`.",
            ))
            .into()
    }
}

#[cfg(feature = "schema")]
impl utoipa::ToSchema for PortRange {}
