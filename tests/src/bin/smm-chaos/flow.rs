//! The sockets of one path: a live stream both ways, and one new connection after another.
//! Every packet can be traced to the moment at which it was sent.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use smm_lab::Node;
use smm_lab::probe::{Path, Protocol};
use socket2::{Domain, Socket, Type};

/// The host that is reached through another, and so sees neither of a path's addresses.
pub const RESOURCE: &str = "rds";
/// TCP backs off for seconds after a cut. A stream this quiet gives way to the next connection
/// that succeeds, so that the time to heal is the hub's and not TCP's.
const STALL: Duration = Duration::from_millis(250);
const KNOCKS_IN_FLIGHT: usize = 6;
/// Sockets are made this many at a time, as entering a host costs a thread.
const STOCK: usize = 16;
/// Below the kernel's own choice of ports, and between those that the labs listen on.
const KNOCK_PORTS: std::ops::Range<u16> = 10_000..20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    New,
    Forth,
    Back,
}

pub struct Flow {
    pub path: Path,
    epoch: Instant,
    stock: Vec<Socket>,
    last_port: u16,
    sockets: Sockets,
}

enum Sockets {
    Udp { client: UdpSocket, server: UdpSocket, heard: bool },
    Tcp(Tcp),
}

struct Tcp {
    listener: Socket,
    knocks: VecDeque<(u16, Socket)>,
    knocked_at: BTreeMap<u16, Instant>,
    /// The client's end and the server's, each with what it has read of a message.
    stream: Option<[(Socket, Vec<u8>); 2]>,
    heard_at: [Instant; 2],
    stream_since: Instant,
}

impl Flow {
    pub fn open(path: &Path) -> Result<Self> {
        let epoch = Instant::now();
        let server = bound(&path.target, path.protocol, path.port)?;
        let sockets = match path.protocol {
            Protocol::Udp => {
                let client = bound(&path.source, Protocol::Udp, 0)?.into();
                Sockets::Udp { client, server: server.into(), heard: false }
            }
            Protocol::Tcp => {
                server.listen(64)?;
                let (knocks, knocked_at) = Default::default();
                let (stream, heard_at, stream_since) = (None, [epoch; 2], epoch);
                let listener = server;
                Sockets::Tcp(Tcp { listener, knocks, knocked_at, stream, heard_at, stream_since })
            }
        };
        let last_port = KNOCK_PORTS.start;
        Ok(Self { path: path.clone(), epoch, stock: Vec::new(), last_port, sockets })
    }

    /// When the TCP stream that the next messages come from was connected.
    pub fn connected_at(&self) -> Option<Instant> {
        let Sockets::Tcp(tcp) = &self.sockets else { return None };
        Some(tcp.stream_since)
    }

    fn ends_on_hub(&self) -> bool {
        self.path.target.name() == "hub"
    }

    /// Gives the number of packets that left. One that its own host refuses, as when the node's
    /// interface is gone, is lost like any other.
    pub fn send(&mut self, knock: bool) -> Result<u64> {
        let knock = knock.then(|| self.fresh_socket()).transpose()?;
        let target = SocketAddr::from((self.path.target.address, self.path.port));
        let (epoch, ends_on_hub) = (self.epoch, self.ends_on_hub());
        let stamp =
            |way: Way| ((epoch.elapsed().as_micros() as u64) << 2 | way as u64).to_be_bytes();
        let mut sent = Vec::new();
        match &mut self.sockets {
            Sockets::Udp { client, server, heard } => {
                sent.push(client.send_to(&stamp(Way::Forth), target).is_ok());
                // If the hub spoke first, the stream would be its own connection, which is allowed.
                if std::mem::take(heard) || !ends_on_hub {
                    sent.push(server.send_to(&stamp(Way::Back), client.local_addr()?).is_ok());
                }
                let knock = knock.map(|socket| socket.send_to(&stamp(Way::New), &target.into()));
                sent.extend(knock.map(|result| result.is_ok()));
            }
            Sockets::Tcp(tcp) => {
                for ((end, _), way) in tcp.stream.iter().flatten().zip([Way::Forth, Way::Back]) {
                    // Behind a cut these wait in the socket, so they do not count as sent.
                    let _ = end.send(&stamp(way));
                }
                if let Some(socket) = knock {
                    tcp.knocked_at.insert(self.last_port, Instant::now());
                    let begun = socket.connect(&target.into()).err().and_then(|e| e.raw_os_error());
                    sent.push(begun == Some(nix::libc::EINPROGRESS));
                    tcp.knocks.push_front((self.last_port, socket));
                    tcp.knocks.truncate(KNOCKS_IN_FLIGHT);
                }
            }
        }
        Ok(sent.into_iter().map(u64::from).sum())
    }

