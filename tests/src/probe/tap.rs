use std::io::{ErrorKind, Read};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::Result;
use socket2::{Domain, Protocol, Socket, Type};

use crate::{Node, slowed};

/// How long a probe listens for a packet that may never come.
pub const SILENCE: Duration = Duration::from_millis(300);

/// Sees every packet of one protocol that a node's firewall lets in, whether or not it is answered.
pub struct Tap(Socket);

impl Tap {
    pub fn open(node: &Node, protocol: Protocol) -> Result<Self> {
        Ok(Self(node.host.enter(|| Socket::new(Domain::IPV4, Type::RAW, Some(protocol)))?))
    }

    /// Whether a packet from `sender` with a `wanted` IP payload has come or comes in [`SILENCE`].
    pub fn sees(&self, sender: Ipv4Addr, wanted: impl Fn(&[u8]) -> bool) -> Result<bool> {
        let deadline = Instant::now() + slowed(SILENCE);
        let mut packet = [0; 256];
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            self.0.set_nonblocking(left.is_zero())?;
            self.0.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
            let length = match (&self.0).read(&mut packet) {
                Ok(length) => length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            let header = usize::from(packet[0] & 0x0f) * 4;
            if packet[12..16] == sender.octets() && wanted(&packet[header..length]) {
                return Ok(true);
            }
        }
    }
}
