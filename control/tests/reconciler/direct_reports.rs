//! What control takes of a node's reports. The tests speak for the agent of `b`.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::FutureExt;
use smm_api::{Count, DirectReport, GapCause, LinkUsage, PastNode, Refusal, Tally};
use smm_control::clock::Clock;
use smm_control::commands::links;
use smm_control::error::Kind;
use smm_control::flows::Collector;
use smm_control::flows::direct::{DirectReports, Intake};
use smm_control::settings::Settings;
use smm_control::store::{FlowRow, Parties};
use smm_model::direct::Lane;
use smm_model::flows::{Batch, Connection, FlowState, Loss, LossCause, Record};
use smm_model::{Protocol, Time};
use uuid::Uuid;

use crate::world::{World, key, mesh};

const A: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 2);
const B: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 3);
const C: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 4);
const LEASE: Duration = Duration::from_secs(30);
/// Its own, one to another node, one of an ordinary Link, and two of none.
const LANES: [(Ipv4Addr, Ipv4Addr, u16); 5] =
    [(A, B, 22), (A, C, 22), (A, B, 80), (A, B, 23), (C, B, 22)];

struct Hub {
    world: World,
    flows: Collector,
    reports: DirectReports,
    run: Uuid,
    sent: u64,
}

impl Hub {
    fn new() -> Self {
        let mut world = World::new();
        for (link, is_direct) in [("a:b:tcp:22", true), ("a:c:tcp:22", true), ("a:b:tcp:80", false)]
        {
            world
                .change("test", |it| links::open(it, &[(&key(link)).into()], None, is_direct))
                .unwrap();
        }
        world.settle();
        let mut settings = Settings::parse("", std::iter::empty()).unwrap();
        settings.data_folder = world.folder.path().into();
        let flows = Collector::new(&settings, world.store.clone());
        flows.database.write(|db| db.begin(world.clock.now())).unwrap();
        Self { world, flows, reports: DirectReports::default(), run: Uuid::new_v4(), sent: 0 }
    }

    fn now(&self) -> i64 {
        self.world.clock.now().millis()
    }

    fn intake(&self) -> Intake<'_> {
        let (reports, flows, store) = (&self.reports, &self.flows, &*self.world.store);
        Intake { reports, flows, store, hub: mesh().network.hub(), keeps_flows: true, lease: LEASE }
    }

    fn take(&self, node: Ipv4Addr, report: &DirectReport) {
        let report = DirectReport { sent_at: self.now(), ..report.clone() };
        self.intake().take(node, &report, self.world.clock.now()).unwrap();
    }

    fn batch(&mut self, records: impl IntoIterator<Item = Record>) -> DirectReport {
        let (records, skipped) = (Vec::from_iter(records), self.sent);
        self.sent += records.len() as u64;
        let batch =
            Batch { run: self.run, listening_since: self.now(), skipped, records, has_more: false };
        DirectReport { flows: Some(batch), ..DirectReport::default() }
    }

    fn tell(&mut self, records: impl IntoIterator<Item = Record>) {
        let report = self.batch(records);
        self.take(B, &report);
    }

    /// It has just begun.
    fn connection(
        &self,
        (from, to, port): (Ipv4Addr, Ipv4Addr, u16),
        source_port: u16,
    ) -> Connection {
        Connection {
            id: source_port.into(),
            began_at: self.now(),
            last_at: self.now(),
            client: (from, source_port),
            server: (to, port),
            protocol: Protocol::Tcp,
            bytes: Some([100, 100]),
            state: FlowState::Open,
            is_picked_up: false,
        }
    }

    /// The earliest first.
    fn rows(&self) -> Vec<FlowRow> {
        let mut rows = Vec::new();
        let read = self.flows.database.read(|db| {
            let (ever, all) = ((Time::from_millis(0), Time::MAX), db.parties_where(|_, _| true)?);
            db.scan_flows(ever, &all, (i64::MAX, 0), |row| {
                rows.push(row);
                Ok(true)
            })
        });
        read.map(|()| rows.into_iter().rev().collect()).unwrap()
    }

    fn gaps(&self) -> Vec<(GapCause, String, Duration)> {
        let gaps = self.flows.database.read(|db| db.gaps(Time::from_millis(0), Time::MAX)).unwrap();
        let told =
            |it: smm_api::Gap| (it.cause, it.target.unwrap().to_string(), it.until.since(it.since));
        gaps.into_iter().map(told).collect()
    }
}

