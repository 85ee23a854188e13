//! The addresses at which nodes try each other.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use ipnet::{IpNet, Ipv4Net};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use smm_api::{DirectPeer, MAX_CANDIDATES};

use crate::routes;

/// This machine's addresses outside the mesh, each with its network. The one that leads to the hub is first.
pub fn own_networks(mesh: Ipv4Net, hub: Option<SocketAddr>) -> Result<Vec<IpNet>> {
    let ip = |address: Option<SockaddrStorage>| {
        let address = address?;
        address
            .as_sockaddr_in()
            .map(|it| IpAddr::V4(it.ip()))
            .or(address.as_sockaddr_in6().map(|it| it.ip().into()))
    };
    let all = nix::ifaddrs::getifaddrs().context("cannot list this machine's addresses")?;
    let running = all.filter(|it| it.flags.contains(InterfaceFlags::IFF_RUNNING));
    let networks =
        running.filter_map(|it| IpNet::with_netmask(ip(it.address)?, ip(it.netmask)?).ok());
    let mut networks = Vec::from_iter(networks.filter(|it| is_usable(it.addr(), mesh)));
    let outward = hub.and_then(|hub| routes::socket_to(hub).ok()?.local_addr().ok());
    networks.sort_by_key(|it| Some(it.addr()) != outward.map(|at| at.ip()));
    Ok(networks)
}

pub fn offered(own: &[IpNet], port: u16) -> Vec<SocketAddr> {
    own.iter().take(MAX_CANDIDATES).map(|it| SocketAddr::new(it.addr(), port)).collect()
}

/// Those on a network of ours, then the one that the hub sees, then the rest.
pub fn of_peer(peer: &DirectPeer, own: &[IpNet], mesh: Ipv4Net) -> Vec<SocketAddr> {
    let mut all = Vec::new();
    for at in peer.offer.candidates.iter().take(MAX_CANDIDATES).chain(&peer.seen_at) {
        let is_own = own.iter().any(|it| it.addr() == at.ip());
        all.extend(Some(*at).filter(|at| is_usable(at.ip(), mesh) && !is_own && !all.contains(at)));
    }
    all.sort_by_key(|at| (!own.iter().any(|it| it.contains(&at.ip())), Some(*at) != peer.seen_at));
    all
}

fn is_usable(address: IpAddr, mesh: Ipv4Net) -> bool {
    let is_special = match address.to_canonical() {
        IpAddr::V4(it) => {
            it.is_loopback() || it.is_link_local() || it.is_broadcast() || mesh.contains(&it)
        }
        IpAddr::V6(it) => it.is_loopback() || it.is_unicast_link_local(),
    };
    !is_special && !address.is_multicast() && !address.is_unspecified()
}

#[cfg(test)]
mod tests {
    use smm_api::Offer;
    use smm_model::PublicKey;

    use super::*;

    fn tried(offered: &str, seen_at: &str) -> String {
        let candidates = offered.split(' ').map(|it| it.parse().unwrap()).collect();
        let offer = Offer { key: PublicKey::from_bytes([1; 32]), candidates };
        let peer =
            DirectPeer { address: [10, 77, 0, 3].into(), offer, seen_at: seen_at.parse().ok() };
        let own = ["192.168.1.2/24", "172.17.0.1/16"].map(|it| it.parse().unwrap());
        let all = of_peer(&peer, &own, "10.77.0.0/20".parse().unwrap());
        Vec::from_iter(all.iter().map(SocketAddr::to_string)).join(" ")
    }

    #[test]
    fn a_neighbour_is_tried_first_and_then_what_the_hub_sees() {
        assert_eq!(
            tried("10.1.0.5:7 192.168.1.9:7", "192.0.2.4:8"),
            "192.168.1.9:7 192.0.2.4:8 10.1.0.5:7"
        );
    }

    #[test]
    fn a_peer_cannot_aim_the_tunnel_at_this_machine_or_the_mesh() {
        let offered =
            "127.0.0.1:7 [::ffff:127.0.0.1]:7 169.254.0.9:7 10.77.0.1:7 172.17.0.1:7 224.0.0.1:7";
        assert_eq!(tried(offered, ""), "");
    }
}
