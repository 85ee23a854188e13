//! Whether a full-size packet gets through the tunnel. If not, small exchanges work and large stall.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::socket::{getsockopt, sockopt};
use smm_model::check::Check;
use socket2::{Domain, Protocol, Socket, Type};

use crate::state::State;

/// Tried along with the tunnel's own MTU, to find one that works.
const SMALLER: [usize; 8] = [1400, 1380, 1360, 1320, 1280, 1200, 1000, 576];
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_millis(600);
const IP_HEADER: usize = 20;
const ECHO_REQUEST: u8 = 8;
const ECHO_REPLY: u8 = 0;

/// `None` without a tunnel, which is another check's fault.
pub fn check() -> Option<Check> {
    let mesh = State::system().membership().ok()??.mesh;
    let device = smm_wireguard::device::read().ok()??;
    let endpoint = device.peers.get(&mesh.hub_public_key)?.endpoint?;
    let unmeasured =
        |e| Check::warning("mtu", format!("cannot measure: {e:#}"), "see `tunnel` above");
    Some(measure(mesh.network.hub(), endpoint).unwrap_or_else(unmeasured))
}

fn measure(hub: Ipv4Addr, endpoint: SocketAddr) -> Result<Check> {
    let mtu = route_mtu((hub, 1).into())?;
    let room = route_mtu(endpoint)?.saturating_sub(if endpoint.is_ipv4() { 60 } else { 80 });
    let lower = |to: usize| {
        format!("set Agent__Mtu={to} in /etc/smm/agent.env, then: sudo systemctl restart smm-agent")
    };
    Ok(match largest_echo(hub, mtu)? {
        None => {
            let detail = "the hub answers no ping through the tunnel, so it is not measured";
            Check::warning("mtu", detail, "run `smm doctor` on the hub")
        }
        Some(size) if size < mtu => {
            let detail = format!("packets of {mtu} bytes are lost, and those of {size} pass");
            Check::fault("mtu", detail, lower(size.min(room)))
        }
        Some(_) if room < mtu => {
            let detail = format!("the route to the hub fits {room}, so packets of {mtu} are split");
            Check::warning("mtu", detail, lower(room))
        }
        Some(_) => Check::ok("mtu", format!("packets of {mtu} bytes reach the hub and return")),
    })
}

/// Connecting a UDP socket looks up the route, and sends nothing.
fn route_mtu(to: SocketAddr) -> Result<usize> {
    let any: IpAddr =
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(to)?;
    Ok(getsockopt(&socket, sockopt::IpMtu)?.try_into()?)
}

fn largest_echo(hub: Ipv4Addr, mtu: usize) -> Result<Option<usize>> {
    let mut socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::ICMPV4))?;
    socket.connect(&SocketAddr::from((hub, 0)).into())?;
    socket.set_read_timeout(Some(ROUND / 4))?;
    let (id, mut largest, mut packet) = (fastrand::u16(..), None, vec![0; mtu]);
    for _ in 0..ROUNDS {
        for size in SMALLER.into_iter().filter(|size| *size < mtu).chain([mtu]) {
            socket.send(&echo(id, size))?;
        }
        let began = Instant::now();
        while began.elapsed() < ROUND {
            let Ok(size) = socket.read(&mut packet) else { continue };
            let icmp = packet.get(IP_HEADER..size).unwrap_or_default();
            if icmp.first() == Some(&ECHO_REPLY) && icmp.get(4..6) == Some(&id.to_be_bytes()) {
                largest = largest.max(Some(size));
            }
            if largest == Some(mtu) {
                return Ok(largest);
            }
        }
    }
    Ok(largest)
}

/// All but the type and the id is zero, so the checksum is of those two.
fn echo(id: u16, size: usize) -> Vec<u8> {
    let (sum, carry) = (u16::from(ECHO_REQUEST) << 8).overflowing_add(id);
    let checksum = !(sum + u16::from(carry));
    let mut icmp = [[ECHO_REQUEST, 0], checksum.to_be_bytes(), id.to_be_bytes()].concat();
    icmp.resize(size.saturating_sub(IP_HEADER), 0);
    icmp
}
