//! A connection that goes directly is one row of `smm flows`, whatever the hub saw of it.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_api::Flow;
use smm_daemon::conntrack::{self, Entry};
use smm_lab::probe::{Connection, End, Stream};
use smm_lab::{Host, Hub, eventually, slowed};
use smm_model::flows::FlowState;

use super::meter;
use crate::direct::scene::{Scene, load};
use crate::history::asking::{did, flows, moment};

fn only_flow(hub: &Hub) -> Result<Flow> {
    let mut page = flows(hub, "")?;
    ensure!(page.flows.len() == 1 && page.gaps.is_empty(), "{page:?}");
    Ok(page.flows.remove(0))
}

/// A listing also makes conntrack drop the entries that have timed out.
fn tracks_port_53(host: &Host) -> Result<bool> {
    let mut is_found = false;
    let look = |entry: Entry<'_>| is_found |= entry.request().is_some_and(|it| it.to.1 == 53);
    host.enter(|| conntrack::list(0, look).map_err(std::io::Error::other))?;
    Ok(is_found)
}

/// Waits for the last packets, and fails unless the flow has every byte.
fn expect_closed_whole(scene: &Scene) -> Result<Flow> {
    let hub = &scene.lab.hub;
    eventually("the flow has closed, with every byte", || {
        let Flow { state, bytes_sent, bytes_received, .. } = only_flow(hub)?;
        let has_all = [bytes_sent, bytes_received] == meter::read(&scene.b)?.map(Some);
        Ok(state == FlowState::Closed && has_all)
    })?;
    only_flow(hub)
}

#[test]
fn a_direct_connection_has_its_times_bytes_and_permit_and_says_its_path() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.target.shift_clock(3600);
    scene.target.start()?;
    let (path, hub) = (scene.a.tcp(&scene.b, 22), &scene.lab.hub);
    scene.allow(&path, "--reason backup")?;
    meter::install(&scene.b)?;
    let before = moment();
    let connection = Connection::open(&path)?;
    let (opened, flow) = (moment(), only_flow(hub)?);
    assert!(flow.direct && flow.state == FlowState::Open, "{flow:?}");
    assert_eq!(
        (flow.source_port, &*flow.permits[0].reason),
        (Some(connection.source_port), "backup")
    );
    drop(connection);
    let (flow, slack) = (expect_closed_whole(&scene)?, slowed(Duration::from_secs(1)));
    assert!(Some(before) < flow.since && flow.since < Some(opened + slack), "{flow:?}");
    assert!(Some(opened) < flow.until && flow.until < Some(moment()), "{flow:?}");
    let (text, csv) = (hub.smm("flows")?, hub.smm("flows --csv")?);
    assert!(text.contains("PATH") && text.contains("closed  direct"), "{text}");
    assert_eq!(
        Vec::from_iter(csv.lines().flat_map(|it| it.rsplit(',').next())),
        ["path", "direct"]
    );
    Ok(())
}

#[test]
fn a_connection_that_begins_on_the_hub_and_ends_directly_is_one_closed_flow() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.open(22)?, &scene.lab.hub);
    meter::install(&scene.b)?;
    scene.set_direct_path(false)?;
    let connection = Connection::open(&path)?;
    let on_hub = only_flow(hub)?;
    assert!(!on_hub.direct);
    scene.set_direct_path(true)?;
    scene.expect_unseen(|| End::BOTH.into_iter().try_for_each(|it| connection.expect_heard(it)))?;
    drop(connection);
    let flow = expect_closed_whole(&scene)?;
    assert!(flow.direct && flow.since == on_hub.since, "{flow:?}");
    // The hub's entry is still established, and so the disable marks it as cut.
    hub.smm(&format!("link disable {path}"))?;
    assert_eq!(only_flow(hub)?, flow);
    assert_eq!(flows(hub, &format!("--since {}", moment()))?.flows, []);
    Ok(())
}

