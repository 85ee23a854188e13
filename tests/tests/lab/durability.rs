//! P9: what was acknowledged survives, and what was disabled stays so.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Hub, Lab, Spy, eventually};

#[test]
fn acknowledged_changes_survive_a_kill_and_a_reboot() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (kept, dropped, timed) = (a.tcp_and_udp(&b, 1), a.tcp_and_udp(&b, 2), a.tcp(&b, 3));
    lab.hub.allow(&dropped)?;
    expect_open(&dropped)?;
    lab.hub.smm(&format!("link add {timed} --for 10m"))?;
    lab.hub.allow(&kept)?;
    lab.hub.disable(&dropped)?;

    lab.reboot_hub()?;
    assert_eq!(lab.hub.nft("list ruleset")?, "");
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_open(&kept)?;
    expect_closed(&dropped)?;
    let left = lab.hub.element(&timed)?.and_then(|element| element["expires"].as_u64());
    assert!(matches!(left, Some(500..600)), "{left:?}");
    expect_open(&[timed])
}

#[test]
fn a_disable_cut_short_by_a_kill_is_finished_at_the_next_start() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (kept, dropped) = ([a.udp(&b, 1)], [a.tcp(&b, 2)]);
    lab.hub.allow(&kept)?;
    lab.hub.allow(&dropped)?;
    let bystander = Stream::open(&kept[0])?;
    let spy = Spy::attach(&mut lab.hub)?;

    expect_open(&dropped)?;
    spy.inject("sudo \"$@\"; kill -9 $PPID; exit 1")?;
    assert!(lab.hub.disable(&dropped).is_err());
    expect_closed(&dropped)?;
    spy.inject("")?;
    lab.hub.start_control()?;
    eventually(
        "it is confirmed",
        || Ok(lab.hub.policy(&dropped[0])?["actualState"] == "Disabled"),
    )?;
    expect_closed(&dropped)?;
    bystander.expect_no_loss()
}

#[test]
fn a_cold_start_discards_the_links_of_a_saved_ruleset() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (kept, dropped) = (a.tcp_and_udp(&b, 1), a.tcp_and_udp(&b, 2));
    lab.hub.allow(&kept)?;
    lab.hub.allow(&dropped)?;
    expect_open(&dropped)?;
    let saved = lab.hub.nft("list ruleset")?;
    lab.hub.disable(&dropped)?;

    lab.reboot_hub()?;
    load(&lab.hub, &saved)?;
    assert_eq!(lab.hub.rules(&dropped[0])?.len(), 1);
    lab.hub.start_firewall()?;
    lab.reconnect_nodes()?;
    expect_closed(&[kept.clone(), dropped.clone()].concat())?;

    lab.hub.start_control()?;
    expect_open(&kept)?;
    expect_closed(&dropped)
}

#[test]
fn a_saved_ruleset_loaded_while_control_is_down_opens_nothing_for_long() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let saved = lab.hub.nft("list ruleset")?;
    lab.hub.disable(&paths)?;
    lab.hub.kill_control();

    load(&lab.hub, &saved)?;
    eventually("the Links are discarded", || {
        Ok(lab.hub.elements().is_ok_and(|set| set.is_empty()))
    })?;
    expect_closed(&paths)
}

#[test]
fn a_second_serve_is_refused_and_harms_nothing() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let mut serve = Hub::as_control_user("timeout");
    let second = lab.hub.host.output(serve.args(["20", "smm-control", "serve"]))?;
    assert!(!second.succeeded() && second.stderr.contains("already"), "{second:?}");
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    expect_open(&paths)
}

/// As Debian's `nftables.service` does.
fn load(hub: &Hub, ruleset: &str) -> Result<()> {
    hub.host.write("/tmp/nftables.conf", &format!("flush ruleset\n{ruleset}"))?;
    hub.host.run("nft -f /tmp/nftables.conf").map(drop)
}
