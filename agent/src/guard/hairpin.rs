//! Lets the node reach a container's published port by its own mesh address.
//!
//! The container's answers come in by a bridge, where the guard would block them. This rule marks
//! them once DNAT is undone. Nobody can forge such a packet: the kernel drops one that arrives with
//! a source address of its own. The rule only opens, so losing it exposes nothing.
//!
//! ```text
//! table ip smm_agent { chain hairpin {
//!     type filter hook input priority 1000; ip saddr ADDRESS ip daddr ADDRESS meta mark set MARK
//! } }
//! ```
//!
//! It is written over netlink, since a node need not have `nft`.

use std::io;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLM_F_ACK, NLM_F_CREATE};
use nix::libc::{
    NETLINK_NETFILTER, NF_INET_LOCAL_IN, NFNL_MSG_BATCH_BEGIN, NFNL_MSG_BATCH_END,
    NFNL_SUBSYS_NFTABLES, NFPROTO_IPV4, NFT_CMP_EQ, NFT_META_MARK, NFT_MSG_DELTABLE,
    NFT_MSG_GETRULE, NFT_MSG_NEWCHAIN, NFT_MSG_NEWRULE, NFT_MSG_NEWTABLE,
    NFT_PAYLOAD_NETWORK_HEADER, NFT_REG_1,
};
use smm_daemon::netlink::{self, Request, bytes_of, nested, text};
use smm_host_firewall::AGENT_TABLE;

pub const MARK: u32 = 0x736d_6d30;
const CHAIN: &str = "hairpin";
const PRIORITY: i32 = 1000;
const SOURCE_OFFSET: i32 = 12;
const DESTINATION_OFFSET: i32 = 16;

pub fn mend(address: Ipv4Addr) -> Result<()> {
    if stands(address)? {
        return Ok(());
    }
    let table = || text(1, AGENT_TABLE);
    let hook = nested(4, &[number(1, NF_INET_LOCAL_IN), number(2, PRIORITY)]);
    let batch = [
        request(NFT_MSG_NEWTABLE, &[table()]),
        request(NFT_MSG_DELTABLE, &[table()]),
        request(NFT_MSG_NEWTABLE, &[table()]),
        request(NFT_MSG_NEWCHAIN, &[table(), text(3, CHAIN), hook, text(7, "filter")]),
        request(NFT_MSG_NEWRULE, &[table(), text(2, CHAIN), nested(4, &expressions(address))]),
    ];
    commit(batch).with_context(|| format!("cannot write the nftables table {AGENT_TABLE}"))
}

pub fn stands(address: Ipv4Addr) -> Result<bool> {
    let Request { kind, payload, .. } =
        request(NFT_MSG_GETRULE, &[text(1, AGENT_TABLE), text(2, CHAIN)]);
    let names_it =
        |rule: &[u8]| Ok(rule.windows(4).any(|bytes| bytes == address.octets()).then_some(()));
    let rules = netlink::dump(NETLINK_NETFILTER as isize, kind, payload, names_it);
    Ok(!rules.context("cannot list nftables rules")?.is_empty())
}

/// True if it was there. A kernel without nftables never had it.
pub fn remove() -> Result<bool> {
    use nix::libc::{ENOENT, EOPNOTSUPP, EPROTONOSUPPORT};
    match commit([request(NFT_MSG_DELTABLE, &[text(1, AGENT_TABLE)])]) {
        Err(e) if matches!(e.raw_os_error(), Some(ENOENT | EOPNOTSUPP | EPROTONOSUPPORT)) => {
            Ok(false)
        }
        done => done.map(|()| true).with_context(|| format!("cannot remove {AGENT_TABLE}")),
    }
}

/// The attributes' numbers are those of `linux/netfilter/nf_tables.h`.
fn expressions(address: Ipv4Addr) -> Vec<DefaultNla> {
    let expression = |name, data: &[DefaultNla]| nested(1, &[text(1, name), nested(2, data)]);
    let value = |kind, bytes: [u8; 4]| nested(kind, &[DefaultNla::new(1, bytes.into())]);
    let is_own = |offset| {
        let field = [NFT_REG_1, NFT_PAYLOAD_NETWORK_HEADER, offset, 4];
        let field: Vec<_> = (1..).zip(field).map(|(kind, it)| number(kind, it)).collect();
        let equal = [number(1, NFT_REG_1), number(2, NFT_CMP_EQ), value(3, address.octets())];
        [expression("payload", &field), expression("cmp", &equal)]
    };
    let mark = [
        expression("immediate", &[number(1, NFT_REG_1), value(2, MARK.to_ne_bytes())]),
        expression("meta", &[number(2, NFT_META_MARK), number(3, NFT_REG_1)]),
    ];
    [is_own(SOURCE_OFFSET), is_own(DESTINATION_OFFSET), mark].concat()
}

fn commit(requests: impl IntoIterator<Item = Request>) -> io::Result<()> {
    let bound = |kind: i32| Request {
        kind: kind as u16,
        flags: 0,
        payload: vec![0, 0, 0, NFNL_SUBSYS_NFTABLES as u8],
    };
    let mut batch = vec![bound(NFNL_MSG_BATCH_BEGIN)];
    batch.extend(requests.into_iter().chain([bound(NFNL_MSG_BATCH_END)]));
    netlink::ask(NETLINK_NETFILTER as isize, &batch).map(drop)
}

fn request(message: i32, attributes: &[DefaultNla]) -> Request {
    Request {
        kind: (NFNL_SUBSYS_NFTABLES << 8 | message) as u16,
        flags: NLM_F_ACK | if message == NFT_MSG_DELTABLE { 0 } else { NLM_F_CREATE },
        payload: [vec![NFPROTO_IPV4 as u8, 0, 0, 0], bytes_of(&attributes)].concat(),
    }
}

fn number(kind: u16, value: i32) -> DefaultNla {
    DefaultNla::new(kind, value.to_be_bytes().into())
}
