//! The parts of an nftables rule. The attributes' numbers are those of `linux/netfilter/nf_tables.h`.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use netlink_packet_core::DefaultNla;
use nix::libc::{
    IFNAMSIZ, NF_DROP, NFPROTO_IPV4, NFT_CMP_EQ, NFT_CMP_GTE, NFT_CMP_LTE, NFT_CMP_NEQ,
    NFT_CT_DIRECTION, NFT_CT_DST_IP, NFT_CT_SRC_IP, NFT_META_IIFNAME, NFT_META_L4PROTO,
    NFT_META_MARK, NFT_NAT_DNAT, NFT_PAYLOAD_NETWORK_HEADER, NFT_PAYLOAD_TRANSPORT_HEADER,
    NFT_REG_1, NFT_REG_VERDICT, NFT_REJECT_TCP_RST,
};
use smm_daemon::netlink::{nested, text};
use smm_model::{Protocol, Service};

pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;
const ECHO_REQUEST: u8 = 8;

pub type Expressions = Vec<DefaultNla>;

#[derive(Clone, Copy)]
pub enum Address {
    Source,
    Destination,
    /// Of the connection's first packet, before any NAT.
    Client,
    Server,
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
        vec![self.load(), expression("lookup", &[text(1, set), register(2)])]
    }

    fn load(self) -> DefaultNla {
        let original =
            |key| expression("ct", &[register(1), number(2, key), DefaultNla::new(3, vec![0])]);
        match self {
            Self::Source => payload(NFT_PAYLOAD_NETWORK_HEADER, 12, 4),
            Self::Destination => payload(NFT_PAYLOAD_NETWORK_HEADER, 16, 4),
            Self::Client => original(NFT_CT_SRC_IP),
            Self::Server => original(NFT_CT_DST_IP),
        }
    }
}

pub fn comes_by(interface: &str) -> Expressions {
    let mut name = interface.as_bytes().to_vec();
    name.resize(IFNAMSIZ, 0);
    vec![meta(NFT_META_IIFNAME), compare(NFT_CMP_EQ, &name)]
}

pub fn is_reply() -> Expressions {
    vec![expression("ct", &[register(1), number(2, NFT_CT_DIRECTION)]), compare(NFT_CMP_EQ, &[1])]
}

/// For a service of one protocol.
pub fn is_for(service: Service) -> Expressions {
    let (protocol, ports) = (service.protocol(), service.port());
    let rest = match protocol.has_ports() {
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

pub fn add_to_mark(bit: u32) -> Expressions {
    vec![meta(NFT_META_MARK), bitwise(&(!bit).to_ne_bytes(), &bit.to_ne_bytes()), store_mark()]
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

pub fn masquerade() -> Expressions {
    vec![expression("masq", &[])]
}

pub fn reset() -> Expressions {
    vec![expression("reject", &[number(1, NFT_REJECT_TCP_RST)])]
}

pub fn discard() -> Expressions {
    let verdict = nested(2, &[nested(2, &[number(1, NF_DROP)])]);
    vec![expression("immediate", &[number(1, NFT_REG_VERDICT), verdict])]
}

pub fn number(kind: u16, value: i32) -> DefaultNla {
    DefaultNla::new(kind, value.to_be_bytes().into())
}

pub fn value(kind: u16, bytes: &[u8]) -> DefaultNla {
    nested(kind, &[DefaultNla::new(1, bytes.into())])
}

fn is_of(protocol: Protocol) -> Expressions {
    vec![meta(NFT_META_L4PROTO), compare(NFT_CMP_EQ, &[protocol.number()])]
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
