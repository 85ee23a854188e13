//! The commands of `smm-firewall`.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open, ping};
use smm_lab::{Lab, TABLE};

#[test]
fn restarts_and_restores_drop_no_packet_and_open_nothing() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let with_hub = |port| [a.tcp_and_udp(&b, port), a.tcp_and_udp(&lab.hub.node, port)].concat();
    let (linked, disabled) = (with_hub(1), with_hub(2));
    lab.hub.allow(&linked)?;
    lab.hub.allow(&disabled)?;
    let (live, cut) = (Stream::open_all(&linked)?, Stream::open_all(&disabled)?);
    lab.hub.disable(&disabled)?;
    let disabled_at = Instant::now();

    for _ in 0..3 {
        lab.hub.terminate_firewall()?;
        lab.hub.host.run("smm-firewall restore")?;
        lab.hub.start_firewall()?;
        lab.hub.host.run("smm-firewall restore")?;
        lab.hub.start_firewall()?;
    }
    lab.hub.settle()?;
    live.into_iter().try_for_each(Stream::expect_no_loss)?;
    cut.iter().try_for_each(|stream| stream.expect_cut_since(disabled_at))?;
    assert_eq!(lab.hub.count_events("link.reapplied")?, 0);
    expect_closed(&disabled)
}

#[test]
fn status_sees_damage_and_restore_mends_it_with_no_daemon() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    let host = lab.hub.host.clone();
    host.run("smm-firewall status")?;
    lab.hub.kill_daemons();
    assert_eq!(host.attempt("smm-firewall status")?.code, Some(1));
    let faults = || host.attempt("smm-firewall status").map(|o| o.stdout.matches("FAULT").count());
    for damage in [
        format!("nft flush set {TABLE} admitted"),
        format!("nft add rule {TABLE} links jump shortcut"),
        format!("nft flush chain {TABLE} gate"),
        format!("nft 'add table {TABLE} {{ flags dormant; }}'"),
        "ip xfrm policy flush".to_owned(),
        "nft flush ruleset".to_owned(),
    ] {
        host.sh(&damage)?;
        assert!(faults()? > 1, "{damage}");
        let marker = lab.hub.marker();
        host.run("smm-firewall restore")?;
        assert_eq!(faults()?, 1, "only the daemon should be missing after {damage}");
        assert_ne!(lab.hub.marker(), marker, "{damage}");
    }
    expect_closed(&paths)?;
    lab.hub.start_control()?;
    expect_open(&paths)
}

#[test]
fn disable_holds_until_enable() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    let streams = Stream::open_all(&paths)?;

    lab.hub.host.run("smm-firewall disable")?;
    let returned = Instant::now();
    lab.hub.start_firewall()?;
    lab.hub.host.attempt("smm-firewall restore")?;
    lab.hub.host.attempt("smm reconcile")?;
    assert!(!lab.hub.host.attempt("smm link add b a 22")?.succeeded());
    assert_eq!(lab.hub.host.attempt("smm status --json")?.json()?["firewall"], "disabled");
    expect_closed(&paths)?;
    streams.into_iter().try_for_each(|stream| stream.expect_cut_since(returned))?;

    lab.reboot_hub()?;
    lab.hub.start_firewall()?;
    lab.hub.start_control()?;
    assert!(!lab.hub.host.attempt("smm-firewall status")?.succeeded());
    // Closed paths prove little here, as the nodes still use the session keys of the old hub.
    assert!(!lab.hub.host.attempt("ip -br link show up")?.stdout.contains("smm0"));
    assert!(!ping(&a, &lab.hub.node)?);

    lab.hub.host.run("smm-firewall enable")?;
    lab.hub.settle()?;
    lab.reconnect_nodes()?;
    expect_open(&paths)
}
