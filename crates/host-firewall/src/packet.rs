//! The packets that stand for a connection, and whether a rule matches one. `None` is "cannot tell".

use std::net::IpAddr;

use smm_model::Protocol;
use smm_model::mesh::INTERFACE;

use crate::ruleset::{Field, Hook, Test, Value};
use crate::{Flow, Source, Way};

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;
/// One from the range that Linux gives to clients.
const CLIENT_PORT: u16 = 50_123;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    First,
    Reply,
    Later,
}

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub flow: &'a Flow,
    pub stage: Stage,
    pub hook: Hook,
    /// Whether some rule may have marked it.
    pub is_marked: bool,
}

enum Fact<'a> {
    Word(&'a str),
    Number(u64),
    Address(Source),
    Unknown,
}

impl<'a> Packet<'a> {
    /// Each packet at each hook that it meets, in order.
    pub fn journey(flow: &'a Flow, is_marked: bool) -> impl Iterator<Item = Self> {
        [Stage::First, Stage::Reply, Stage::Later].into_iter().flat_map(move |stage| {
            let hooks: &[Hook] = match (flow.way, stage) {
                (Way::Forwarded | Way::Relayed, _) => {
                    &[Hook::Prerouting, Hook::Forward, Hook::Postrouting]
                }
                (Way::Delivered, Stage::Reply) => &[Hook::Output, Hook::Postrouting],
                (Way::Delivered, _) => &[Hook::Prerouting, Hook::Input],
            };
            hooks.iter().map(move |&hook| Self { flow, stage, hook, is_marked })
        })
    }

    pub fn matches(&self, tests: &[Test]) -> Option<bool> {
        all(tests.iter().map(|test| self.passes(test)))
    }

    fn passes(&self, test: &Test) -> Option<bool> {
        match test {
            Test::Among(fields, rows) => {
                let facts: Vec<_> = fields.iter().map(|field| self.fact(*field)).collect();
                any(rows.iter().map(|row| all(facts.iter().zip(row).map(|(f, v)| f.is(v)))))
            }
            Test::Flags(mask, set) => {
                let flags = match self.stage {
                    Stage::First => SYN,
                    Stage::Reply => SYN | ACK,
                    Stage::Later => ACK,
                };
                Some(flags & mask == *set)
            }
            Test::Not(test) => self.passes(test).map(|passes| !passes),
            Test::Any(tests) => any(tests.iter().map(|test| self.passes(test))),
            Test::Always(passes) => Some(*passes),
            Test::Unknown => None,
        }
    }

    fn fact(&self, field: Field) -> Fact<'a> {
        let Flow { way, interface, source, destination, protocol, port } = self.flow;
        let is_reply = self.stage == Stage::Reply;
        let is_of_client =
            is_reply != matches!(field, Field::Source | Field::SourceType | Field::SourcePort);
        let is_own = *way == Way::Delivered && is_reply;
        match field {
            Field::Family => Fact::Word(if destination.is_ipv4() { "ipv4" } else { "ipv6" }),
            Field::In if is_own => Fact::Word(""),
            Field::Out if matches!(self.hook, Hook::Prerouting | Hook::Input) => Fact::Word(""),
            Field::In if *way == Way::Relayed && !is_reply => Fact::Word(INTERFACE),
            Field::Out if *way == Way::Relayed && is_reply => Fact::Word(INTERFACE),
            Field::In | Field::Out => Fact::Word(interface),
            Field::Source | Field::Destination => {
                Fact::Address(if is_of_client { *source } else { Source::Address(*destination) })
            }
            Field::SourceType | Field::DestinationType => {
                let is_local = !is_of_client && *way == Way::Delivered;
                Fact::Word(if is_local { "local" } else { "unicast" })
            }
            Field::Protocol if *protocol == Protocol::Ping => Fact::Word("icmp"),
            Field::Protocol => Fact::Word(protocol.as_str()),
            Field::SourcePort | Field::DestinationPort => {
                Fact::Number(if is_of_client { CLIENT_PORT } else { port.get() }.into())
            }
            Field::State if self.stage == Stage::First => Fact::Word("new"),
            Field::State => Fact::Word("established"),
            Field::Direction => Fact::Word(if is_reply { "reply" } else { "original" }),
            Field::PacketType => Fact::Word("host"),
            Field::Mark if !self.is_marked => Fact::Number(0),
            Field::Mark | Field::Unknown => Fact::Unknown,
        }
    }
}

impl Fact<'_> {
    fn is(&self, value: &Value) -> Option<bool> {
        match (self, value) {
            (Self::Word(word), Value::Word(other)) => Some(word == other),
            (Self::Word(word), Value::Prefix(prefix)) => Some(word.starts_with(prefix)),
            (Self::Number(n), Value::Numbers(low, high)) => Some((low..=high).contains(&n)),
            (Self::Address(Source::Address(address)), Value::Addresses(low, high)) => {
                Some((low..=high).contains(&address))
            }
            (Self::Address(_), Value::Addresses(low, high)) if is_all(*low, *high) => Some(true),
            (Self::Address(Source::Stranger), _) => Some(false),
            _ => None,
        }
    }
}

fn is_all(low: IpAddr, high: IpAddr) -> bool {
    low.is_unspecified()
        && match high {
            IpAddr::V4(high) => high.to_bits() == u32::MAX,
            IpAddr::V6(high) => high.to_bits() == u128::MAX,
        }
}

fn all(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut so_far = Some(true);
    for answer in answers {
        match answer {
            Some(false) => return answer,
            Some(true) => {}
            None => so_far = None,
        }
    }
    so_far
}

fn any(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    all(answers.map(|answer| answer.map(|yes| !yes))).map(|none| !none)
}
