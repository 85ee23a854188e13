//! The parts of a rule.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use netlink_packet_core::DefaultNla;
use nix::libc::{
    IFNAMSIZ, NF_DROP, NFPROTO_IPV4, NFT_CMP_EQ, NFT_CMP_GTE, NFT_CMP_LT, NFT_CMP_LTE, NFT_CMP_NEQ,
    NFT_CT_BYTES, NFT_CT_DIRECTION, NFT_CT_DST_IP, NFT_CT_MARK, NFT_CT_PROTO_DST, NFT_CT_PROTOCOL,
    NFT_CT_SRC_IP, NFT_CT_STATE, NFT_DYNSET_OP_UPDATE, NFT_META_IIFNAME, NFT_META_L4PROTO,
    NFT_META_MARK, NFT_META_NFPROTO, NFT_NAT_DNAT, NFT_PAYLOAD_NETWORK_HEADER,
    NFT_PAYLOAD_TRANSPORT_HEADER, NFT_REG_1, NFT_REG_VERDICT, NFT_REG32_01, NFT_REG32_02,
    NFT_REJECT_TCP_RST,
};
use smm_model::{Protocol, Service, Time};

use crate::netlink::{nested, text};

pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;
pub const STATE_INVALID: u32 = 1;
pub const STATE_NEW: u32 = 8;
const ECHO_REQUEST: u8 = 8;
const META_TIME: i32 = 30;

pub type Expressions = Vec<DefaultNla>;

#[derive(Clone, Copy)]
pub enum Address {
    Source,
    Destination,
    /// Of the connection's first packet, before any NAT.
    Client,
    Server,
}

/// What a set is asked about.
#[derive(Clone, Copy)]
pub enum Key {
    IpVersion,
    Protocol,
    Address(Address),
    /// The packet's source, with the connection's client or server.
    SourceAnd(Address),
    /// With the connection's protocol, and the port that its first packet went to.
    Connection(Address),
    /// With the packet's own protocol and source port.
    FromPort(Address),
    ToPort(Address),
}

impl Key {
    pub fn is_among(self, set: &str) -> Expressions {
        [self.load(), vec![expression("lookup", &[text(1, set), register(2)])]].concat()
    }

    /// Adds it, or starts its timeout afresh.
    pub fn note_in(self, set: &str) -> Expressions {
        self.update(set, &[])
    }

    /// Matches so many packets at once for each key, and then one a minute.
    pub fn is_within_quota(self, set: &str, burst: i32) -> Expressions {
        let rate = [long(1, 1), long(2, 60), number(3, burst)];
        self.update(set, &[nested(7, &[text(1, "limit"), nested(2, &rate)])])
    }

    fn update(self, set: &str, more: &[DefaultNla]) -> Expressions {
        let update = [&[text(1, set), number(3, NFT_DYNSET_OP_UPDATE), register(4)], more].concat();
        [self.load(), vec![expression("dynset", &update)]].concat()
    }

    fn load(self) -> Expressions {
        let (second, third) = (number(1, NFT_REG32_01), number(1, NFT_REG32_02));
        let with_port = |address: Address, offset| {
            let port = [
                third.clone(),
                number(2, NFT_PAYLOAD_TRANSPORT_HEADER),
                number(3, offset),
                number(4, 2),
            ];
            let protocol = [second.clone(), number(2, NFT_META_L4PROTO)];
            vec![address.load(), expression("meta", &protocol), expression("payload", &port)]
        };
        match self {
            Self::IpVersion => vec![meta(NFT_META_NFPROTO)],
            Self::Protocol => vec![payload(NFT_PAYLOAD_NETWORK_HEADER, 9, 1)],
            Self::Address(address) => vec![address.load()],
            Self::SourceAnd(end) => vec![Address::Source.load(), end.load_into(second)],
            Self::FromPort(address) => with_port(address, 0),
            Self::ToPort(address) => with_port(address, 2),
            Self::Connection(address) => vec![
                address.load(),
                expression("ct", &[second, number(2, NFT_CT_PROTOCOL)]),
                expression(
                    "ct",
                    &[third, number(2, NFT_CT_PROTO_DST), DefaultNla::new(3, vec![0])],
                ),
            ],
        }
    }
}

