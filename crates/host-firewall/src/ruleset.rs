//! What nft's and iptables' rules have in common, as far as it decides a connection's fate.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    /// `ip`, `ip6` or `inet`.
    pub(crate) family: String,
    pub(crate) name: String,
    /// The iptables program that manages it, if one does.
    pub(crate) program: Option<String>,
    pub(crate) chains: BTreeMap<String, Chain>,
    /// Those that include `smm0`.
    pub(crate) mesh_flowtables: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chain {
    pub hook: Option<Hook>,
    pub drops_by_default: bool,
    /// Such a chain sees only a connection's first packet.
    pub is_nat: bool,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hook {
    Prerouting,
    Input,
    Forward,
    Output,
    Postrouting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    /// How an operator finds it.
    pub label: String,
    pub tests: Vec<Test>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Accept,
    Drop,
    Return,
    Jump(String),
    Goto(String),
    Redirect,
    SetMark,
    /// Hands the packet to a program, or to a target that is not known here.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Test {
    /// The fields together equal one of the rows.
    Among(Vec<Field>, Vec<Vec<Value>>),
    /// Of the TCP flags in the first, exactly those in the second are set.
    Flags(u8, u8),
    Not(Box<Test>),
    Any(Vec<Test>),
    /// A limit, say, which one connection is taken to be under.
    Always(bool),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    Family,
    In,
    Out,
    Source,
    Destination,
    SourceType,
    DestinationType,
    Protocol,
    SourcePort,
    DestinationPort,
    State,
    Direction,
    PacketType,
    Mark,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Word(String),
    Prefix(String),
    Numbers(u64, u64),
    Addresses(IpAddr, IpAddr),
    Unknown,
}

impl Test {
    pub fn one_of(field: Field, values: impl IntoIterator<Item = Value>) -> Self {
        Self::Among(vec![field], values.into_iter().map(|value| vec![value]).collect())
    }

    pub fn is(field: Field, word: &str) -> Self {
        Self::one_of(field, [Value::Word(word.into())])
    }

    pub fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }
}

impl Value {
    /// One value of a field, as either tool writes it. `wildcard` ends an interface's prefix.
    pub fn parse(field: Field, text: &str, wildcard: char) -> Self {
        let number = |text: &str| match text.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => text.parse().ok(),
        };
        let parsed = match field {
            Field::In | Field::Out => Some(match text.strip_suffix(wildcard) {
                Some(prefix) => Self::Prefix(prefix.into()),
                None => Self::Word(text.into()),
            }),
            Field::Source | Field::Destination => match text.parse::<IpNet>() {
                Ok(net) => Some(Self::Addresses(net.network(), net.broadcast())),
                Err(_) => {
                    let (low, high) = text.split_once('-').unwrap_or((text, text));
                    low.parse().ok().zip(high.parse().ok()).map(|(a, b)| Self::Addresses(a, b))
                }
            },
            Field::SourcePort | Field::DestinationPort | Field::Mark => {
                let (low, high) = text.split_once([':', '-']).unwrap_or((text, text));
                number(low).zip(number(high)).map(|(low, high)| Self::Numbers(low, high))
            }
            Field::Protocol if text == "6" => Some(Self::Word("tcp".into())),
            Field::Protocol if text == "17" => Some(Self::Word("udp".into())),
            Field::PacketType if text == "unicast" => Some(Self::Word("host".into())),
            _ => Some(Self::Word(text.to_ascii_lowercase())),
        };
        parsed.unwrap_or(Self::Unknown)
    }
}

impl Hook {
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.to_ascii_lowercase().into()).ok()
    }
}

pub fn tcp_flag(name: &str) -> Option<u8> {
    let names = ["fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"];
    match name.to_ascii_lowercase().as_str() {
        "none" => Some(0),
        "all" => Some(0x3f),
        name => names.iter().position(|known| *known == name).map(|bit| 1 << bit),
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.family, self.name)
    }
}
