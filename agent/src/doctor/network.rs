//! The way to the hub, tried now: this machine's routes, the API's TCP port and the tunnel's UDP port.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use smm_api::WhoAmI;
use smm_client::proxy::Proxy;
use smm_client::{Client, Error};
use smm_daemon::wireguard::Interface;
use smm_daemon::wireguard::device::{self, Peer};
use smm_model::Time;
use smm_model::check::{Check, Verdict};
use smm_model::mesh::INTERFACE;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::{echo, mtu};
use crate::routes;
use crate::state::Membership;

/// Time for a SYN and two repeats.
const CONNECT_PATIENCE: Duration = Duration::from_secs(4);
const ANSWER_PATIENCE: Duration = Duration::from_secs(8);
/// WireGuard acknowledges data within 10 s, even if the hub's firewall drops it.
const KEEPALIVE_PATIENCE: Duration = Duration::from_secs(12);
const PINGS: usize = 40;
const PING_BYTES: usize = 64;

/// `others` are the nodes at the far ends of this one's Links.
pub async fn checks(member: &Membership, mut others: BTreeSet<Ipv4Addr>) -> Result<Vec<Check>> {
    let (mesh, interface) = (member.mesh.network, Interface::connect()?);
    let before = hub_peer(member)?;
    let endpoint = before.endpoint.context("the hub's address is not known")?;
    let at = endpoint.ip();
    match interface.route(at).await {
        None => {
            let detail = format!("this machine has no route to the hub at {at}");
            return Ok(vec![Check::fault("route", detail, "bring its network up; see `ip route`")]);
        }
        Some(route) if route.interface == INTERFACE => {
            let detail = format!("the hub's own address {at} is routed into the tunnel");
            let fix = format!("ip route show table all dev {INTERFACE}  # keep only {mesh} there");
            return Ok(vec![Check::fault("route", detail, fix)]);
        }
        Some(_) => {}
    }
    let api = api(member, endpoint).await?;
    others.insert(mesh.hub());
    for other in others {
        if let Some(stray) = routes::stray(&interface, mesh.net(), other).await? {
            return Ok(vec![stray, api]);
        }
    }
    let route = Check::ok("route", format!("the mesh goes by {INTERFACE}, and the hub does not"));

    let filtered = reverse_path_drops();
    let answers = echo::ping(mesh.hub(), &[PING_BYTES; PINGS], |all| all.len() >= PINGS)?.len();
    let lost = PINGS.saturating_sub(answers);
    let lossy = format!("{lost} of {PINGS} pings through the tunnel were lost");
    let look = format!("mtr {at}  # shows where the path loses packets");
    let udp = match lost {
        PINGS if stays_silent(member, &before).await? => {
            let is_filtered = reverse_path_drops() > filtered;
            silence(member, endpoint, &before, is_filtered, api.verdict == Verdict::Ok)
        }
        PINGS => {
            let detail = "the hub answers no ping, so loss and the MTU are not measured";
            Check::warning("udp", detail, "run `smm doctor` on the hub")
        }
        0..=1 => Check::ok("udp", format!("{endpoint} answers through the tunnel")),
        _ if lost < PINGS / 2 => Check::warning("udp", lossy, look),
        _ => Check::fault("udp", lossy, look),
    };
    let mtu = (lost < PINGS / 2).then(|| mtu::check(mesh.hub(), endpoint)).transpose()?;
    Ok([route, api, udp].into_iter().chain(mtu).collect())
}

