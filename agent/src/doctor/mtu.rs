//! Whether a full-size packet gets through the tunnel. If not, small exchanges work and large stall.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use nix::sys::socket::{getsockopt, sockopt};
use smm_model::check::Check;

use super::echo;
use crate::routes;

/// Tried along with the tunnel's own MTU, to find one that works.
const SMALLER: [usize; 8] = [1400, 1380, 1360, 1320, 1280, 1200, 1000, 576];
/// Enough that a path which loses packets of every size is not taken for a narrow one.
const COPIES: usize = 12;

pub fn check(hub: Ipv4Addr, endpoint: SocketAddr) -> Result<Check> {
    let mtu = route_mtu((hub, 1).into())?;
    let room = route_mtu(endpoint)?.saturating_sub(if endpoint.is_ipv4() { 60 } else { 80 });
    let lower = |to: usize| {
        format!("set Agent__Mtu={to} in /etc/smm/agent.env, then: sudo systemctl restart smm-agent")
    };
    Ok(match largest_echo(hub, mtu)? {
        None => Check::fault("mtu", "even packets of 576 bytes are lost", "check the network"),
        Some(size) if size < mtu => {
            let detail = format!("packets of {mtu} bytes are lost, and those of {size} pass");
            Check::fault("mtu", detail, lower(size.min(room)))
        }
        Some(_) if room < mtu => {
            let detail = format!("the route to the hub fits {room}, so packets of {mtu} are split");
            Check::warning("mtu", detail, lower(room))
        }
        Some(_) => Check::ok("mtu", format!("packets of {mtu} bytes reach the hub and return")),
    })
}

fn route_mtu(to: SocketAddr) -> Result<usize> {
    Ok(getsockopt(&routes::socket_to(to)?, sockopt::IpMtu)?.try_into()?)
}

fn largest_echo(hub: Ipv4Addr, mtu: usize) -> Result<Option<usize>> {
    let smaller: Vec<usize> = SMALLER.into_iter().filter(|size| *size < mtu).collect();
    for sizes in [vec![mtu; COPIES], vec![mtu; COPIES], smaller.repeat(COPIES / 2)] {
        let answers = echo::ping(hub, &sizes, |answers| answers.first() == sizes.first())?;
        if let Some(largest) = answers.into_iter().max() {
            return Ok(Some(largest));
        }
    }
    Ok(None)
}
