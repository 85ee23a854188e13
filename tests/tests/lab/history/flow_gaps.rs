//! Whatever loses records of connections shows as a gap, in every format.

use std::net::UdpSocket;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use smm_api::{Gap, GapCause};
use smm_lab::probe::{Connection, End, expect_open};
use smm_lab::{Hub, Lab, Node, eventually};

use super::asking::{NOBODY, did, flows, moment};

const DATABASE: &str = "/var/lib/smm/control/flows.db";

fn expect_gap(hub: &Hub, options: &str, cause: GapCause) -> Result<Gap> {
    let gaps = flows(hub, options)?.gaps;
    let gap = gaps
        .iter()
        .find(|it| it.cause == cause)
        .with_context(|| format!("no {cause} in {gaps:?}"))?;
    let (text, csv) =
        (hub.smm(&format!("flows {options}"))?, hub.smm(&format!("flows {options} --csv"))?);
    assert!(text.lines().any(|it| it.starts_with("Gap ") && it.contains(&gap.detail)), "{text}");
    assert!(csv.lines().any(|it| it.starts_with("gap,") && it.contains(&gap.detail)), "{csv}");
    Ok(gap.clone())
}

/// One flow for each port. The tunnel is given time to carry them.
fn scan(source: &Node, target: &Node, ports: Range<u16>) -> Result<()> {
    let socket = source.host.enter(|| UdpSocket::bind((source.address, 0)))?;
    for port in ports {
        socket.send_to(&[7], (target.address, port))?;
        if port % 50 == 0 {
            sleep(Duration::from_millis(4));
        }
    }
    Ok(())
}

#[test]
fn the_time_before_recording_began_is_a_gap() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a"])?;
    expect_gap(&lab.hub, "--to a --since 7d", GapCause::NotBegun)?;
    assert!(lab.hub.smm("flows --to a")?.starts_with("No Link passed such a connection"));
    Ok(())
}

#[test]
fn the_time_that_the_daemon_was_down_is_a_gap() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let _held = Connection::open(&a.tcp(&b, 22))?;
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 open"]);
    lab.hub.kill_firewall();
    let down = moment();
    expect_gap(&lab.hub, "", GapCause::NotRecording)?;
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 lost"]);
    lab.hub.start_firewall()?;
    let gap = expect_gap(&lab.hub, "", GapCause::NotRecording)?;
    assert!(gap.since < down && down < gap.until, "{gap:?}");
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 open"]);
    assert_eq!(flows(&lab.hub, &format!("--since {}", moment()))?.gaps, []);
    Ok(())
}

#[test]
fn a_connection_that_ends_unheard_is_lost_and_not_open() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let _held = Connection::open(&a.tcp(&b, 22))?;
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 open"]);
    lab.hub.kill_firewall();
    lab.hub.flush_conntrack()?;
    lab.hub.start_firewall()?;
    assert_eq!(did(&lab.hub, "")?, ["a b tcp/22 lost"]);
    Ok(())
}

#[test]
fn a_flush_is_a_gap_and_the_connection_keeps_its_direction() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&lab.hub.node, 22)];
    lab.hub.allow(&paths)?;
    let held = [Connection::open(&paths[0])?, Connection::open(&paths[1])?];
    lab.hub.flush_conntrack()?;
    held.iter().try_for_each(|it| it.expect_heard(End::Server))?;
    expect_gap(&lab.hub, "", GapCause::Flushed)?;
    let both = ["a b tcp/22 lost", "a b tcp/22 open", "a hub tcp/22 lost", "a hub tcp/22 open"];
    assert_eq!(did(&lab.hub, "")?, both);
    Ok(())
}

#[test]
fn an_overflowed_socket_is_a_gap() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b all")?;
    let frozen = lab.hub.freeze_firewall()?;
    let held = || -> Result<u32> {
        Ok(lab.hub.host.read("/proc/sys/net/netfilter/nf_conntrack_count")?.trim().parse()?)
    };
    lab.hub.host.tune("netfilter/nf_conntrack_udp_timeout", 250)?;
    while held()? < 60_000 {
        scan(&a, &b, 1..10_000)?;
    }
    lab.hub.flush_conntrack()?;
    drop(frozen);
    let has_gap =
        || Ok(flows(&lab.hub, "--limit 1")?.gaps.iter().any(|it| it.cause == GapCause::Overflow));
    eventually("the gap is stored", has_gap)?;
    expect_gap(&lab.hub, "--limit 1", GapCause::Overflow).map(drop)
}