    /// When this flow sent the SYN with these ends, if it did.
    pub fn knocked(&self, from: (Ipv4Addr, u16), to: (Ipv4Addr, u16)) -> Option<Instant> {
        let Sockets::Tcp(tcp) = &self.sockets else { return None };
        let Path { source, target, port, .. } = &self.path;
        let is_ours = to.1 == *port
            && (target.name() == RESOURCE || (from.0, to.0) == (source.address, target.address));
        tcp.knocked_at.get(&from.1).copied().filter(|_| is_ours)
    }

    /// The messages that have arrived, and when each was sent.
    pub fn receive(&mut self) -> Vec<(Way, Instant)> {
        let mut stamps = Vec::new();
        match &mut self.sockets {
            Sockets::Udp { client, server, heard } => {
                let mut stamp = [0; 8];
                for end in [client, server] {
                    while end.recv(&mut stamp).is_ok() {
                        *heard |= stamp[7] & 3 == Way::Forth as u8;
                        stamps.push(stamp);
                    }
                }
            }
            Sockets::Tcp(tcp) => tcp.receive(&mut stamps),
        }
        let read = |stamp: u64| {
            (Way::ALL[stamp as usize & 3], self.epoch + Duration::from_micros(stamp >> 2))
        };
        stamps.into_iter().map(u64::from_be_bytes).map(read).collect()
    }

    fn fresh_socket(&mut self) -> Result<Socket> {
        if self.stock.is_empty() {
            let make = || (0..STOCK).map(|_| socket(self.path.protocol)).collect();
            self.stock = self.path.source.host.enter(make)?;
        }
        let socket = self.stock.pop().context("no socket in stock")?;
        // Ports go in turn, so that a late SYN is never taken for a newer one.
        self.last_port = Some(self.last_port + 1)
            .filter(|port| KNOCK_PORTS.contains(port))
            .unwrap_or(KNOCK_PORTS.start);
        let source = SocketAddr::from((self.path.source.address, self.last_port));
        socket.bind(&source.into()).with_context(|| format!("cannot send from {source}"))?;
        Ok(socket)
    }
}

impl Tcp {
    fn receive(&mut self, stamps: &mut Vec<[u8; 8]>) {
        let mut buffer = [0; 4096];
        for ((end, unread), heard_at) in self.stream.iter_mut().flatten().zip(&mut self.heard_at) {
            while let Ok(length @ 1..) = end.read(&mut buffer) {
                unread.extend(&buffer[..length]);
                *heard_at = Instant::now();
            }
            let (whole, rest) = unread.as_chunks();
            stamps.extend(whole);
            *unread = rest.to_vec();
        }
        while let Ok((server, from)) = self.listener.accept() {
            let port = from.as_socket().map(|from| from.port());
            let knock = self.knocks.iter().position(|(own, _)| Some(*own) == port);
            let Some((_, client)) = knock.and_then(|at| self.knocks.remove(at)) else { continue };
            let is_stalled = self.heard_at.iter().any(|at| at.elapsed() > STALL);
            if is_stalled && server.set_nonblocking(true).is_ok() {
                self.stream = Some([(client, Vec::new()), (server, Vec::new())]);
                (self.heard_at, self.stream_since) = ([Instant::now(); 2], Instant::now());
            }
        }
    }
}

impl Way {
    pub const ALL: [Self; 3] = [Self::New, Self::Forth, Self::Back];
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["a new connection", "a live stream", "a stream's answer"][*self as usize])
    }
}

fn bound(node: &Node, protocol: Protocol, port: u16) -> Result<Socket> {
    let socket = node.host.enter(|| socket(protocol))?;
    // With reuse on, the kernel may pick one port for two UDP sockets, and one gets both's answers.
    socket.set_reuse_address(port != 0)?;
    let address = if node.name() == RESOURCE { Ipv4Addr::UNSPECIFIED } else { node.address };
    socket.bind(&SocketAddr::from((address, port)).into())?;
    Ok(socket)
}

fn socket(protocol: Protocol) -> io::Result<Socket> {
    let is_tcp = protocol == Protocol::Tcp;
    let socket = Socket::new(Domain::IPV4, if is_tcp { Type::STREAM } else { Type::DGRAM }, None)?;
    socket.set_nonblocking(true)?;
    socket.set_reuse_address(true)?;
    // A node's address goes with its interface for a while.
    socket.set_freebind_v4(true)?;
    if is_tcp {
        socket.set_tcp_nodelay(true)?;
        socket.set_linger(Some(Duration::ZERO))?;
    }
    Ok(socket)
}
