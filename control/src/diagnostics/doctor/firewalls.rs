//! Whether the hub's other firewalls let its Links and its own ports through.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use smm_api::LinkFilter;
use smm_host_firewall::{Flow, HostFirewalls, Source, Way};
use smm_model::check::{Check, Verdict};
use smm_model::mesh::{INTERFACE, Mesh};
use smm_model::{DesiredState, LinkKey, NodeId, Port, Protocol};
use tokio::task::JoinHandle;

use crate::error::Result;
use crate::hub::Hub;
use crate::reconcile::HelperError;
use crate::store::Db;

const NAME: &str = "firewalls";
const MAX_WARNINGS: usize = 5;

pub async fn checks(hub: &Hub) -> Result<Vec<Check>> {
    let firewalls = or_unread(hub.readings.firewalls.now(hub.helper()).await);
    hub.run(move |hub| {
        let mesh = hub.mesh();
        let wanted = LinkFilter { desired_state: Some(DesiredState::Active), ..Default::default() };
        let flows = hub
            .store
            .read(|db| flows(db, &mesh, db.open_links(wanted)?.iter().map(|link| &link.key)))?;
        let mut checks = of_hub(&firewalls, &mesh, hub.settings.api_port, flows);
        if checks.is_empty() {
            let detail = match firewalls.tables.len() {
                0 => "there is no other firewall".into(),
                n => format!("other tables: {n}; none blocks a Link or the hub's ports"),
            };
            checks.push(Check::ok(NAME, detail));
        }
        Ok(checks)
    })
    .await
}

/// For `init`, which is root and needs no helper.
pub fn warnings_at_init(mesh: &Mesh, api_port: Port) -> Vec<String> {
    warnings(of_hub(&HostFirewalls::read(), mesh, api_port, Vec::new()), Verdict::Warning)
}

/// For [`warnings_for`], while the Links converge.
pub fn begin_reading(hub: &Hub) -> JoinHandle<Arc<HostFirewalls>> {
    let hub = hub.clone();
    tokio::spawn(async move { or_unread(hub.readings.firewalls.recent(hub.helper()).await) })
}

/// For Links that have just converged. They only add to an answer, so this never fails, and what
/// is in doubt is left to `smm doctor`.
pub async fn warnings_for(
    hub: &Hub,
    reading: JoinHandle<Arc<HostFirewalls>>,
    keys: Vec<LinkKey>,
) -> Vec<String> {
    let firewalls = reading.await.unwrap_or_default();
    if firewalls.tables.is_empty() {
        return Vec::new();
    }
    let checks = hub.run(move |hub| {
        let flows = hub.store.read(|db| flows(db, &hub.mesh(), keys.iter()))?;
        Ok([firewalls.flowtable_faults(), firewalls.checks(NAME, flows)].concat())
    });
    warnings(checks.await.unwrap_or_default(), Verdict::Fault)
}

pub fn or_unread(
    listed: std::result::Result<Arc<HostFirewalls>, HelperError>,
) -> Arc<HostFirewalls> {
    listed.unwrap_or_else(|cause| HostFirewalls::unread(cause.to_string()).into())
}

fn warnings(checks: Vec<Check>, least: Verdict) -> Vec<String> {
    let serious = checks.into_iter().filter(|check| check.verdict >= least).take(MAX_WARNINGS);
    serious
        .map(|check| format!("{}; fix: {}", check.detail, check.fix.unwrap_or_default()))
        .collect()
}

fn of_hub(
    firewalls: &HostFirewalls,
    mesh: &Mesh,
    api_port: Port,
    mut flows: Vec<(String, Flow)>,
) -> Vec<Check> {
    // Until there is a forwarded Link, one that is likely stands for those to come.
    if !flows.iter().any(|(_, flow)| flow.way == Way::Forwarded) {
        let mut addresses = mesh.network.node_addresses();
        if let (Some(from), Some(to)) = (addresses.next(), addresses.next()) {
            let flow = Flow::of_link(Way::Forwarded, from, to, Protocol::Tcp, Port::SSH);
            flows.push(("Links between nodes".into(), flow));
        }
    }
    let mut checks = [firewalls.flowtable_faults(), firewalls.checks(NAME, flows)].concat();
    let Some((interface, destination)) = outward(mesh) else {
        let detail = "found no address at which nodes arrive, so the hub's ports are not checked";
        checks.push(Check::warning(NAME, detail, "ip address"));
        return checks;
    };
    let ports = [("WireGuard", Protocol::Udp, mesh.bound_port()), ("API", Protocol::Tcp, api_port)];
    for (what, protocol, port) in ports {
        let from = |source| {
            let (way, interface) = (Way::Delivered, interface.clone());
            let flow = Flow { way, interface, source, destination, protocol, port };
            firewalls
                .checks(NAME, [(format!("the hub's {what} port {port}/{protocol}"), flow)])
                .pop()
        };
        checks.extend(from(Source::Stranger).map(|mut check| {
            let admits_some = from(Source::Unknown).is_none_or(|any| any.verdict != Verdict::Fault);
            if check.verdict == Verdict::Fault && admits_some {
                check.verdict = Verdict::Warning;
                check.detail += ", except from some addresses";
            }
            check
        }));
    }
    checks
}

fn flows<'k>(
    db: &Db<'_>,
    mesh: &Mesh,
    keys: impl Iterator<Item = &'k LinkKey>,
) -> Result<Vec<(String, Flow)>> {
    let mut addresses = BTreeMap::from([(NodeId::hub(), mesh.network.hub())]);
    addresses.extend(db.nodes()?.into_iter().map(|node| (node.id, node.address)));
    let flow = |key: &LinkKey| {
        // Of a wide Link, its first port stands for all.
        let ((source, target), first) = (key.ends(), key.service().parts().next()?);
        let (protocol, port) = (first.protocol(), first.port().each().next()?.single()?);
        let (from, to) = (*addresses.get(source)?, *addresses.get(target)?);
        let way = if target.is_hub() { Way::Delivered } else { Way::Forwarded };
        Some((
            format!("{source} -> {target} {port}/{protocol}"),
            Flow::of_link(way, from, to, protocol, port),
        ))
    };
    Ok(keys.filter_map(flow).collect())
}

/// Where nodes most likely arrive: at the endpoint's address, or else by the default route.
fn outward(mesh: &Mesh) -> Option<(String, IpAddr)> {
    let endpoint: Option<IpAddr> = mesh.endpoint.host().parse().ok();
    let mut routes = procfs::net::route().unwrap_or_default().into_iter();
    let default = routes.find(|route| route.mask.is_unspecified()).map(|route| route.iface);
    let addresses = nix::ifaddrs::getifaddrs().ok()?.filter_map(|found| {
        let address = found.address?;
        let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
        Some((found.interface_name, v4.or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))?))
    });
    let wants_v6 = endpoint.is_some_and(|address| address.is_ipv6());
    addresses.filter(|(name, address)| name != INTERFACE && !address.is_loopback()).min_by_key(
        |(name, address)| {
            (
                Some(*address) != endpoint,
                address.is_ipv6() != wants_v6,
                Some(name) != default.as_ref(),
            )
        },
    )
}
