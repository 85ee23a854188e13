//! `smm flows` has each connection that a Link passed, and no other.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use smm_lab::probe::{Connection, End, expect_closed, expect_open, ping};
use smm_lab::{Lab, eventually, slowed};
use smm_model::flows::FlowState;

use super::asking::{NOBODY, did, flows, moment, name};
use crate::model::steps::{briefly, outwait};

#[test]
fn a_connection_has_its_ends_times_bytes_and_permit() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --reason backup")?;
    let before = moment();
    a.tcp(&b, 22).transfer(&[7; 100_000])?;
    let after = moment();
    sleep(Duration::from_secs(3));
    let page = flows(&lab.hub, &format!("--to b --since {before}"))?;
    assert_eq!((page.flows.len(), &page.gaps[..]), (1, &[][..]), "{page:?}");
    let flow = &page.flows[0];
    assert_eq!((name(&flow.source), flow.target.address), ("a", Some(b.address)));
    assert_eq!((flow.state, flow.port.first()), (FlowState::Closed, 22));
    assert!(Some(before) < flow.since && flow.since <= flow.until, "{flow:?}");
    assert!(flow.until < Some(after + slowed(Duration::from_millis(1500))), "{flow:?}");
    assert!(
        matches!(
            (flow.bytes_sent, flow.bytes_received),
            (Some(100_000..150_000), Some(100..20_000))
        ),
        "{flow:?}"
    );
    assert_eq!(
        Vec::from_iter(flow.permits.iter().map(|it| (&*it.owner, &*it.reason))),
        [("root", "backup")]
    );
    Ok(())
}

#[test]
fn only_what_a_link_passed_counts_and_to_the_hub_too() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub.node;
    let open = [a.tcp(hub, 80), a.udp(&b, 53)];
    lab.hub.allow(&open)?;
    lab.hub.smm("link add a b ping")?;
    expect_open(&open)?;
    expect_closed(&[a.tcp(&b, 22), b.udp(&a, 53), b.tcp(hub, 80)])?;
    expect_open(&[hub.tcp(&a, 22)])?;
    assert!(ping(&a, &b)? && ping(&a, hub)? && ping(hub, &b)? && !ping(&b, &a)?);
    let mut found = did(&lab.hub, "")?;
    found.dedup();
    assert_eq!(found, ["a b ping open", "a b udp/53 open", "a hub tcp/80 closed"]);
    assert_eq!(did(&lab.hub, "--port 53/tcp")?, NOBODY);
    assert_eq!(did(&lab.hub, "--to hub --port http")?, ["a hub tcp/80 closed"]);
    Ok(())
}

#[test]
fn a_connection_that_is_still_open_shows_once_with_its_bytes_so_far() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let connection = Connection::open(&a.tcp(&b, 22))?;
    let first = flows(&lab.hub, "")?.flows.remove(0);
    connection.expect_heard(End::Client)?;
    let now = flows(&lab.hub, &format!("--since {}", moment()))?.flows;
    assert_eq!((now.len(), now[0].state, now[0].until), (1, FlowState::Open, None));
    assert!(now[0].since == first.since && now[0].bytes_sent > first.bytes_sent, "{now:?}");
    drop(connection);
    eventually("it has closed", || Ok(did(&lab.hub, "")? == ["a b tcp/22 closed"])).map(drop)
}

#[test]
fn a_connection_that_has_left_conntrack_is_kept() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 53 --udp")?;
    lab.hub.host.tune("netfilter/nf_conntrack_udp_timeout", 1)?;
    expect_open(&[a.udp(&b, 53)])?;
    lab.hub.kill_control();
    let socket = a.host.enter(|| UdpSocket::bind((a.address, 4000)))?;
    socket.send_to(&[7; 72], (b.address, 53))?;
    sleep(Duration::from_secs(2));
    lab.hub.start_control()?;
    let page = flows(&lab.hub, "")?;
    let flow = &page.flows[0];
    assert_eq!(
        (flow.source_port, flow.state, flow.bytes_sent),
        (Some(4000), FlowState::Closed, Some(100))
    );
    assert_eq!(page.gaps, []);
    Ok(())
}

