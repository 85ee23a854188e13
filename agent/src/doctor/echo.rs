//! Pings to the hub through the tunnel.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::Result;
use socket2::{Domain, Protocol, Socket, Type};

const WAIT: Duration = Duration::from_millis(1500);
const IP_HEADER: usize = 20;
const ECHO_REQUEST: u8 = 8;
const ECHO_REPLY: u8 = 0;

/// Sends an IP packet of each size, and gives the sizes of the answers. It stops waiting for more
/// once they are `enough`.
pub fn ping(
    hub: Ipv4Addr,
    sizes: &[usize],
    enough: impl Fn(&[usize]) -> bool,
) -> Result<Vec<usize>> {
    let mut socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::ICMPV4))?;
    socket.connect(&SocketAddr::from((hub, 0)).into())?;
    socket.set_read_timeout(Some(WAIT / 10))?;
    let id = fastrand::u16(..);
    for size in sizes {
        socket.send(&echo(id, *size))?;
    }
    let (began, mut answers, mut packet) = (Instant::now(), Vec::new(), vec![0; 1 << 16]);
    while began.elapsed() < WAIT && !enough(&answers) {
        let Ok(size) = socket.read(&mut packet) else { continue };
        let icmp = packet.get(IP_HEADER..size).unwrap_or_default();
        if icmp.first() == Some(&ECHO_REPLY) && icmp.get(4..6) == Some(&id.to_be_bytes()) {
            answers.push(size);
        }
    }
    Ok(answers)
}

/// All but the type and the id is zero, so the checksum is of those two.
fn echo(id: u16, size: usize) -> Vec<u8> {
    let (sum, carry) = (u16::from(ECHO_REQUEST) << 8).overflowing_add(id);
    let checksum = !(sum + u16::from(carry));
    let mut icmp = [[ECHO_REQUEST, 0], checksum.to_be_bytes(), id.to_be_bytes()].concat();
    icmp.resize(size.saturating_sub(IP_HEADER), 0);
    icmp
}
