//! The mesh's fixed names, and the description of it that `smm-control init` writes.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::time::Duration;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Port, PublicKey, serde_as_text};

pub const INTERFACE: &str = "smm0";
pub const DEFAULT_NETWORK: &str = "10.77.0.0/20";
pub const DEFAULT_PORT: &str = "51820";
/// WireGuard's overhead over IPv6, taken from Ethernet's 1500.
pub const DEFAULT_MTU: u16 = 1420;
/// Shorter than the UDP timeout of common NATs.
pub const KEEPALIVE_SECONDS: u16 = 25;
/// WireGuard gives up a session's keys at this age, and with keepalives renews them before.
pub const HANDSHAKE_LIFE: Duration = Duration::from_mins(3);
pub const CONTROL_SOCKET: &str = "/run/smm/control.sock";

/// The folder that root owns and control may only read, and the files in it.
pub mod files {
    pub const FOLDER: &str = "/var/lib/smm/mesh";
    pub const MESH: &str = "mesh.json";
    pub const NODES: &str = "nodes.tsv";
    pub const MARKER: &str = "reconcile-requested";
    pub const DISABLED: &str = "disabled";
    pub const PRIVATE_KEY: &str = "hub.key";
    pub const ENDPOINTS: &str = "endpoints.json";
    pub const LOCK: &str = "lock";
    /// Held while elements are added to the gate, and while a barrier is put up.
    pub const GATE_LOCK: &str = "gate.lock";
    /// Held by whoever is next for that lock.
    pub const GATE_QUEUE: &str = "gate-queue.lock";
    /// The handle of the table that smm made, as opposed to one from a saved ruleset.
    pub const TABLE_HANDLE: &str = "table-handle";
    /// The kernel's id of this boot, which control's sandbox hides.
    pub const BOOT_ID: &str = "boot-id";
    pub const BLOCKS: &str = "blocks";
    pub const CUTS: &str = "cuts";
    /// What root has blocked and disabled on other hubs.
    pub const COPIES: &str = "copies";
    /// Which hubs lack what root did on this one. Control writes it.
    pub const COPIED: &str = "copied";
    /// How far the database has come. Control writes it.
    pub const ACKNOWLEDGED: &str = "acknowledged";
    /// What root must know of direct paths. Control writes it too.
    pub const LEASES: &str = "leases";
    /// What root has lately unblocked or enabled.
    pub const LIFTED: &str = "lifted";
    /// Where the hub sees each key of `leases`.
    pub const SIGHTINGS: &str = "sightings.json";
    /// When the last lease ends that was running at root's last `block` or `disable`.
    pub const LEASE_END: &str = "lease-end";
    /// Empty, and as old as the interface.
    pub const TUNNEL_CREATED: &str = "tunnel-created";
    pub const LAST_BACKUP: &str = "last-backup";
    /// Where control pulls the records of connections from `smm-firewall`.
    pub const FLOWS_SOCKET: &str = "flows.sock";
    /// Empty. It stands on a hub that has a standby or is one, whose fence is shut unless renewed.
    pub const FENCED: &str = "fenced";
    /// Where `smm-firewall` takes control's orders for the fence.
    pub const FENCE_SOCKET: &str = "fence.sock";
    /// Where it lists the live connections for the standbys, and enters those of the last active hub.
    pub const CONNECTIONS_SOCKET: &str = "connections.sock";
}

/// All that a node needs to know of the hub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Mesh {
    pub network: Network,
    #[cfg_attr(feature = "schema", schema(value_type = String, example = "hub.example.com:51820"))]
    pub endpoint: Endpoint,
    pub hub_public_key: PublicKey,
    /// WireGuard's port on the hub itself, where a router forwards the endpoint's to another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listen_port: Option<Port>,
    /// The API's port at the endpoint's host, if `init` was given one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub public_api_port: Option<Port>,
}

/// What `mesh.json` holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MeshFile {
    #[serde(flatten)]
    pub mesh: Mesh,
    /// Earlier endpoints' hosts, by which nodes and logins from those days still call the hub.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub former_hosts: BTreeSet<String>,
}

/// The mesh's addresses. The hub has the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(value_type = String, example = "10.77.0.0/20"))]
pub struct Network(Ipv4Net);

/// Where nodes find the hub's WireGuard port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    host: String,
    port: Port,
}

impl Mesh {
    /// The UDP port that WireGuard binds on the hub.
    pub fn bound_port(&self) -> Port {
        self.listen_port.unwrap_or(self.endpoint.port())
    }

    /// Where others reach the API, which listens on `bound` on the hub.
    pub fn api_endpoint(&self, bound: Port) -> Endpoint {
        self.endpoint.with_port(self.public_api_port.unwrap_or(bound))
    }

