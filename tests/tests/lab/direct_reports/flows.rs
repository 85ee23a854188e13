//! A connection that goes directly is one row of `smm flows`, whatever the hub saw of it.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_api::Flow;
use smm_daemon::conntrack::{self, Entry};
use smm_lab::probe::{Connection, End, Stream};
use smm_lab::{Host, Hub, eventually, slowed};
use smm_model::flows::FlowState;

use super::meter::{self, expect_usage};
use crate::direct::scene::{Scene, load};
use crate::history::asking::{did, flows, moment};

/// The one that has this port at either end.
fn flow_of(hub: &Hub, port: u16) -> Result<Flow> {
    let mut page = flows(hub, "")?;
    page.flows.retain(|it| it.source_port == Some(port) || it.port.first() == port);
    ensure!(page.flows.len() == 1 && page.gaps.is_empty(), "{page:?}");
    Ok(page.flows.remove(0))
}

/// A listing also makes conntrack drop the entries that have timed out.
pub fn tracks_port_53(host: &Host) -> Result<bool> {
    let mut is_found = false;
    let look = |entry: Entry<'_>| is_found |= entry.request().is_some_and(|it| it.to.1 == 53);
    host.enter(|| conntrack::list(0, look).map_err(std::io::Error::other))?;
    Ok(is_found)
}

/// Waits for the last packets, and fails unless the flows of port 22 have every byte.
fn expect_closed_whole(scene: &Scene) -> Result<()> {
    eventually("the flows have closed, with every byte", || {
        let all = flows(&scene.lab.hub, "--port 22")?.flows;
        let sum = |of: fn(&Flow) -> Option<u64>| all.iter().filter_map(of).sum::<u64>();
        let has_all =
            [sum(|it| it.bytes_sent), sum(|it| it.bytes_received)] == meter::read(&scene.b)?;
        Ok(has_all && all.iter().all(|it| it.state == FlowState::Closed))
    })
    .map(drop)
}

#[test]
fn a_direct_connection_has_its_times_bytes_permit_and_path_and_the_port_that_was_dialled()
-> Result<()> {
    let mut scene = Scene::new()?;
    scene.target.shift_clock(3600);
    scene.target.start()?;
    let (path, hub) = (scene.a.tcp(&scene.b, 22), &scene.lab.hub);
    hub.smm("link add a b 8080 --direct")?;
    scene.allow(&path, "--reason backup")?;
    meter::install(&scene.b)?;
    scene.b.host.run("ip address add 172.17.0.2/32 dev lo")?;
    let publish = "type nat hook prerouting priority -100; tcp dport 8080 dnat to 172.17.0.2:80;";
    load(&scene.b.host, &format!("table ip docker {{ chain a {{ {publish} }}; }}"))?;
    let _listener = scene.b.host.enter(|| TcpListener::bind("172.17.0.2:80"))?;
    let _published = scene.a.host.enter(|| TcpStream::connect((scene.b.address, 8080)))?;

    let before = moment();
    let connection = Connection::open(&path)?;
    let (opened, port) = (moment(), connection.source_port);
    assert_eq!(did(hub, "")?, ["a b tcp/22 open", "a b tcp/8080 open"]);
    drop(connection);
    expect_closed_whole(&scene)?;
    let (flow, slack) = (flow_of(hub, port)?, slowed(Duration::from_secs(1)));
    assert!(Some(before) < flow.since && flow.since < Some(opened + slack), "{flow:?}");
    assert!(Some(opened) < flow.until && flow.until < Some(moment()), "{flow:?}");
    assert_eq!((flow.direct, &*flow.permits[0].reason), (true, "backup"));
    let (text, csv) = (hub.smm("flows")?, hub.smm("flows --csv")?);
    assert!(text.contains("PATH") && text.contains("closed  direct"), "{text}");
    let paths = Vec::from_iter(csv.lines().flat_map(|it| it.rsplit(',').next()));
    assert_eq!(paths, ["path", "direct", "direct"]);
    Ok(())
}

#[test]
fn a_connection_that_changes_its_path_is_one_flow_and_is_counted_once() -> Result<()> {
    let scene = Scene::new()?;
    let (udp, hub) = (scene.a.udp(&scene.b, 53), &scene.lab.hub);
    for timeout in ["udp_timeout", "udp_timeout_stream"] {
        hub.host.tune(&format!("netfilter/nf_conntrack_{timeout}"), 1)?;
    }
    hub.smm(&format!("link add {udp} --direct"))?;
    let path = scene.open(22)?;
    meter::install(&scene.b)?;
    let speak = |it: &Connection| End::BOTH.into_iter().try_for_each(|end| it.expect_heard(end));

    let joining = Connection::open(&path)?;
    scene.set_direct_path(false)?;
    speak(&joining)?;
    let (leaving, _stream) = (Connection::open(&path)?, Stream::open(&udp)?);
    let ports = [joining.source_port, leaving.source_port, 53];
    let all = || ports.iter().map(|port| flow_of(hub, *port)).collect::<Result<Vec<_>>>();
    let early = all()?;
    assert_eq!(Vec::from_iter(early.iter().map(|it| it.direct)), [true, false, false]);
    drop(joining);
    scene.set_direct_path(true)?;
    eventually("the hub has forgotten the UDP flow", || Ok(!tracks_port_53(&hub.host)?))?;
    scene.expect_unseen(|| speak(&leaving))?;
    drop(leaving);

    expect_closed_whole(&scene)?;
    let late = all()?;
    assert!(
        late.iter().zip(&early).all(|(it, was)| it.direct && it.since == was.since),
        "{late:?}"
    );
    assert_eq!(did(hub, &format!("--since {}", moment()))?, ["a b udp/53 open"]);
    expect_usage(&scene, 2)
}

#[test]
fn a_disable_cuts_direct_flows_at_its_own_moment_and_ends_their_usage() -> Result<()> {
    let scene = Scene::new()?;
    let (paths, hub) = (scene.a.tcp_and_udp(&scene.b, 22), &scene.lab.hub);
    paths.iter().try_for_each(|path| scene.allow(path, ""))?;
    let _held = [Connection::open(&paths[0])?, Connection::open(&paths[1])?];
    let before = moment();
    hub.disable(&paths)?;
    let after = moment();
    let page = flows(hub, "")?;
    let is_right = |it: &&Flow| {
        it.direct && it.state == FlowState::Cut && Some(before) < it.until && it.until < Some(after)
    };
    assert_eq!(
        (page.flows.iter().filter(is_right).count(), &page.gaps[..]),
        (2, &[][..]),
        "{page:?}"
    );
    scene.allow(&paths[0], "")?;
    meter::install(&scene.b)?;
    paths[0].transfer(b"word")?;
    expect_usage(&scene, 1)
}
