//! Whatever loses a target's records shows as a gap that names it.

use std::net::{Ipv4Addr, UdpSocket};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smm_api::{Gap, GapCause};
use smm_lab::probe::Connection;
use smm_lab::{Hub, Node, Underlay, eventually};
use smm_model::flows::FlowState;

use super::flows::tracks_port_53;
use crate::direct::scene::{Scene, TARGET};
use crate::history::asking::{did, flows, moment};

fn expect_gap(hub: &Hub, cause: GapCause) -> Result<Gap> {
    let mut gaps = Vec::new();
    // An agent that has fallen behind tells of its loss once it has caught up.
    let _ = eventually("the gap shows", || {
        gaps = flows(hub, "--limit 1")?.gaps;
        Ok(gaps.iter().any(|it| it.cause == cause))
    });
    let gap = gaps.iter().find(|it| it.cause == cause).with_context(|| format!("{gaps:?}"))?;
    assert_eq!(gap.target, Some("b".parse()?));
    let (text, csv) = (hub.smm("flows --limit 1")?, hub.smm("flows --limit 1 --csv")?);
    assert!(text.contains(&format!("in direct connections to b: {}", gap.detail)), "{text}");
    assert!(csv.lines().any(|it| it.starts_with("gap,") && it.contains(",b,")), "{csv}");
    Ok(gap.clone())
}

/// Begins flows to port 53 until so many have arrived, since a busy tunnel may lose some.
fn flood(source: &Node, target: Ipv4Addr, listener: &UdpSocket, count: usize) -> Result<()> {
    listener.set_read_timeout(Some(Duration::from_secs(1)))?;
    let arrived = source.host.enter(|| {
        let (mut ports, mut arrived) = (10_000..20_000, 0);
        while arrived < count && !ports.is_empty() {
            let burst = (count - arrived).min(50);
            for port in ports.by_ref().take(burst) {
                UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?.send_to(&[7], (target, 53))?;
            }
            arrived += (0..burst).take_while(|_| listener.recv(&mut [0]).is_ok()).count();
        }
        Ok(arrived)
    })?;
    ensure!(arrived == count, "only {arrived} of {count} flows arrived");
    Ok(())
}

#[test]
fn the_time_that_the_targets_agent_was_dead_is_a_gap() -> Result<()> {
    let mut scene = Scene::new()?;
    let _held = Connection::open(&scene.open(22)?)?;
    let hub = &scene.lab.hub;
    assert_eq!(did(hub, "")?, ["a b tcp/22 open"]);
    scene.source.kill();
    scene.target.kill();
    let down = moment();
    expect_gap(hub, GapCause::NotRecording)?;
    assert_eq!(did(hub, "")?, ["a b tcp/22 lost"]);
    assert_eq!(flows(hub, "--to a")?.gaps, []);
    scene.target.start()?;
    eventually("it is open again", || Ok(did(hub, "")? == ["a b tcp/22 open"]))?;
    let gap = expect_gap(hub, GapCause::NotRecording)?;
    assert!(gap.since < down && down < gap.until, "{gap:?}");
    assert_eq!(flows(hub, &format!("--since {}", moment()))?.gaps, []);
    Ok(())
}

#[test]
fn only_direct_connections_can_overflow_the_agents_socket() -> Result<()> {
    let mut scene = Scene::with_leases_of(300)?;
    let listener = scene.b.host.enter(|| UdpSocket::bind("0.0.0.0:53"))?;
    scene.allow(&scene.a.udp(&scene.b, 53), "")?;
    // Its own agent would go back to the hub, once the frozen target answers no probe.
    scene.turn_source_hostile()?;
    let unheard_flood =
        |target| scene.target.freeze().and_then(|_frozen| flood(&scene.a, target, &listener, 6000));
    unheard_flood(Underlay::address(TARGET))?;
    eventually("the agent reports no loss", || Ok(flows(&scene.lab.hub, "")?.gaps.is_empty()))?;
    unheard_flood(scene.b.address)?;
    expect_gap(&scene.lab.hub, GapCause::Overflow).map(drop)
}

#[test]
fn a_backlog_that_fills_while_control_is_down_is_a_gap() -> Result<()> {
    let mut scene = Scene::with_leases_of(300)?;
    let listener = scene.b.host.enter(|| UdpSocket::bind("0.0.0.0:53"))?;
    scene.allow(&scene.a.udp(&scene.b, 53), "")?;
    scene.turn_source_hostile()?;
    scene.lab.hub.kill_control();
    flood(&scene.a, scene.b.address, &listener, 4500)?;
    scene.lab.hub.start_control()?;
    expect_gap(&scene.lab.hub, GapCause::NotStored).map(drop)
}

#[test]
fn an_outage_of_control_loses_nothing_until_conntrack_stops_sending_news() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.allow(&scene.a.udp(&scene.b, 53), "")?;
    scene.b.host.tune("netfilter/nf_conntrack_udp_timeout", 1)?;
    scene.lab.hub.kill_control();
    scene.a.host.enter(|| UdpSocket::bind("0.0.0.0:0")?.send_to(&[7], (scene.b.address, 53)))?;
    sleep(Duration::from_millis(1200));
    assert!(!tracks_port_53(&scene.b.host)?);
    scene.lab.hub.start_control()?;
    let hub = &scene.lab.hub;
    eventually("the agent is back", || Ok(flows(hub, "")?.gaps.is_empty()))?;
    let flow = flows(hub, "")?.flows.remove(0);
    assert_eq!((flow.direct, flow.state, flow.bytes_sent), (true, FlowState::Closed, Some(29)));
    scene.b.host.tune("netfilter/nf_conntrack_events", 0)?;
    assert_eq!(flows(hub, "")?.gaps[0].cause, GapCause::KernelSettings);
    Ok(())
}