fn lane((from, to, port): (Ipv4Addr, Ipv4Addr, u16)) -> Lane {
    Lane { from, to, protocol: Protocol::Tcp, port: port.to_string().parse().unwrap() }
}

#[test]
fn only_connections_to_the_reporter_by_a_direct_link_are_taken_and_only_once() {
    let mut hub = Hub::new();
    let report = hub.batch(LANES.map(|it| Record::Seen(hub.connection(it, 4000))));
    (0..2).for_each(|_| hub.take(B, &report));
    assert_eq!(Vec::from_iter(hub.rows().iter().map(|it| (it.target, it.port))), [(Some(B), 22)]);
}

#[test]
fn a_connection_is_taken_for_a_lease_after_its_link_has_closed() {
    let mut hub = Hub::new();
    hub.world.disable(&key("a:b:tcp:22"));
    for (wait, source_port) in [(LEASE, 1), (Duration::from_secs(2), 2)] {
        hub.world.run_for(wait);
        hub.tell([Record::Seen(hub.connection(LANES[0], source_port))]);
    }
    assert_eq!(Vec::from_iter(hub.rows().iter().map(|it| it.source_port)), [1]);
}

#[test]
fn a_time_that_was_reported_as_whole_takes_no_more_connections() {
    let mut hub = Hub::new();
    let early = hub.connection(LANES[0], 4000);
    hub.world.run_for(Duration::from_mins(4));
    hub.tell([Record::Swept(hub.now()), Record::Seen(early)]);
    assert_eq!(hub.rows().len(), 0);
}

#[test]
fn a_connection_on_the_ports_of_a_cut_one_is_another_flow_with_its_own_bytes() {
    let mut hub = Hub::new();
    let first = hub.connection(LANES[0], 4000);
    hub.tell([Record::Seen(first)]);
    for (state, bytes) in [(FlowState::Cut, 500), (FlowState::Open, 600), (FlowState::Closed, 700)]
    {
        hub.world.run_for(Duration::from_secs(1));
        let (last_at, bytes) = (hub.now(), Some([bytes; 2]));
        hub.tell([Record::Seen(Connection { began_at: 0, last_at, state, bytes, ..first })]);
    }
    let rows = Vec::from_iter(hub.rows().iter().map(|it| (it.state, it.bytes[0])));
    assert_eq!(rows, [(FlowState::Cut, Some(500)), (FlowState::Closed, Some(200))]);
}

#[test]
fn a_connection_that_a_listing_lacks_is_lost_and_only_by_its_own_targets_listing() {
    let mut hub = Hub::new();
    hub.tell([Record::Seen(hub.connection(LANES[0], 4000))]);
    hub.world.run_for(Duration::from_secs(1));
    for (node, state) in [(C, FlowState::Open), (B, FlowState::Lost)] {
        let listing = hub.batch([Record::Swept(hub.now())]);
        hub.take(node, &listing);
        assert_eq!(hub.rows()[0].state, state);
    }
}

#[test]
fn what_an_agent_has_lost_is_a_gap_of_its_node() {
    for (cause, shown) in [
        (LossCause::Overflow, GapCause::Overflow),
        (LossCause::Backlog(A), GapCause::NotStored),
        (LossCause::Flush, GapCause::Flushed),
        (LossCause::Settings, GapCause::KernelSettings),
    ] {
        let mut hub = Hub::new();
        let since = hub.now();
        hub.world.run_for(LEASE);
        hub.tell([Record::Lost(Loss { cause, since, until: hub.now() })]);
        assert_eq!(hub.gaps(), [(shown, "b".into(), LEASE)]);
    }
}