async fn api(member: &Membership, tunnel: SocketAddr) -> Result<Check> {
    let port = member.api_port().context("the hub's URL has no port")?.get();
    let at = SocketAddr::new(tunnel.ip(), port);
    let client = member.credentials.client_at(&[at.ip()])?;
    if let Some(proxy) = client.proxy() {
        return Ok(api_through(&client, &proxy).await);
    }
    let fault = |detail: String, fix: &str| Ok(Check::fault("tcp", detail, fix));
    let allow = format!(
        "allow TCP port {port} out of this network and into the hub, or set HTTPS_PROXY in /etc/smm/agent.env"
    );
    match timeout(CONNECT_PATIENCE, TcpStream::connect(at)).await {
        Ok(Ok(_)) => {}
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
            let detail = format!("{at} refuses: smm-control is stopped, or a firewall rejects it");
            return fault(detail, "run `smm doctor` on the hub");
        }
        Ok(Err(error)) => return fault(format!("cannot connect to {at}: {error}"), &allow),
        Err(_) => {
            return fault(format!("TCP to {at} is blocked, or the hub is switched off"), &allow);
        }
    }
    let answer = timeout(ANSWER_PATIENCE, client.get::<WhoAmI>("/api/v1/whoami", &())).await;
    match answer.unwrap_or(Err(Error::TimedOut)) {
        // What the hub has against this node is the check `hub`.
        Ok(_) | Err(Error::Problem(_)) => Ok(Check::ok("tcp", format!("the API answers at {at}"))),
        Err(Error::TimedOut) => fault(
            format!("{at} connects and then stalls, as when the path loses large packets"),
            "lower the MTU of this machine's own interface, or ask who runs its network",
        ),
        Err(error @ Error::Clock(_)) => fault(error.to_string(), error.hint().unwrap_or_default()),
        Err(error) => fault(error.to_string(), &allow),
    }
}

async fn api_through(client: &Client, proxy: &Proxy) -> Check {
    match client.get::<WhoAmI>("/api/v1/whoami", &()).await {
        Ok(_) | Err(Error::Problem(_)) => {
            Check::ok("tcp", format!("the API answers through the proxy {proxy}"))
        }
        Err(error) => Check::fault("tcp", error.to_string(), error.hint().unwrap_or_default()),
    }
}

async fn stays_silent(member: &Membership, before: &Peer) -> Result<bool> {
    let began = Instant::now();
    while began.elapsed() < KEEPALIVE_PATIENCE {
        if hub_peer(member)?.has_answered_since(before) {
            return Ok(false);
        }
        sleep(Duration::from_millis(250)).await;
    }
    Ok(true)
}

/// Why nothing comes back through the tunnel.
fn silence(
    member: &Membership,
    endpoint: SocketAddr,
    hub: &Peer,
    is_filtered: bool,
    api_answers: bool,
) -> Check {
    let port = endpoint.port();
    let sent = routes::socket_to(endpoint).and_then(|socket| socket.send(&[]));
    let (detail, fix) = if sent.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        let detail = format!("this machine's own firewall drops UDP to {endpoint}");
        (detail, format!("allow UDP port {port} out of this machine"))
    } else if is_filtered {
        let detail = "nothing returns through the tunnel, and rp_filter drops packets that arrive \
                      by another interface than their sender is routed to";
        (
            detail.into(),
            "echo 2 | sudo tee /proc/sys/net/ipv4/conf/all/rp_filter  # and at each boot".into(),
        )
    } else if let Some(at) = hub.last_handshake.filter(|at| *at > Time::now()) {
        let detail = format!(
            "this machine's clock has gone back since its handshake at {at:.0}, so the hub takes \
             new ones for replays"
        );
        let key = member.key().map_or("KEY".into(), |key| key.public().to_string());
        (
            detail,
            format!("wait 3 minutes, or on the hub: sudo wg set {INTERFACE} peer {key} remove"),
        )
    } else {
        let cause = match api_answers {
            true => "is blocked, or the hub's tunnel is down, though its API answers",
            false => "is not answered either",
        };
        let onward =
            member.mesh.listen_port.map(|own| format!(", whose router must forward it to {own}"));
        let fix = format!(
            "allow UDP port {port} out of this network and into the hub{}; run `smm doctor` there",
            onward.unwrap_or_default()
        );
        (format!("UDP to {endpoint} {cause}"), fix)
    };
    Check::fault("udp", detail, fix)
}

pub fn hub_peer(member: &Membership) -> Result<Peer> {
    let mut live = device::read()?.with_context(|| format!("{INTERFACE} is absent"))?;
    live.peers.remove(&member.mesh.hub_public_key).context("the tunnel lacks its peer")
}

/// The file has a line of names, and under it one of values.
fn reverse_path_drops() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/self/net/netstat").ok()?;
    let mut lines = counters.lines().map(str::split_whitespace);
    let mut pairs = lines.next()?.zip(lines.next()?);
    pairs.find(|(name, _)| *name == "IPReversePathFilter")?.1.parse().ok()
}