    /// What the router in front of the hub must do, if any public port differs from the hub's own.
    pub fn forwarding(&self, api_port: Port) -> Option<String> {
        let ports = [
            ("UDP", self.endpoint.port(), self.bound_port()),
            ("TCP", self.api_endpoint(api_port).port(), api_port),
        ];
        let differ = ports.iter().any(|(_, public, own)| public != own);
        let each = ports.map(|(protocol, public, own)| format!("{protocol} {public} to {own}"));
        differ.then(|| each.join(" and "))
    }
}

impl Network {
    pub fn net(self) -> Ipv4Net {
        self.0
    }

    pub fn hub(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0.network().to_bits() + 1)
    }

    /// The addresses that nodes may have, lowest first.
    pub fn node_addresses(self) -> impl Iterator<Item = Ipv4Addr> {
        self.0.hosts().skip(1)
    }

    pub fn fits_node(self, address: Ipv4Addr) -> bool {
        self.hub() < address && address < self.0.broadcast()
    }
}

impl Default for Network {
    fn default() -> Self {
        DEFAULT_NETWORK.parse().expect("the default network is valid")
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |rule: &str| Invalid::new("network", text, rule);
        let net: Ipv4Net = text.parse().map_err(|_| invalid("write it like 10.77.0.0/20"))?;
        let first = net.network().octets()[0];
        if !(8..=29).contains(&net.prefix_len()) {
            Err(invalid("use a prefix from /8 to /29"))
        } else if net != net.trunc() {
            Err(invalid(&format!("it has host bits set; did you mean {}?", net.trunc())))
        } else if matches!(first, 0 | 127 | 224..) {
            Err(invalid("these are not addresses that hosts can have"))
        } else {
            Ok(Self(net))
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Network, Network::from_str);

impl Endpoint {
    /// A DNS name or an address, with no brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> Port {
        self.port
    }

    /// The same host on another port.
    pub fn with_port(&self, port: Port) -> Self {
        Self { host: self.host.clone(), port }
    }
}

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_v6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
        let (host, port) = match text.rsplit_once(':') {
            Some(parts) if !is_v6(text) && !text.ends_with(']') => parts,
            _ => (text, DEFAULT_PORT),
        };
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let valid = match bracketed {
            Some(inner) => is_v6(inner),
            None => is_v6(text) || host.parse::<Ipv4Addr>().is_ok() || is_dns_name(host),
        };
        let rule =
            "write HOST or HOST:PORT, with a DNS name, an IPv4 or a [bracketed] IPv6 address";
        match port.parse() {
            Ok(port) if valid => {
                Ok(Self { host: bracketed.unwrap_or(host).to_ascii_lowercase(), port })
            }
            _ => Err(Invalid::new("endpoint", text, rule)),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

serde_as_text!(Endpoint, Endpoint::from_str);

pub(crate) fn is_dns_name(host: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    // A URL's host that ends in a number, decimal or hexadecimal, is read as an IPv4 address.
    let last = host.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let (digits, radix) = last.strip_prefix("0x").map_or((&*last, 10), |hex| (hex, 16));
    let mistyped_address = digits.chars().all(|c| c.is_digit(radix));
    host.len() <= 253 && host.split('.').all(is_label) && !mistyped_address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_names_or_addresses() {
        for (typed, read) in [
            ("Hub.Example.com", "hub.example.com:51820"),
            ("192.0.2.1:4500", "192.0.2.1:4500"),
            ("2001:db8::1", "[2001:db8::1]:51820"),
            ("[2001:db8::1]", "[2001:db8::1]:51820"),
            ("[2001:db8::1]:1", "[2001:db8::1]:1"),
        ] {
            assert_eq!(typed.parse::<Endpoint>().unwrap().to_string(), read);
        }
        for bad in ["", "a b", "https://hub", "hub:0", "hub\nPostUp=x", "192.0.2.300", "[hub]"] {
            assert!(bad.parse::<Endpoint>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_file_with_no_ports_of_its_own_listens_on_the_endpoints_and_is_written_as_it_was() {
        let key = PublicKey::from_bytes([9; 32]);
        let text =
            format!(r#"{{"network":"10.77.0.0/20","endpoint":"hub:4500","hubPublicKey":"{key}"}}"#);
        let file: MeshFile = serde_json::from_str(&text).unwrap();
        assert_eq!(file.mesh.bound_port().get(), 4500);
        assert_eq!(serde_json::to_string(&file).unwrap(), text);
    }

    #[test]
    fn nodes_get_neither_the_hubs_address_nor_the_edges() {
        let network: Network = "10.1.0.0/29".parse().unwrap();
        let last: Vec<u8> = network.node_addresses().map(|a| a.octets()[3]).collect();
        assert_eq!(last, [2, 3, 4, 5, 6]);
        let fitting = (0..=8).filter(|n| network.fits_node(Ipv4Addr::new(10, 1, 0, *n)));
        assert_eq!(fitting.collect::<Vec<_>>(), last);
        assert!("10.1.0.1/24".parse::<Network>().unwrap_err().0.contains("10.1.0.0/24"));
    }
}