#[test]
fn a_connection_that_begins_directly_and_ends_on_the_hub_is_one_flow() -> Result<()> {
    let scene = Scene::new()?;
    let path = scene.open(22)?;
    meter::install(&scene.b)?;
    let connection = Connection::open(&path)?;
    let (direct, seen) = (only_flow(&scene.lab.hub)?, scene.seen_by_hub()?);
    scene.set_direct_path(false)?;
    End::BOTH.into_iter().try_for_each(|end| connection.expect_heard(end))?;
    assert!(scene.seen_by_hub()? > seen);
    assert_eq!(only_flow(&scene.lab.hub)?.state, FlowState::Open);
    drop(connection);
    assert_eq!(expect_closed_whole(&scene)?.since, direct.since);
    Ok(())
}

#[test]
fn a_flow_stays_open_after_the_hubs_entry_has_timed_out() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.a.udp(&scene.b, 53), &scene.lab.hub);
    for timeout in ["udp_timeout", "udp_timeout_stream"] {
        hub.host.tune(&format!("netfilter/nf_conntrack_{timeout}"), 1)?;
    }
    scene.allow(&path, "")?;
    scene.set_direct_path(false)?;
    scene.expect_path(&path, "hub")?;
    let stream = Stream::open(&path)?;
    scene.expect_through_hub(&stream)?;
    let began = only_flow(hub)?.since;
    scene.set_direct_path(true)?;
    let is_forgotten = || Ok(!tracks_port_53(&hub.host)?);
    eventually("the hub has forgotten the flow", is_forgotten)?;
    let flow = only_flow(hub)?;
    assert_eq!((flow.state, flow.direct, flow.since), (FlowState::Open, true, began));
    Ok(())
}

#[test]
fn a_connection_to_a_published_port_is_one_to_the_node() -> Result<()> {
    let scene = Scene::new()?;
    scene.b.host.run("ip address add 172.17.0.2/32 dev lo")?;
    let publish = "type nat hook prerouting priority -100; tcp dport 8080 dnat to 172.17.0.2:80;";
    load(&scene.b.host, &format!("table ip docker {{ chain a {{ {publish} }}; }}"))?;
    scene.open(8080)?;
    let _listener = scene.b.host.enter(|| TcpListener::bind("172.17.0.2:80"))?;
    let _stream = scene.a.host.enter(|| TcpStream::connect((scene.b.address, 8080)))?;
    assert_eq!(did(&scene.lab.hub, "")?, ["a b tcp/8080 open"]);
    assert!(only_flow(&scene.lab.hub)?.direct);
    Ok(())
}

#[test]
fn a_disable_cuts_direct_flows_at_its_own_moment() -> Result<()> {
    let scene = Scene::new()?;
    let (paths, hub) = (scene.a.tcp_and_udp(&scene.b, 22), &scene.lab.hub);
    paths.iter().try_for_each(|path| scene.allow(path, ""))?;
    let _held = [Connection::open(&paths[0])?, Connection::open(&paths[1])?];
    let before = moment();
    hub.disable(&paths)?;
    let after = moment();
    assert_eq!(did(hub, "")?, ["a b tcp/22 cut", "a b udp/22 cut"]);
    let page = flows(hub, "")?;
    let is_right = |it: &Flow| it.direct && Some(before) < it.until && it.until < Some(after);
    assert!(page.flows.iter().all(is_right) && page.gaps.is_empty(), "{page:?}");
    Ok(())
}

#[test]
fn a_flow_that_comes_and_goes_while_control_is_down_is_kept() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.allow(&scene.a.udp(&scene.b, 53), "")?;
    scene.b.host.tune("netfilter/nf_conntrack_udp_timeout", 1)?;
    scene.lab.hub.kill_control();
    let socket = scene.a.host.enter(|| UdpSocket::bind((scene.a.address, 4000)))?;
    socket.send_to(&[7; 72], (scene.b.address, 53))?;
    sleep(Duration::from_millis(1200));
    assert!(!tracks_port_53(&scene.b.host)?);
    scene.lab.hub.start_control()?;
    eventually("the agent is back", || Ok(flows(&scene.lab.hub, "")?.gaps.is_empty()))?;
    let flow = only_flow(&scene.lab.hub)?;
    assert_eq!((flow.direct, flow.state, flow.bytes_sent), (true, FlowState::Closed, Some(100)));
    Ok(())
}
