//! Whether this node may send a resource's traffic to where its name leads.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use smm_daemon::wireguard::Interface;
use smm_model::check::Check;
use smm_model::mesh::INTERFACE;

use super::lookup::Answer;
use crate::{routes, settings};

const NAME: &str = "resource";
const OTHER_ADDRESS: &str = "give the resource the address of another machine beside this node";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// `Agent__Resources`
    pub networks: Vec<Ipv4Net>,
    pub mesh: Ipv4Net,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub address: Ipv4Addr,
    /// The one that leads there.
    pub interface: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub target: Option<Target>,
    /// A fault if there is no target, and a warning if that may be out of date.
    pub check: Check,
}

/// What an address is, and what to do about that.
type Objection = (String, String);

impl Bounds {
    /// Of several addresses, the one in use stays for as long as the name has it.
    pub async fn judge(
        &self,
        routes: &Interface,
        host: &str,
        Answer { addresses, failure }: &Answer,
        in_use: Option<Ipv4Addr>,
    ) -> Outcome {
        let mut target = None;
        for &address in addresses {
            match self.way_to(routes, address).await {
                Ok(interface) if target.is_none() || Some(address) == in_use => {
                    target = Some(Target { address, interface });
                }
                Ok(_) => {}
                Err((what, fix)) if host == address.to_string() => {
                    return Outcome::unserved(format!("{host} is {what}"), fix);
                }
                Err((what, fix)) => {
                    return Outcome::unserved(format!("{host} is {address}, {what}"), fix);
                }
            }
        }
        let fix = format!("getent ahostsv4 {host}");
        let cause = failure.as_ref().map(|(cause, _)| cause);
        let check = match (&target, cause) {
            (None, _) => Check::fault(NAME, cause.cloned().unwrap_or_default(), fix),
            (Some(Target { address, .. }), Some(cause)) => {
                Check::warning(NAME, format!("{cause}; {address} is served for now"), fix)
            }
            (Some(Target { address, interface }), None) => {
                Check::ok(NAME, format!("{host} is served at {address}, by {interface}"))
            }
        };
        Outcome { target, check }
    }

    /// By the address alone.
    pub fn allow(&self, address: Ipv4Addr) -> bool {
        self.objection(address).is_none()
    }

    async fn way_to(&self, routes: &Interface, address: Ipv4Addr) -> Result<String, Objection> {
        self.objection(address).map_or(Ok(()), Err)?;
        let is_broadcast = || {
            let socket = routes::socket_to((address, 1).into());
            socket.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        match routes.route(address.into()).await.map(|route| route.interface) {
            Some(interface) if interface == "lo" => Err((
                "an address of the node itself, which is never served".into(),
                "open a Link to the node instead".into(),
            )),
            Some(_) if is_broadcast() => Err(never("a broadcast address")),
            Some(interface) if interface != INTERFACE => Ok(interface),
            _ => Err((
                "an address that the node has no route to".into(),
                format!("ip route get {address}"),
            )),
        }
    }

    fn objection(&self, address: Ipv4Addr) -> Option<Objection> {
        let kinds = [
            (self.mesh.contains(&address), "an address of the mesh"),
            (address.is_loopback(), "a loopback address"),
            (address.is_link_local(), "a link-local address"),
            (address.is_multicast(), "a multicast address"),
            (address.is_broadcast(), "a broadcast address"),
            (address.octets()[0] == 0, "an address of no machine"),
        ];
        if let Some((_, kind)) = kinds.iter().find(|(is_so, _)| *is_so) {
            return Some(never(kind));
        }
        let fix = || {
            format!(
                "add its network to Agent__Resources in {}, \
                 and restart smm-agent",
                settings::FILE
            )
        };
        let is_listed = self.networks.iter().any(|network| network.contains(&address));
        (!is_listed).then(|| ("outside Agent__Resources".into(), fix()))
    }
}

impl Outcome {
    pub fn unserved(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { target: None, check: Check::fault(NAME, detail, fix) }
    }

    pub fn address(&self) -> Option<Ipv4Addr> {
        self.target.as_ref().map(|target| target.address)
    }
}

fn never(kind: &str) -> Objection {
    (format!("{kind}, which is never served"), OTHER_ADDRESS.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(networks: &[&str], address: &str) -> bool {
        let networks = networks.iter().map(|network| network.parse().unwrap()).collect();
        Bounds { networks, mesh: "10.77.0.0/24".parse().unwrap() }.allow(address.parse().unwrap())
    }

    #[test]
    fn only_listed_networks_are_served() {
        assert!(allows(&["192.0.2.0/24", "198.51.100.0/25"], "198.51.100.127"));
        assert!(!allows(&["192.0.2.0/24", "198.51.100.0/25"], "198.51.100.128"));
        assert!(!allows(&[], "198.51.100.2"));
    }

    #[test]
    fn some_addresses_lie_in_no_network() {
        assert!(allows(&["0.0.0.0/0"], "10.77.1.2"));
        for never in
            ["10.77.0.2", "127.0.0.2", "169.254.7.7", "224.0.0.1", "255.255.255.255", "0.0.0.0"]
        {
            assert!(!allows(&["0.0.0.0/0"], never), "{never}");
        }
    }
}
