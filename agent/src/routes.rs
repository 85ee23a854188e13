//! Where this machine would send a packet, and what to do if that is the wrong way.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::Result;
use ipnet::Ipv4Net;
use smm_daemon::wireguard::{Interface, Route};
use smm_model::check::Check;
use smm_model::mesh::INTERFACE;

/// Connecting a UDP socket looks up the route, and sends nothing.
pub fn socket_to(to: SocketAddr) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(to).map(|()| socket)
}

/// A fault if packets for this address of the mesh do not enter the tunnel.
pub async fn stray(interface: &Interface, mesh: Ipv4Net, to: Ipv4Addr) -> Result<Option<Check>> {
    let outrank = format!("sudo ip rule add to {mesh} lookup main priority 1  # and at each boot");
    let (rival, fix) = match interface.route(to.into()).await {
        Some(Route { interface, .. }) if interface == INTERFACE => return Ok(None),
        Some(Route { interface, other_table: Some(table) }) => {
            (format!("a routing rule, by table {table} and {interface},"), outrank)
        }
        Some(route) => (
            interface.overlap(mesh).await?.unwrap_or(format!("a route on {}", route.interface)),
            "remove that route, or give its network other addresses".into(),
        ),
        None => (
            "a route or rule that rejects packets".into(),
            "ip rule; ip route show table all  # and remove it".into(),
        ),
    };
    Ok(Some(Check::fault("route", format!("{rival} takes the route to {to} in the mesh"), fix)))
}
