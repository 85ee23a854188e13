//! The figures of `GET /metrics`. No label holds a Link, or anything that a node wrote.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use smm_api::{
    Detour, Firewall, HubInfo, HubState, NodeStatus, NotificationTarget, RequestState, Status, Way,
};
use smm_model::access::BlockKind;
use smm_model::{ActualState, NodeId, Time};
use strum::VariantArray;

use super::credentials::Credentials;
use super::links::show_barriers;
use super::notifications;
use super::paths::count_paths;
use super::status::status;
use crate::commands::waiting_cuts;
use crate::counters;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::store::{NodeState, Report};

/// The name and the help of each figure that [`health`] gives.
const HEALTH: [(&str, &str); 5] = [
    ("node_cpu_ratio", "The busy share of all of the node's cores."),
    ("node_memory_ratio", "The used share of the node's memory."),
    ("node_disk_ratio", "The used share of the node's fullest disk."),
    ("node_failed_units", "The node's failed systemd units."),
    ("node_handshake_age_seconds", "The age of the node's handshake at its last report."),
];

type Health = [Option<f64>; HEALTH.len()];

#[derive(Debug)]
struct Snapshot {
    status: Status,
    marker_age: Duration,
    pending_requests: usize,
    suspended_grants: usize,
    /// The nodes that have an agent, and whether it reports.
    online: BTreeMap<NodeId, bool>,
    health: BTreeMap<NodeId, Health>,
    cloned: Vec<NodeId>,
}

#[derive(Debug)]
struct Targets(Vec<NotificationTarget>);

#[derive(Debug)]
struct Hubs(Vec<HubInfo>);

#[derive(Debug)]
struct Paths(BTreeMap<(Way, Option<Detour>), usize>);

/// It reads memory, the databases and the mesh folder, and never calls the helper.
pub fn scrape(hub: &Hub) -> Result<String> {
    let mut registry = Registry::with_prefix("smm");
    registry.register_collector(Box::new(Hubs(hub.failover.hubs())));
    if !hub.failover.is_active() {
        return encode(&registry);
    }
    counters::register(&mut registry);
    registry.register_collector(Box::new(Snapshot::take(hub)?));
    registry.register_collector(Box::new(Targets(hub.store.read(notifications::all)?)));
    registry.register_collector(Box::new(Credentials::read(hub)?));
    let cuts = waiting_cuts::all(hub);
    let mut direct = hub.store.read(|db| db.direct_links())?;
    show_barriers(hub, &cuts, &mut direct);
    registry.register_collector(Box::new(Paths(count_paths(hub, &direct))));
    encode(&registry)
}

fn encode(registry: &Registry) -> Result<String> {
    let mut text = String::new();
    prometheus_text::encode(&mut text, registry).map_err(Error::internal).map(|()| text)
}

impl Snapshot {
    fn take(hub: &Hub) -> Result<Self> {
        let status = status(hub)?;
        let (nodes, pending_requests, suspended_grants) = hub.store.read(|db| {
            let suspended =
                db.grants()?.iter().filter(|grant| grant.suspended_by.is_some()).count();
            Ok((db.nodes()?, db.count_open_requests(RequestState::Pending)?, suspended))
        })?;
        let joined = nodes.into_iter().filter(|node| node.state == NodeState::Active);
        let online: BTreeMap<NodeId, bool> =
            joined.filter_map(|node| Some((node.id, node.online?))).collect();
        // Damaged history must not take the alerts on the firewall with it.
        let mut health = hub.metrics.reports_as(None, health).unwrap_or_default();
        health.retain(|node, _| online.get(node) == Some(&true));
        let marker_age = hub.folder.marker_age().unwrap_or_default();
        let mut cloned = Vec::new();
        for node in hub.clones.suspects() {
            let enrolment = hub.store.read(|db| db.agent_login(&node))?.map(|it| it.enrolment);
            cloned.extend(hub.clones.addresses(&node, enrolment).map(|_| node));
        }
        Ok(Self { status, marker_age, pending_requests, suspended_grants, online, health, cloned })
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let (
            out,
            Status {
                version,
                firewall,
                last_pass,
                links,
                nodes,
                standing_blocks,
                dropped_links,
                ..
            },
        ) = (&mut out, &self.status);
        family(out, "build_info", "The release of smm-control.", "version", [(version, 1.0)])?;

        let states = Firewall::VARIANTS.iter().map(|state| (state, f64::from(state == firewall)));
        family(out, "firewall_state", "1 for the table's state as last seen.", "state", states)?;
        let help = "How long the newest request for a pass has stood, or 0.";
        single(out, "marker_age_seconds", help, self.marker_age.as_secs_f64())?;
        if let Some(pass) = last_pass {
            let at = pass.started_at.since(Time::from_millis(0)).as_secs_f64();
            single(out, "last_pass_timestamp_seconds", "When the last pass began.", at)?;
            let is_clean = f64::from(pass.is_clean());
            single(out, "last_pass_clean", "1 if the last pass had no failure.", is_clean)?;
        }

        let open = ActualState::VARIANTS.iter().filter(|state| **state != ActualState::Disabled);
        family(out, "links", "Links that are active or drifted.", "state", counts(open, links))?;
        family(
            out,
            "blocks",
            "Standing blocks.",
            "kind",
            counts(BlockKind::VARIANTS, standing_blocks),
        )?;
        let help = "Links that the newest policy file has dropped, and that are still open.";
        single(out, "dropped_links", help, *dropped_links as f64)?;
        let (pending, suspended) = (self.pending_requests as f64, self.suspended_grants as f64);
        single(out, "requests_pending", "Requests that wait for a person.", pending)?;
        single(out, "grants_suspended", "Grants that a block has suspended.", suspended)?;

        family(out, "nodes", "Nodes, by status.", "status", counts(NodeStatus::VARIANTS, nodes))?;
        let online = self.online.iter().map(|(node, is_online)| (node, f64::from(*is_online)));
        family(out, "node_online", "1 while the node's agent reports.", "node", online)?;
        let cloned = self.cloned.iter().map(|node| (node, 1.0));
        family(out, "node_cloned", "1 while several machines report as the node.", "node", cloned)?;
        HEALTH.iter().enumerate().try_for_each(|(index, (name, help))| {
            let known = self.health.iter().filter_map(|(node, all)| Some((node, all[index]?)));
            family(out, name, help, "node", known)
        })
    }
}

