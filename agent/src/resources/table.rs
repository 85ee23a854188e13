//! The nftables table that sends connections on.
//!
//! ```text
//! chain send_on { type nat hook prerouting priority -150
//!     iifname smm0 ip daddr RESOURCE tcp dport PORTS ip saddr @SOURCES dnat to TARGET
//!     iifname smm0 ip daddr != OWN tcp flags ack / syn,rst,ack reject with tcp reset
//!     iifname smm0 ip daddr != OWN drop }
//! chain let_through { type filter hook prerouting priority 1000
//!     iifname smm0 ip daddr != OWN ct original ip daddr MESH meta mark set mark | MARK
//!     ct direction reply ip daddr != OWN (ct original from MESH to MESH) meta mark set mark | MARK }
//! chain fit { type filter hook forward priority -150
//!     tcp flags syn / syn (ct original from MESH to MESH but OWN) tcp option maxseg size set MSS }
//! chain as_this_node { type nat hook postrouting priority 90
//!     (ct original from MESH but OWN to MESH but OWN) masquerade }
//! ```
//!
//! The mark also goes on what the host's own NAT sends on from the node's address, so a container's
//! published port stays in reach.

use std::collections::BTreeMap;

use anyhow::Result;
use nix::libc::{NF_INET_FORWARD, NF_INET_POST_ROUTING, NF_INET_PRE_ROUTING};
use smm_host_firewall::RESOURCES_TABLE;
use smm_model::mesh::INTERFACE;

use super::plan::{Plan, Served};
use smm_daemon::nftables::expressions::Address::{Client, Destination, Server, Source};
use smm_daemon::nftables::expressions::{
    ACK, RST, SYN, change_mark, comes_by, discard, dnat, has_flags, is_for, is_reply, lower_mss,
    masquerade, reset,
};
use smm_daemon::nftables::{self, Table};

/// The bit of a packet's mark that takes it through the fence.
pub const MARK: u32 = 0x0100_0000;
const IP_AND_TCP_HEADERS: u16 = 40;

pub fn write(Plan { own, bounds, mtu, served }: &Plan) -> Result<()> {
    let mut table = Table::new(RESOURCES_TABLE);
    let (from_mesh, passes_by) = (comes_by(INTERFACE), Destination.is_not(*own));
    let is_of_mesh = [Client.is_in(bounds.mesh), Server.is_in(bounds.mesh)].concat();
    let is_of_resource = [is_of_mesh.clone(), Client.is_not(*own), Server.is_not(*own)].concat();

    table.chain("send_on", "nat", NF_INET_PRE_ROUTING, -150);
    let mut sets = BTreeMap::new();
    for (address, Served { target, openings }) in served {
        for (service, sources) in openings {
            let name = format!("sources{}", sets.len());
            let set = sets.entry(sources).or_insert_with(|| {
                table.set(&name, sources);
                name
            });
            let link = [Destination.is(*address), is_for(*service), Source.is_among(set)].concat();
            table.rule("send_on", &[&from_mesh, &link, &dnat(target.address)]);
        }
    }
    table.rule("send_on", &[&from_mesh, &passes_by, &has_flags(SYN | RST | ACK, ACK), &reset()]);
    table.rule("send_on", &[&from_mesh, &passes_by, &discard()]);

    // A cloud's firewall may keep "fragmentation needed" from the resource.
    table.chain("fit", "filter", NF_INET_FORWARD, -150);
    let mss = lower_mss(mtu - IP_AND_TCP_HEADERS);
    table.rule("fit", &[&has_flags(SYN, SYN), &is_of_resource, &mss]);

    table.chain("as_this_node", "nat", NF_INET_POST_ROUTING, 90);
    table.rule("as_this_node", &[&is_of_resource, &masquerade()]);

    // Last, after other tables have overwritten the mark. It is also written last, so that the
    // fence passes nothing while a table that takes several transactions is half made.
    table.chain("let_through", "filter", NF_INET_PRE_ROUTING, 1000);
    let mark = change_mark(MARK, MARK);
    table.rule("let_through", &[&from_mesh, &passes_by, &Server.is_in(bounds.mesh), &mark]);
    table.rule("let_through", &[&is_reply(), &passes_by, &is_of_mesh, &mark]);
    table.write()
}

/// The sets are constant, so it changes with anything in the table.
pub fn fingerprint() -> Result<Vec<u64>> {
    nftables::fingerprint(RESOURCES_TABLE)
}

/// True if it was there.
pub fn remove() -> Result<bool> {
    nftables::remove(RESOURCES_TABLE)
}
