//! The kernel may lose notifications and interrupt dumps. Neither is taken for the whole truth.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{HELPER, Host, Hub, Lab, TABLE, eventually};
use socket2::SockRef;

#[test]
fn a_saved_ruleset_whose_notifications_are_lost_opens_nothing() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.host.sh("{ echo flush ruleset; nft list ruleset; } >/tmp/saved")?;
    lab.hub.disable(&paths)?;
    lab.hub.kill_control();

    unheard(&lab.hub, "nft -f /tmp/saved")?;
    eventually("the Links are discarded", || Ok(lab.hub.elements()?.is_empty()))?;
    expect_closed(&paths)?;

    // A daemon that is down hears nothing either.
    lab.hub.kill_firewall();
    lab.hub.host.run("nft -f /tmp/saved")?;
    expect_open(&paths)?;
    lab.hub.start_firewall()?;
    expect_closed(&paths)
}

#[test]
fn lost_notifications_of_another_table_close_nothing() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    lab.hub.host.sh("smm-firewall disable; smm-firewall enable")?;
    lab.hub.settle()?;
    lab.reconnect_nodes()?;
    let streams = Stream::open_all(&paths)?;
    lab.hub.kill_control();
    unheard(&lab.hub, "true")?;
    eventually("a pass is asked for", || Ok(lab.hub.marker().is_some()))?;
    streams.into_iter().try_for_each(Stream::expect_no_loss)
}

#[test]
fn a_listing_is_whole_though_rules_are_deleted_meanwhile() -> Result<()> {
    let (mut lab, _) = Lab::with_nodes(["a", "b"])?;
    let foreign = format!("add rule {TABLE} links ip saddr 203.0.113.1 drop\n").repeat(60);
    lab.hub.host.feed(Host::command("nft").args(["-f", "-"]), &foreign)?.success()?;
    lab.hub.smm("link add a b 1-1000")?;
    lab.hub.kill_daemons();
    let (host, chain) =
        (&lab.hub.host, lab.hub.host.run(&format!("nft -a list chain {TABLE} links"))?);
    let handles = chain.lines().filter(|line| line.contains("203.0.113.1"));

    let mut listings = 0;
    std::thread::scope(|scope| {
        let deleting = scope.spawn(|| {
            handles.filter_map(|line| line.rsplit(' ').next()).try_for_each(|handle| {
                std::thread::sleep(Duration::from_millis(60));
                host.run(&format!("nft delete rule {TABLE} links handle {handle}")).map(drop)
            })
        });
        while !deleting.is_finished() || listings == 0 {
            let listed = host.attempt(&format!("{HELPER} link-list"))?;
            match listed.succeeded() {
                true => assert_eq!(listed.stdout.lines().count(), 1000),
                false => _ = listed.refusal("changed during each")?,
            }
            listings += 1;
        }
        deleting.join().expect("it panicked")
    })
}

/// Runs `script` while the daemon's queue is full, as a user namespace's small one soon is.
fn unheard(hub: &Hub, script: &str) -> Result<()> {
    let frozen = hub.freeze_firewall()?;
    let id = Pid::from_raw(hub.firewall_id()?.try_into()?).context("no process")?;
    let daemon = pidfd_open(id, PidfdFlags::empty())?;
    for file in (3..32).filter_map(|it| pidfd_getfd(&daemon, it, PidfdGetfdFlags::empty()).ok()) {
        let (file, netfilter) = (file.as_fd(), nix::libc::NETLINK_NETFILTER.into());
        if SockRef::from(&file).protocol().is_ok_and(|protocol| protocol == Some(netfilter)) {
            SockRef::from(&file).set_recv_buffer_size(0)?;
        }
    }
    hub.host.sh(&format!("for n in $(seq 30); do nft add table inet other$n; done; {script}"))?;
    drop(frozen);
    Ok(())
}
