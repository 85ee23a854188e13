//! Reads the counters of the table's sets.

use std::net::Ipv4Addr;

use anyhow::Result;
use smm_host_firewall::DIRECT_TABLE;
use smm_model::direct::Lane;
use smm_model::{PortRange, Protocol};

use super::clock::now;
use super::tallies::{Counters, REFUSAL_LIFE};
use crate::direct::{BEGUN, REFUSED, Side};
use smm_daemon::nftables::{self, Element};

/// `None` if there is no table.
pub fn read(own: Ipv4Addr) -> Result<Option<Counters>> {
    let of = |set| -> Result<_> {
        let elements = nftables::elements(DIRECT_TABLE, set)?.into_iter();
        Ok(elements.filter_map(move |it| Some((lane(&it.key, own)?, it))))
    };
    let refusal = |(lane, it): (Lane, Element)| {
        let left = it.left.map_or(REFUSAL_LIFE, |left| left.as_millis() as i64);
        // Each attempt after the first counts twice: as the rule looks it up, and as it renews it.
        (lane, it.packets / 2 + 1, now() - (REFUSAL_LIFE - left).max(0))
    };
    let read = || {
        Ok(Counters {
            bytes: of(Side::Inbound.links().name)?.map(|(lane, it)| (lane, it.bytes)).collect(),
            connections: of(BEGUN.name)?.map(|(lane, it)| (lane, it.packets)).collect(),
            refused: of(REFUSED.name)?.map(refusal).collect(),
        })
    };
    match read() {
        // A kernel without nftables has no table either.
        Err(_) if nftables::fingerprint(DIRECT_TABLE).map_or(true, |it| it.is_empty()) => Ok(None),
        read => read.map(Some),
    }
}

/// Each part of a key is padded to four bytes.
fn lane(key: &[u8], own: Ipv4Addr) -> Option<Lane> {
    let [from, [number, ..], [high, low, ..]] = key.as_chunks::<4>().0 else { return None };
    let protocol = [Protocol::Tcp, Protocol::Udp].into_iter().find(|it| it.number() == *number)?;
    let port = u16::from_be_bytes([*high, *low]);
    Some(Lane {
        from: (*from).into(),
        to: own,
        protocol,
        port: PortRange::new(port, port)?.single()?,
    })
}
