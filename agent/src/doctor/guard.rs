//! Whether the mesh address is reachable through the mesh alone.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Result;
use smm_daemon::wireguard::Interface;
use smm_model::check::Check;

use crate::guard::{self, hairpin};

const RESTART: &str = "sudo systemctl restart smm-agent";

/// The interface that leads to the `hub` faces a network, where a container's bridge does not.
pub async fn check(address: Ipv4Addr, hub: Option<IpAddr>) -> Result<Check> {
    if !guard::stands(address)? {
        let detail = format!("xfrm policies are missing, so the LAN can reach {address}");
        return Ok(Check::fault("guard", detail, RESTART));
    }
    let outward = match hub {
        Some(hub) => Interface::connect()?.route(hub).await.map(|route| route.interface),
        None => None,
    };
    let exempt = guard::exempt_interfaces()?;
    let open = |names: &str| format!("disable_policy lets {address} be reached from {names}");
    let close =
        |name: &str| format!("echo 0 | sudo tee /proc/sys/net/ipv4/conf/{name}/disable_policy");
    let wide = exempt.iter().find(|name| *name == "all" || Some(*name) == outward.as_ref());
    Ok(match (wide, exempt.first()) {
        (Some(name), _) => Check::fault("guard", open(name), close(name)),
        (None, Some(name)) => Check::warning("guard", open(&exempt.join(", ")), close(name)),
        _ if !hairpin::stands(address).unwrap_or(false) => {
            let detail = format!(
                "the table {} is missing, so this node cannot reach its own containers by {address}",
                smm_host_firewall::AGENT_TABLE
            );
            Check::warning("guard", detail, RESTART)
        }
        _ => Check::ok("guard", format!("{address} is reachable through the mesh alone")),
    })
}
