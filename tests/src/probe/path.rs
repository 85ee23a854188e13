use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::panic::Location;
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use socket2::{Domain, Socket, Type};

use super::tap::{SILENCE, Tap};
use crate::{Node, PATIENCE, eventually, slowed};

const TCP_FLAGS: usize = 13;
const SYN: u8 = 0x02;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// What one Link would open. It is displayed as the operands of `smm link add`.
#[derive(Clone)]
pub struct Path {
    pub source: Node,
    pub target: Node,
    pub protocol: Protocol,
    pub port: u16,
}

/// Fails unless a new connection on each path soon carries data there and back.
#[track_caller]
pub fn expect_open(paths: &[Path]) -> Result<()> {
    for path in paths {
        eventually(&format!("`{path}` is open"), || path.is_open())?;
    }
    Ok(())
}

/// Fails if even the first packet of a new connection arrives on any of the paths.
#[track_caller]
pub fn expect_closed(paths: &[Path]) -> Result<()> {
    let caller = Location::caller();
    thread::scope(|scope| {
        let probes: Vec<_> = paths.iter().map(|path| scope.spawn(|| path.delivers())).collect();
        for (path, probe) in paths.iter().zip(probes) {
            let Ok(delivered) = probe.join() else { bail!("the probe of `{path}` panicked") };
            ensure!(!delivered?, "{caller}: `{path}` should be closed, but a packet arrived");
        }
        Ok(())
    })
}

impl Path {
    /// Whether one attempt at a new connection carries data there and back.
    pub fn is_open(&self) -> Result<bool> {
        let Some((mut client, mut server)) = self.connect(0)? else { return Ok(false) };
        let mut word = [0; 4];
        client.write_all(b"ping")?;
        server.write_all(b"pong")?;
        Ok(server.read_exact(&mut word).is_ok() && client.read_exact(&mut word).is_ok())
    }

    /// Whether the first packet of a new connection reaches the target.
    pub fn delivers(&self) -> Result<bool> {
        self.delivers_from(0)
    }

    pub fn delivers_from(&self, source_port: u16) -> Result<bool> {
        let tap = Tap::open(&self.target, self.protocol.into_socket().1)?;
        let client = self.socket(&self.source, source_port)?;
        client.set_nonblocking(true)?;
        match client.connect(&self.destination().into()) {
            Ok(()) if self.protocol == Protocol::Udp => drop(client.send(b"knock")?),
            Err(error) if error.raw_os_error() != Some(nix::libc::EINPROGRESS) => {
                return Err(error).with_context(|| format!("cannot send on `{self}`"));
            }
            _ => {}
        }
        let ports = [local_port(&client)?.to_be_bytes(), self.port.to_be_bytes()].concat();
        // A reset of an earlier connection on the same ports is not this attempt.
        let is_attempt =
            |segment: &[u8]| self.protocol == Protocol::Udp || segment[TCP_FLAGS] & SYN != 0;
        tap.sees(self.source.address, |segment| segment.starts_with(&ports) && is_attempt(segment))
    }

    /// Sends `data` to the target over TCP, and returns what arrived.
    pub fn transfer(&self, data: &[u8]) -> Result<Vec<u8>> {
        let (mut client, mut server) = self.connect_patiently(0)?;
        client.set_write_timeout(Some(slowed(PATIENCE)))?;
        server.set_read_timeout(Some(slowed(PATIENCE)))?;
        let mut arrived = vec![0; data.len()];
        thread::scope(|scope| {
            // A failure to send shows as a failure to receive.
            scope.spawn(move || client.write_all(data));
            server.read_exact(&mut arrived).with_context(|| format!("`{self}` stalled"))
        })?;
        Ok(arrived)
    }

    /// `SRC DST PROTO PORT`, as the helper takes them.
    pub fn helper_operands(&self) -> String {
        let (source, target) = (self.source.name(), self.target.name());
        format!("{source} {target} {} {}", self.protocol.name(), self.port)
    }

    /// The client's and the server's end of a new connection.
    pub(super) fn connect_patiently(&self, source_port: u16) -> Result<(Socket, Socket)> {
        let mut ends = None;
        eventually(&format!("`{self}` takes a connection"), || {
            ends = self.connect(source_port)?;
            Ok(ends.is_some())
        })?;
        ends.context("no connection")
    }

    fn connect(&self, source_port: u16) -> Result<Option<(Socket, Socket)>> {
        let client = self.socket(&self.source, source_port)?;
        let server = self.socket(&self.target, self.port)?;
        let server = match self.protocol {
            Protocol::Tcp => self.shake_hands(&client, &server),
            Protocol::Udp => self.send_first_datagram(&client, server),
        };
        match server {
            Ok(server) => Ok(Some((client, server))),
            Err(error) if means_no_answer(&error) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot probe `{self}`")),
        }
    }

    fn shake_hands(&self, client: &Socket, listener: &Socket) -> io::Result<Socket> {
        listener.listen(8)?;
        client.connect_timeout(&self.destination().into(), slowed(SILENCE))?;
        let server = TcpStream::from(listener.accept()?.0);
        server.set_nodelay(true)?;
        client.set_tcp_nodelay(true)?;
        Ok(server.into())
    }

    fn send_first_datagram(&self, client: &Socket, server: Socket) -> io::Result<Socket> {
        let server = UdpSocket::from(server);
        client.connect(&self.destination().into())?;
        server.connect((self.source.address, local_port(client)?))?;
        client.send(b"knock")?;
        server.recv(&mut [0; 8])?;
        Ok(server.into())
    }

    fn socket(&self, node: &Node, port: u16) -> Result<Socket> {
        let (kind, protocol) = self.protocol.into_socket();
        node.host.bind(|| {
            let socket = Socket::new(Domain::IPV4, kind, Some(protocol))?;
            // A stream may hold the port, as may a child of another thread until it has exec'd.
            if port != 0 {
                socket.set_reuse_address(true)?;
                socket.set_reuse_port(self.protocol == Protocol::Tcp)?;
            }
            socket.set_read_timeout(Some(slowed(SILENCE)))?;
            socket.bind(&SocketAddr::from((node.address, port)).into())?;
            Ok(socket)
        })
    }

    fn destination(&self) -> SocketAddr {
        (self.target.address, self.port).into()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let flag = if self.protocol == Protocol::Udp { " --udp" } else { "" };
        write!(f, "{} {} {}{flag}", self.source.name(), self.target.name(), self.port)
    }
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }

    pub(super) fn into_socket(self) -> (Type, socket2::Protocol) {
        match self {
            Self::Tcp => (Type::STREAM, socket2::Protocol::TCP),
            Self::Udp => (Type::DGRAM, socket2::Protocol::UDP),
        }
    }
}

pub(super) fn local_port(socket: &Socket) -> io::Result<u16> {
    let address = socket.local_addr()?.as_socket().ok_or(ErrorKind::InvalidData)?;
    Ok(address.port())
}

fn means_no_answer(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        TimedOut | WouldBlock | ConnectionRefused | HostUnreachable | NetworkUnreachable
    )
}