#[test]
fn the_gap_of_a_node_that_is_gone_ends_with_its_last_lease() {
    let mut hub = Hub::new();
    hub.tell([]);
    hub.world.run_for(LEASE);
    hub.world.disable(&key("a:b:tcp:22"));
    hub.world.run_for(Duration::from_hours(2));
    hub.intake().tidy().unwrap();
    assert_eq!(hub.gaps(), [(GapCause::NotRecording, "b".into(), 2 * LEASE)]);
    assert_eq!(hub.flows.database.read(|db| db.due_reporters()).unwrap(), []);
}

#[test]
fn only_usage_of_the_reporters_own_direct_links_is_taken() {
    let (hub, count) = (Hub::new(), Count { found: 0, standing: 7, total: 7 });
    let usage = LANES.map(|it| Tally { lane: lane(it), id: 1, connections: count, bytes: count });
    hub.take(B, &DirectReport { usage: usage.into(), ..DirectReport::default() });
    let own = hub.world.link(&key("a:b:tcp:22")).unwrap().id;
    let stored = hub.flows.database.read(|db| db.direct_usage()).unwrap();
    assert_eq!(stored, [(own, LinkUsage { connections: 7, bytes: 7 })].into());
}

#[test]
fn only_attempts_on_the_reporter_by_its_peers_are_taken_and_32_of_each() {
    let hub = Hub::new();
    let lanes = [(A, C, 1), (C, B, 1)].into_iter().chain((1..=33).map(|port| (A, B, port)));
    let refusal =
        |it| Refusal { lane: lane(it), count: 1, first_at: hub.now(), last_at: hub.now() };
    hub.take(B, &DirectReport { refused: lanes.map(refusal).collect(), ..DirectReport::default() });
    let taken = hub.reports.refusals.recent(hub.world.clock.now());
    assert_eq!(Vec::from_iter(taken.iter().map(|it| (it.path.from, it.path.to))), [(A, B); 32]);
}

#[test]
fn a_node_sends_one_report_at_a_time_of_at_most_250_records() {
    let mut hub = Hub::new();
    let [full, overfull] = [250, 251].map(|count| hub.batch(vec![Record::Swept(0); count]));
    let admit = |report| hub.reports.admit(B, report).now_or_never().unwrap().map_err(|it| it.kind);
    assert_eq!(admit(&overfull).err(), Some(Kind::InvalidRequest));
    let _turn = admit(&full).unwrap();
    assert_eq!(admit(&full).err(), Some(Kind::TooManyRequests));
}

#[test]
fn a_flood_of_reports_pushes_out_only_its_own_records_and_is_named() {
    let mut hub = Hub::new();
    let parties =
        Parties { source: PastNode::default(), target: PastNode::default(), permits: Vec::new() };
    let of_hub = hub.connection(LANES[2], 4000);
    hub.flows.database.write(|db| db.put_flow(&of_hub, db.put_parties(&parties)?)).unwrap();
    let of_other = hub.batch([Record::Seen(hub.connection(LANES[1], 4000))]);
    hub.take(C, &of_other);
    hub.world.run_for(Duration::from_secs(1));
    hub.sent = 0;
    hub.tell(Vec::from_iter((0..1000).map(|port| Record::Seen(hub.connection(LANES[0], port)))));
    hub.flows.database.enforce_size(160 << 10).unwrap();
    let rows = hub.rows();
    assert!((100..900).contains(&rows.len()), "{}", rows.len());
    assert_eq!([rows[0].target, rows[1].target], [None, Some(C)]);
    assert_eq!(hub.gaps(), [(GapCause::Size, "b".into(), Duration::ZERO)]);
}
