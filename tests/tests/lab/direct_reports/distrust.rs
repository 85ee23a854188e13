//! What control takes of a node's reports. The test speaks for the agent of `b`.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_api::{Count, DirectReport, GapCause, Refusal, Tally};
use smm_lab::api::{Api, Reply};
use smm_lab::probe::expect_open;
use smm_lab::{Lab, Node};
use smm_model::direct::Lane;
use smm_model::flows::{Batch, Connection, FlowState, Record};
use smm_model::{Protocol, Time};
use uuid::Uuid;

use crate::history::asking::{did, flows};

/// There are direct Links from `a` to `b` and to `c` on port 22, and an ordinary one to `b` on 80.
struct Scene {
    lab: Lab,
    a: Node,
    c: Node,
    b: Ipv4Addr,
    agent: Api,
    run: Uuid,
}

impl Scene {
    fn new(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut lab = Lab::named(settings)?;
        let [a, c] = lab.join_all(["a", "c"])?;
        let agent = Api::invited(&a.host, &lab.hub, "node add b")?;
        let b = lab.hub.json("node show b")?["address"].as_str().context("no address")?.parse()?;
        for link in ["a b 22 --direct", "a c 22 --direct", "a b 80"] {
            lab.hub.smm(&format!("link add {link}"))?;
        }
        Ok(Self { lab, a, c, b, agent, run: Uuid::new_v4() })
    }

    /// Its own, one to another node, one of an ordinary Link, and two of none.
    fn lanes(&self) -> Result<Vec<Lane>> {
        let (a, b, c) = (self.a.address, self.b, self.c.address);
        let all = [(a, b, 22), (a, c, 22), (a, b, 80), (a, b, 23), (c, b, 22)];
        all.into_iter().map(|(from, to, port)| lane(from, to, port)).collect()
    }

    fn with_records(&self, skipped: u64, records: impl Iterator<Item = Record>) -> DirectReport {
        let (run, listening_since, records) = (self.run, Time::now().millis(), records.collect());
        let flows = Some(Batch { run, listening_since, skipped, records, has_more: false });
        DirectReport { flows, ..DirectReport::default() }
    }

    /// As its last, so that no question waits for it.
    fn send(&self, report: &DirectReport) -> Result<Reply> {
        let report =
            DirectReport { sent_at: Time::now().millis(), is_last: true, ..report.clone() };
        self.agent.post("/api/v1/agent/direct-reports", &json!(report))
    }
}

#[test]
fn only_connections_to_the_reporter_by_a_direct_link_are_taken_and_only_once() -> Result<()> {
    let scene = Scene::new(&[])?;
    let report = scene.with_records(0, scene.lanes()?.into_iter().map(|it| closed(it, 4000)));
    for _ in 0..2 {
        scene.send(&report)?.expect(200)?;
    }
    assert_eq!(did(&scene.lab.hub, "")?, ["a b tcp/22 closed"]);
    Ok(())
}

#[test]
fn only_usage_of_the_reporters_own_direct_links_is_taken() -> Result<()> {
    let scene = Scene::new(&[])?;
    let count = Count { found: 0, standing: 7, total: 7 };
    let tally = |lane| Tally { lane, id: 1, connections: count, bytes: count };
    let usage = scene.lanes()?.into_iter().map(tally).collect();
    scene.send(&DirectReport { usage, ..DirectReport::default() })?.expect(200)?;
    let links = scene.lab.hub.list("link list")?;
    let used = links.iter().filter(|it| it["usage"] != json!({"connections": 0, "bytes": 0}));
    let used = Vec::from_iter(used.map(|it| json!([it["targetNodeId"], it["port"], it["usage"]])));
    assert_eq!(used, [json!(["b", 22, {"connections": 7, "bytes": 7}])]);
    Ok(())
}

#[test]
fn only_attempts_on_the_reporter_by_its_peers_are_taken_and_32_of_each() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (a, b, c, now) = (scene.a.address, scene.b, scene.c.address, Time::now().millis());
    let lanes = [(a, c, 1), (c, b, 1)].into_iter().chain((1..=33).map(|port| (a, b, port)));
    let refusal = |(from, to, port)| {
        Ok(Refusal { lane: lane(from, to, port)?, count: 1, first_at: now, last_at: now })
    };
    let refused = lanes.map(refusal).collect::<Result<_>>()?;
    scene.send(&DirectReport { refused, ..DirectReport::default() })?.expect(200)?;
    let ends = |it: &Value| json!([it["sourceNodeId"], it["targetNodeId"]]);
    let listed = Vec::from_iter(scene.lab.hub.list("denied")?.iter().map(ends));
    assert_eq!(listed, vec![json!(["a", "b"]); 32]);
    let warnings = scene.lab.hub.host.attempt("smm denied")?.stderr;
    assert!(warnings.contains("a has tried 32 ports or more of b directly"), "{warnings}");
    Ok(())
}

#[test]
fn a_report_has_at_most_250_records() -> Result<()> {
    let scene = Scene::new(&[])?;
    let own = scene.lanes()?[0];
    for (count, status) in [(251, 400), (250, 200)] {
        scene
            .send(&scene.with_records(0, (0..count).map(|port| closed(own, port))))?
            .expect(status)?;
    }
    assert_eq!(flows(&scene.lab.hub, "")?.flows.len(), 250);
    Ok(())
}

#[test]
fn a_flood_of_reports_pushes_out_only_its_own_records_and_is_named() -> Result<()> {
    let scene = Scene::new(&[("Control__FlowMegabytes", "1")])?;
    let (hub, own) = (&scene.lab.hub, scene.lanes()?[0]);
    expect_open(&[scene.a.tcp(&scene.c, 22)])?;
    assert_eq!(did(hub, "--to c")?, ["a c tcp/22 closed"]);
    for first in (0..10_000).step_by(250) {
        let records = (first..first + 250).map(|port| closed(own, port));
        scene.send(&scene.with_records(first.into(), records))?.expect(200)?;
    }
    let gaps = flows(hub, "--to b --limit 1")?.gaps;
    let gap = gaps.iter().find(|it| it.cause == GapCause::Size).context("nothing was deleted")?;
    assert_eq!((&gap.source, &gap.target), (&None, &Some("b".parse()?)));
    let other = flows(hub, "--to c")?;
    assert_eq!((other.flows.len(), other.gaps), (1, Vec::new()));
    Ok(())
}

fn lane(from: Ipv4Addr, to: Ipv4Addr, port: u16) -> Result<Lane> {
    Ok(Lane { from, to, protocol: Protocol::Tcp, port: port.to_string().parse()? })
}

fn closed(lane: Lane, source_port: u16) -> Record {
    let now = Time::now().millis();
    Record::Seen(Connection {
        id: source_port.into(),
        began_at: now,
        last_at: now,
        client: (lane.from, source_port),
        server: (lane.to, lane.port.get()),
        protocol: lane.protocol,
        bytes: Some([1000, 1000]),
        state: FlowState::Closed,
        is_picked_up: false,
    })
}
