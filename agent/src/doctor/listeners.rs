//! Whether something on this node would take a Link's connection.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use procfs::net::TcpState;
use procfs::process::Process;
use smm_model::{Port, Protocol};

/// Those that wait for new connections.
pub struct Sockets(Vec<(Protocol, SocketAddr)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Reachable,
    /// On the port, but at another address, such as loopback.
    Elsewhere(IpAddr),
    Absent,
}

impl Sockets {
    pub fn read() -> Result<Self> {
        // A machine without IPv6 lacks those two lists.
        let read = || -> procfs::ProcResult<_> {
            let own = Process::myself()?;
            let tcp = own.tcp()?.into_iter().chain(own.tcp6().unwrap_or_default());
            let udp = own.udp()?.into_iter().chain(own.udp6().unwrap_or_default());
            let tcp = tcp.filter(|socket| socket.state == TcpState::Listen);
            let udp = udp.filter(|socket| socket.remote_address.port() == 0);
            let tcp = tcp.map(|socket| (Protocol::Tcp, socket.local_address));
            Ok(tcp.chain(udp.map(|socket| (Protocol::Udp, socket.local_address))).collect())
        };
        read().map(Self).context("cannot list this machine's sockets")
    }

    /// `[::]` is taken to serve IPv4 too, as it does unless its program asks otherwise.
    pub fn listener(&self, address: Ipv4Addr, protocol: Protocol, port: Port) -> Listener {
        let on_port = self.0.iter().filter(|(p, at)| *p == protocol && at.port() == port.get());
        let bound: Vec<IpAddr> = on_port.map(|(_, at)| at.ip().to_canonical()).collect();
        if bound.iter().any(|at| at.is_unspecified() || *at == address) {
            return Listener::Reachable;
        }
        bound.first().map_or(Listener::Absent, |at| Listener::Elsewhere(*at))
    }
}