impl Address {
    pub fn is(self, address: Ipv4Addr) -> Expressions {
        vec![self.load(), compare(NFT_CMP_EQ, &address.octets())]
    }

    pub fn is_not(self, address: Ipv4Addr) -> Expressions {
        vec![self.load(), compare(NFT_CMP_NEQ, &address.octets())]
    }

    pub fn is_in(self, network: Ipv4Net) -> Expressions {
        let masked = bitwise(&network.netmask().octets(), &[0; 4]);
        vec![self.load(), masked, compare(NFT_CMP_EQ, &network.network().octets())]
    }

    pub fn is_among(self, set: &str) -> Expressions {
        Key::Address(self).is_among(set)
    }

    fn load(self) -> DefaultNla {
        self.load_into(register(1))
    }

    fn load_into(self, place: DefaultNla) -> DefaultNla {
        let original =
            |key| expression("ct", &[place.clone(), number(2, key), DefaultNla::new(3, vec![0])]);
        let header = |offset| {
            expression(
                "payload",
                &[
                    place.clone(),
                    number(2, NFT_PAYLOAD_NETWORK_HEADER),
                    number(3, offset),
                    number(4, 4),
                ],
            )
        };
        match self {
            Self::Source => header(12),
            Self::Destination => header(16),
            Self::Client => original(NFT_CT_SRC_IP),
            Self::Server => original(NFT_CT_DST_IP),
        }
    }
}

/// In a table of the family `inet`, this goes before any match of an address.
pub fn is_ipv4() -> Expressions {
    vec![meta(NFT_META_NFPROTO), compare(NFT_CMP_EQ, &[NFPROTO_IPV4 as u8])]
}

pub fn comes_by(interface: &str) -> Expressions {
    let mut name = interface.as_bytes().to_vec();
    name.resize(IFNAMSIZ, 0);
    vec![meta(NFT_META_IIFNAME), compare(NFT_CMP_EQ, &name)]
}

pub fn is_request() -> Expressions {
    vec![conntrack(NFT_CT_DIRECTION), compare(NFT_CMP_EQ, &[0])]
}

pub fn is_reply() -> Expressions {
    vec![conntrack(NFT_CT_DIRECTION), compare(NFT_CMP_EQ, &[1])]
}

pub fn has_state(state: u32) -> Expressions {
    has_any(NFT_CT_STATE, state)
}

pub fn has_connection_mark(bit: u32) -> Expressions {
    has_any(NFT_CT_MARK, bit)
}

/// A rule with this has the kernel count the bytes of each connection.
pub fn asks_for_bytes() -> Expressions {
    vec![conntrack(NFT_CT_BYTES), compare(NFT_CMP_EQ, &[0; 8])]
}

/// By the wall clock.
pub fn is_before(end: Time) -> Expressions {
    let in_order = [register(1), register(2), number(3, 1), number(4, 8), number(5, 8)];
    let nanoseconds = end.millis().saturating_mul(1_000_000).to_be_bytes();
    vec![meta(META_TIME), expression("byteorder", &in_order), compare(NFT_CMP_LT, &nanoseconds)]
}

/// Counted from the start of the TCP or UDP header.
pub fn has_at(offset: i32, bytes: &[u8]) -> Expressions {
    vec![
        payload(NFT_PAYLOAD_TRANSPORT_HEADER, offset, bytes.len() as i32),
        compare(NFT_CMP_EQ, bytes),
    ]
}

/// For a service of one protocol.
pub fn is_for(service: Service) -> Expressions {
    let (protocol, ports) = (service.protocol(), service.port());
    let rest = match protocol.has_ports() {
        true if ports.single().is_some() => has_at(2, &ports.first().to_be_bytes()),
        true => vec![
            payload(NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2),
            compare(NFT_CMP_GTE, &ports.first().to_be_bytes()),
            compare(NFT_CMP_LTE, &ports.last().to_be_bytes()),
        ],
        false => {
            vec![payload(NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1), compare(NFT_CMP_EQ, &[ECHO_REQUEST])]
        }
    };
    [is_of(protocol), rest].concat()
}

/// Of the TCP flags in `mask`, just those in `set`.
pub fn has_flags(mask: u8, set: u8) -> Expressions {
    let flags = payload(NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1);
    [is_of(Protocol::Tcp), vec![flags, bitwise(&[mask], &[0]), compare(NFT_CMP_EQ, &[set])]]
        .concat()
}