#[test]
fn a_node_that_floods_pushes_out_only_its_own_records_and_is_named() -> Result<()> {
    let mut lab = Lab::named(&[("Control__FlowMegabytes", "1")])?;
    let [quiet, noisy, db] = lab.join_all(["quiet", "noisy", "db"])?;
    lab.hub.smm("link add quiet db 22")?;
    lab.hub.smm("link add noisy db all")?;
    expect_open(&[quiet.tcp(&db, 22)])?;
    eventually("records are deleted", || {
        scan(&noisy, &db, 1..15_000)?;
        Ok(flows(&lab.hub, "--limit 1")?.gaps.iter().any(|it| it.cause == GapCause::Size))
    })?;
    lab.hub.smm("link disable noisy db all")?;
    let gap = expect_gap(&lab.hub, "--to db --limit 1", GapCause::Size)?;
    assert_eq!(gap.source, Some("noisy".parse()?));
    assert_eq!(did(&lab.hub, "--from quiet")?, ["quiet db tcp/22 closed"]);
    assert!(flows(&lab.hub, "--from quiet")?.gaps.iter().all(|it| it.cause != GapCause::Size));
    lab.hub.terminate_control()?;
    let size: u64 = lab.hub.host.run(&format!("stat -c %s {DATABASE}"))?.trim().parse()?;
    assert!(size <= 1 << 20, "{size}");
    Ok(())
}

#[test]
fn a_full_disk_is_a_gap_while_it_lasts_and_loses_nothing() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    lab.hub.terminate_control()?;
    lab.hub.host.sh("cd /var/lib/smm; mv control kept; mkdir control
                     mount -t tmpfs -o size=4m none control; cp -a kept/. control")?;
    lab.hub.start_control()?;
    lab.hub.settle()?;
    lab.hub.host.sh("cat /dev/zero >/var/lib/smm/control/filler || true")?;
    expect_open(&[a.tcp(&b, 22)])?;
    eventually("storing fails", || Ok(!flows(&lab.hub, "")?.gaps.is_empty()))?;
    assert!(expect_gap(&lab.hub, "", GapCause::NotRecording)?.detail.contains("full"));
    lab.hub.host.run("rm /var/lib/smm/control/filler")?;
    assert_eq!(
        (did(&lab.hub, "")?, flows(&lab.hub, "")?.gaps),
        (vec!["a b tcp/22 closed".into()], vec![])
    );
    Ok(())
}

#[test]
fn a_kernel_that_was_told_not_to_count_is_a_gap() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a"])?;
    lab.hub.host.tune("netfilter/nf_conntrack_acct", 0)?;
    expect_gap(&lab.hub, "", GapCause::KernelSettings)?;
    assert_eq!(lab.hub.host.read("/proc/sys/net/netfilter/nf_conntrack_acct")?.trim(), "1");
    Ok(())
}

#[test]
fn with_recording_off_nothing_is_stored_and_the_answer_says_so() -> Result<()> {
    let mut lab = Lab::named(&[("Control__Flows", "false")])?;
    let [a, b] = lab.join_all(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    expect_open(&[a.tcp(&b, 22)])?;
    assert_eq!(did(&lab.hub, "")?, NOBODY);
    assert!(expect_gap(&lab.hub, "", GapCause::NotRecording)?.detail.contains("Control__Flows"));
    Ok(())
}

#[test]
fn a_damaged_database_is_set_aside_and_its_time_is_a_gap() -> Result<()> {
    let (mut lab, _) = Lab::with_nodes(["a"])?;
    let before = flows(&lab.hub, "")?.until;
    lab.hub.terminate_control()?;
    lab.hub.host.sh(&format!("echo this is no database at all >{DATABASE}"))?;
    lab.hub.start_control()?;
    expect_gap(&lab.hub, &format!("--since {before}"), GapCause::NotBegun).map(drop)
}

#[test]
fn a_list_that_is_cut_short_says_so() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 23)];
    lab.hub.allow(&paths)?;
    paths.iter().try_for_each(|path| path.transfer(&[7]).map(drop))?;
    assert_eq!(flows(&lab.hub, "--limit 2")?.gaps, []);
    assert_eq!(did(&lab.hub, "--limit 1 --port 23")?.len(), 1);
    expect_gap(&lab.hub, "--limit 1", GapCause::Limit).map(drop)
}
