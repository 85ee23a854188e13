//! Whether something on this machine would take a Link's connection.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use procfs::net::TcpState;
use procfs::process::Process;
use smm_model::check::Check;
use smm_model::text::printable;
use smm_model::{Port, Protocol, Service};

use crate::{Flow, HostFirewalls};

const NAME: &str = "listener";

/// Those that wait for new connections.
pub struct Sockets(Vec<(Protocol, SocketAddr)>);

impl Sockets {
    pub fn read() -> Result<Self> {
        let read = || -> procfs::ProcResult<_> {
            let own = Process::myself()?;
            let tcp = own.tcp()?.into_iter().chain(or_none(own.tcp6())?);
            let udp = own.udp()?.into_iter().chain(or_none(own.udp6())?);
            let tcp = tcp.filter(|socket| socket.state == TcpState::Listen);
            let udp = udp.filter(|socket| socket.remote_address.port() == 0);
            let tcp = tcp.map(|socket| (Protocol::Tcp, socket.local_address));
            Ok(tcp.chain(udp.map(|socket| (Protocol::Udp, socket.local_address))).collect())
        };
        read().map(Self).context("cannot list this machine's sockets")
    }

    /// `[::]` is taken to serve IPv4 too, as it does unless its program asks otherwise.
    pub fn check(&self, firewalls: &HostFirewalls, flow: &Flow) -> Check {
        let Flow { destination: own, protocol, port, .. } = *flow;
        let on_port = self.0.iter().filter(|(p, at)| *p == protocol && at.port() == port.get());
        let bound: Vec<IpAddr> = on_port.map(|(_, at)| at.ip().to_canonical()).collect();
        let (mut detail, verb) = match bound.first() {
            _ if bound.iter().any(|at| at.is_unspecified() || *at == own) => {
                return Check::ok(NAME, format!("something listens on {port}/{protocol}"));
            }
            Some(at) => (format!("{port}/{protocol} is served only on {at}"), "bind"),
            None => (format!("nothing listens on {port}/{protocol}"), "start"),
        };
        if !firewalls.unread.is_empty() {
            detail += " (a NAT rule that could not be read may still send it on)";
        }
        Check::fault(NAME, detail, format!("{verb} the service on {own}:{port} or 0.0.0.0:{port}"))
    }

    /// The ports of the service on which something listens at this address.
    pub fn within(&self, service: Service, own: Ipv4Addr) -> BTreeSet<(Protocol, Port)> {
        let serves = |at: IpAddr| at.is_unspecified() || at == own;
        let bound = self.0.iter().filter(|(_, at)| serves(at.ip().to_canonical()));
        bound
            .filter_map(|(protocol, at)| {
                let port = Port::try_from(i64::from(at.port())).ok()?;
                service.contains(Service::new(*protocol, port).ok()?).then_some((*protocol, port))
            })
            .collect()
    }

    /// For one connection. A port that Docker publishes is sent on, and needs no listener.
    pub fn check_now(firewalls: &HostFirewalls, flow: &Flow) -> Check {
        match (firewalls.redirect(flow), Self::read()) {
            (Some(rule), _) => Check::ok(NAME, printable(&format!("{rule} sends it on"))),
            (None, Ok(sockets)) => sockets.check(firewalls, flow),
            (None, Err(error)) => Check::warning(NAME, format!("{error:#}"), "ss -lntu"),
        }
    }
}

/// A machine without IPv6 lacks the lists of that family.
fn or_none<T>(list: procfs::ProcResult<Vec<T>>) -> procfs::ProcResult<Vec<T>> {
    match list {
        Err(procfs::ProcError::NotFound(_)) => Ok(Vec::new()),
        list => list,
    }
}