pub fn set_mark(mark: u32) -> Expressions {
    vec![immediate(&mark.to_ne_bytes()), store_mark()]
}

/// Sets the bits of `mask` to `bits`.
pub fn change_mark(mask: u32, bits: u32) -> Expressions {
    vec![meta(NFT_META_MARK), bitwise(&(!mask).to_ne_bytes(), &bits.to_ne_bytes()), store_mark()]
}

pub fn change_connection_mark(mask: u32, bits: u32) -> Expressions {
    let store = expression("ct", &[number(2, NFT_CT_MARK), register(4)]);
    vec![conntrack(NFT_CT_MARK), bitwise(&(!mask).to_ne_bytes(), &bits.to_ne_bytes()), store]
}

/// The kernel never raises it.
pub fn lower_mss(mss: u16) -> Expressions {
    let option = [DefaultNla::new(2, vec![2]), number(3, 2), number(4, 2), number(6, 1)];
    vec![
        immediate(&mss.to_be_bytes()),
        expression("exthdr", &[&option[..], &[register(7)]].concat()),
    ]
}

pub fn dnat(to: Ipv4Addr) -> Expressions {
    let nat = [number(1, NFT_NAT_DNAT), number(2, NFPROTO_IPV4), register(3)];
    vec![immediate(&to.octets()), expression("nat", &nat)]
}

pub fn count() -> Expressions {
    vec![expression("counter", &[])]
}

pub fn masquerade() -> Expressions {
    vec![expression("masq", &[])]
}

pub fn reset() -> Expressions {
    vec![expression("reject", &[number(1, NFT_REJECT_TCP_RST)])]
}

pub fn discard() -> Expressions {
    verdict(NF_DROP, None)
}

/// With a chain for a jump or a goto.
pub fn verdict(code: i32, chain: Option<&str>) -> Expressions {
    let parts = Vec::from_iter([number(1, code)].into_iter().chain(chain.map(|it| text(2, it))));
    vec![expression("immediate", &[number(1, NFT_REG_VERDICT), nested(2, &[nested(2, &parts)])])]
}

pub(super) fn long(kind: u16, value: u64) -> DefaultNla {
    DefaultNla::new(kind, value.to_be_bytes().into())
}

pub(super) fn number(kind: u16, value: i32) -> DefaultNla {
    DefaultNla::new(kind, value.to_be_bytes().into())
}

pub(super) fn value(kind: u16, bytes: &[u8]) -> DefaultNla {
    nested(kind, &[DefaultNla::new(1, bytes.into())])
}

pub fn is_of(protocol: Protocol) -> Expressions {
    vec![meta(NFT_META_L4PROTO), compare(NFT_CMP_EQ, &[protocol.number()])]
}

fn has_any(key: i32, bits: u32) -> Expressions {
    vec![conntrack(key), bitwise(&bits.to_ne_bytes(), &[0; 4]), compare(NFT_CMP_NEQ, &[0; 4])]
}

fn conntrack(key: i32) -> DefaultNla {
    expression("ct", &[register(1), number(2, key)])
}

fn meta(key: i32) -> DefaultNla {
    expression("meta", &[register(1), number(2, key)])
}

fn store_mark() -> DefaultNla {
    expression("meta", &[number(2, NFT_META_MARK), register(3)])
}

fn payload(base: i32, offset: i32, length: i32) -> DefaultNla {
    expression("payload", &[register(1), number(2, base), number(3, offset), number(4, length)])
}

fn immediate(bytes: &[u8]) -> DefaultNla {
    expression("immediate", &[register(1), value(2, bytes)])
}

fn bitwise(mask: &[u8], xor: &[u8]) -> DefaultNla {
    let length = number(3, mask.len() as i32);
    expression("bitwise", &[register(1), register(2), length, value(4, mask), value(5, xor)])
}

fn compare(operator: i32, bytes: &[u8]) -> DefaultNla {
    expression("cmp", &[register(1), number(2, operator), value(3, bytes)])
}

fn register(kind: u16) -> DefaultNla {
    number(kind, NFT_REG_1)
}

fn expression(name: &str, data: &[DefaultNla]) -> DefaultNla {
    nested(1, &[text(1, name), nested(2, data)])
}