#[test]
fn an_attempt_that_the_target_refuses_is_unanswered() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    assert!(a.host.enter(|| TcpStream::connect((b.address, 22))).is_err());
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 unanswered"]);
    Ok(())
}

#[test]
fn a_disable_cuts_its_connections_at_its_own_moment() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    let _held = [Connection::open(&paths[0])?, Connection::open(&paths[1])?];
    let before = moment();
    lab.hub.disable(&paths)?;
    let after = moment();
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 cut", "a b udp/22 cut"]);
    let page = flows(&lab.hub, "")?;
    assert!(
        page.flows.iter().all(|it| Some(before) < it.until && it.until < Some(after)),
        "{page:?}"
    );
    assert_eq!(page.gaps, []);
    Ok(())
}

#[test]
fn an_expiry_with_control_dead_cuts_at_the_permits_end() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm(&format!("link add a b 22 {}", briefly()))?;
    let end = super::asking::access(&lab.hub, "")?.access[0].until;
    let _held = Connection::open(&a.tcp(&b, 22))?;
    lab.hub.kill_control();
    outwait();
    lab.hub.start_control()?;
    eventually("it shows as cut", || Ok(did(&lab.hub, "")? == ["a b tcp/22 cut"]))?;
    assert_eq!(flows(&lab.hub, "")?.flows[0].until, end);
    Ok(())
}

#[test]
fn a_connection_on_the_ports_of_a_cut_one_is_another_flow() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = a.tcp(&b, 22);
    lab.hub.smm("link add a b 22 --reason first")?;
    let first = Connection::open_from(&path, 4000)?;
    lab.hub.smm("link disable a b 22")?;
    // Both ends forget it, and the hub hears nothing of that.
    for node in [&a, &b] {
        node.host.sh("nft 'add table ip mute; add chain ip mute out { type filter hook output priority 0; }; add rule ip mute out oifname smm0 drop'")?;
    }
    first.abandon()?;
    for node in [&a, &b] {
        node.host.run("nft delete table ip mute")?;
    }
    lab.hub.smm("link add a b 22 --reason second")?;
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 cut"]);
    let _second = Connection::open_from(&path, 4000)?;
    let found = flows(&lab.hub, "")?.flows;
    let found = Vec::from_iter(found.iter().map(|it| (it.state, &*it.permits[0].reason)));
    assert_eq!(found, [(FlowState::Open, "second"), (FlowState::Cut, "first")]);
    Ok(())
}

#[test]
fn each_end_is_named_as_it_was_though_its_address_has_passed_on() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("node tag a old")?;
    lab.hub.smm("link add a b 22")?;
    expect_open(&[a.tcp(&b, 22)])?;
    lab.hub.smm("node remove a --yes")?;
    let c = lab.join("c")?;
    assert_eq!(c.address, a.address);
    lab.hub.smm("link add c b 22")?;
    expect_open(&[c.tcp(&b, 22)])?;
    lab.hub.smm("node rename b db")?;
    assert_eq!(did(&lab.hub, "--to db")?, ["a b tcp/22 closed", "c b tcp/22 closed"]);
    assert_eq!(did(&lab.hub, "--from tag:old")?, ["a b tcp/22 closed"]);
    Ok(())
}

#[test]
fn a_wide_link_and_a_single_one_are_both_named() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for line in
        ["all --reason all", "1-2000 --reason range", "22 --reason one", "23 --reason other"]
    {
        lab.hub.smm(&format!("link add a b {line}"))?;
    }
    let _listener = b.host.bind(|| TcpListener::bind((b.address, 22)))?;
    let _stream = a.host.enter(|| TcpStream::connect((b.address, 22)))?;
    let mut reasons = Vec::from_iter(
        flows(&lab.hub, "")?.flows.remove(0).permits.into_iter().map(|it| it.reason),
    );
    reasons.sort();
    assert_eq!(reasons, ["all", "one", "range"]);
    Ok(())
}
