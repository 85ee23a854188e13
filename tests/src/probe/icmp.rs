use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::Result;
use socket2::{Domain, Socket, Type};

use super::Protocol;
use super::tap::Tap;
use crate::Node;

const ICMP: socket2::Protocol = socket2::Protocol::ICMPV4;
const ECHO_REPLY: u8 = 0;
const ECHO_REQUEST: u8 = 8;
const TIME_EXCEEDED: u8 = 11;

/// Whether one echo request is answered.
pub fn ping(source: &Node, target: &Node) -> Result<bool> {
    let tap = Tap::open(source, ICMP)?;
    let tag = fresh_tag();
    send(source, target, [&[ECHO_REQUEST, 0, 0, 0][..], &tag, &[0, 1]].concat())?;
    tap.sees(target.address, |icmp| {
        icmp.first() == Some(&ECHO_REPLY) && icmp.get(4..6) == Some(&tag)
    })
}

/// Whether `sender` can get a payload to `receiver` inside an ICMP error about a packet that it
/// claims to have had from there. Each end is a node and its port.
pub fn icmp_error_arrives(
    protocol: Protocol,
    sender: (&Node, u16),
    receiver: (&Node, u16),
) -> Result<bool> {
    icmp_error_about_arrives(protocol, sender.0, sender, receiver)
}

/// The same, about a packet that the receiver has sent to any node.
pub fn icmp_error_about_arrives(
    protocol: Protocol,
    sender: &Node,
    (quoted, quoted_port): (&Node, u16),
    (receiver, receiver_port): (&Node, u16),
) -> Result<bool> {
    let number = u8::try_from(i32::from(protocol.into_socket().1))?;
    let mut quoted_header = [
        &[0x45, 0, 0, 42, 0, 0, 0, 0, 64, number, 0, 0][..],
        &receiver.address.octets(),
        &quoted.address.octets(),
    ]
    .concat();
    let sum = checksum(&quoted_header);
    quoted_header[10..12].copy_from_slice(&sum);
    let tag = fresh_tag();
    let error = [
        &[TIME_EXCEEDED, 0, 0, 0, 0, 0, 0, 0][..],
        &quoted_header,
        &receiver_port.to_be_bytes(),
        &quoted_port.to_be_bytes(),
        &[0; 16],
        &tag,
    ];
    let tap = Tap::open(receiver, ICMP)?;
    send(sender, receiver, error.concat())?;
    tap.sees(sender.address, |icmp| icmp.first() == Some(&TIME_EXCEEDED) && icmp.ends_with(&tag))
}

fn send(source: &Node, target: &Node, mut message: Vec<u8>) -> Result<()> {
    let sum = checksum(&message);
    message[2..4].copy_from_slice(&sum);
    let socket = source.host.enter(|| Socket::new(Domain::IPV4, Type::RAW, Some(ICMP)))?;
    socket.send_to(&message, &SocketAddr::from((target.address, 0)).into())?;
    Ok(())
}

/// Keeps a late packet of an earlier probe from being taken for this one's.
fn fresh_tag() -> [u8; 2] {
    static NEXT: AtomicU16 = AtomicU16::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes()
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let sum = bytes.as_chunks().0.iter().fold(0_u16, |sum, word| {
        let (sum, carry) = sum.overflowing_add(u16::from_be_bytes(*word));
        sum + u16::from(carry)
    });
    (!sum).to_be_bytes()
}