impl Collector for Targets {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let mut each = |name, help, figure: fn(&NotificationTarget) -> u64| {
            let series = self.0.iter().map(|it| (&it.name, figure(it) as f64));
            family(&mut out, name, help, "target", series)
        };
        let help = "1 if the last message to the target did not get through.";
        each("notifications_failing", help, |it| it.failure.is_some().into())?;
        each("notifications_waiting", "Events that the target has yet to get.", |it| it.waiting)?;
        each("notifications_lost", "Events that the target will never get.", |it| it.lost)
    }
}

impl Collector for Hubs {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let is_active = self.0.iter().any(|it| it.is_here && it.state == HubState::Active);
        single(&mut out, "hub_active", "1 while this hub is the active one.", is_active.into())?;
        let standbys =
            self.0.iter().filter(|it| ![HubState::Active, HubState::Invited].contains(&it.state));
        let ready = standbys.map(|it| (&it.address.name, f64::from(it.state == HubState::Ready)));
        family(&mut out, "standby_ready", "1 while the standby could take over.", "hub", ready)
    }
}

impl Collector for Paths {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Open Links that are asked to be direct, by the way that they take.";
        let mut family = out.encode_descriptor("direct_links", help, None, MetricType::Gauge)?;
        let on_hub = Detour::VARIANTS.iter().map(|cause| (Way::Hub, Some(*cause)));
        let all =
            Vec::from_iter([(Way::Direct, None), (Way::Unknown, None)].into_iter().chain(on_hub));
        counts(&all, &self.0).try_for_each(|((way, cause), count)| {
            let cause = cause.map_or("none".into(), |cause| cause.to_string());
            family
                .encode_family(&[("way", way.to_string()), ("cause", cause)])?
                .encode_gauge(&count)
        })
    }
}

fn health(report: Report) -> Health {
    let Some(point) = report.sample.map(|sample| sample.point()) else { return Health::default() };
    let ratio = |percent: Option<f32>| percent.map(|p| (f64::from(p) * 100.0).round() / 10_000.0);
    [
        ratio(point.cpu_percent),
        ratio(point.memory_percent),
        ratio(point.disk_percent),
        point.failed_units.map(|units| units as f64),
        point.handshake_age_seconds.map(|seconds| seconds as f64),
    ]
}

/// With a zero for each that is absent, so that no series comes and goes.
fn counts<'a, K: Ord + 'a>(
    all: impl IntoIterator<Item = &'a K>,
    found: &BTreeMap<K, usize>,
) -> impl Iterator<Item = (&'a K, f64)> {
    all.into_iter().map(|key| (key, found.get(key).map_or(0.0, |count| *count as f64)))
}

fn single(out: &mut DescriptorEncoder<'_>, name: &str, help: &str, value: f64) -> fmt::Result {
    out.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
}

fn family(
    out: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    label: &str,
    series: impl IntoIterator<Item = (impl Display, f64)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(key, value)| {
        family.encode_family(&[(label, key.to_string())])?.encode_gauge(&value)
    })
}
