//! P6, and what a pass costs, counted where control starts a process.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Lab, Spy, TABLE, eventually};

/// Longer than the pause between prompt passes, so that one which was due would have shown.
const QUIET: Duration = Duration::from_secs(3);

#[test]
fn a_pass_without_drift_is_one_listing_and_no_write() -> Result<()> {
    let (mut lab, [_, _]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 8000-8049")?;
    lab.hub.smm("link add b hub 53 --udp --for 1h")?;
    lab.hub.smm("link disable a b 8000")?;
    let spy = Spy::attach(&mut lab.hub)?;
    let database =
        || lab.hub.host.sh("cd /var/lib/smm/control; cat control.db control.db-wal | cksum");
    let before = (lab.hub.ruleset_generation()?, database()?);

    let pass = lab.hub.json("reconcile")?;
    assert!(pass["examined"] == 50 && pass["converged"] == 50 && pass["changed"] == 0, "{pass}");
    assert_eq!(spy.calls()?, ["link-list"]);
    assert_eq!((lab.hub.ruleset_generation()?, database()?), before);

    lab.hub.smm("link add b a 22")?;
    assert!(lab.hub.ruleset_generation()? != before.0 && database()? != before.1);
    Ok(())
}

#[test]
fn an_idle_hub_makes_no_call_whatever_other_tables_do() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let spy = Spy::attach(&mut lab.hub)?;
    lab.hub.allow(&a.tcp_and_udp(&b, 22))?;
    lab.hub.disable(&[a.udp(&b, 22)])?;
    for _ in 0..5 {
        lab.hub.nft("add table inet other; add chain inet other links")?;
        lab.hub.nft("delete table inet other")?;
    }
    let generation = lab.hub.ruleset_generation()?;
    sleep(QUIET);
    // `smm link add` also looks for another firewall in the way.
    let calls = spy.calls()?.into_iter().filter(|call| call != "rival-list");
    assert_eq!(calls.collect::<Vec<_>>(), ["link-apply", "link-apply", "link-cut", "link-apply"]);
    assert_eq!(lab.hub.ruleset_generation()?, generation);
    Ok(())
}

#[test]
fn drift_of_any_size_is_two_calls_and_one_more_for_a_marker() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 8000-8199")?;
    let spy = Spy::attach(&mut lab.hub)?;
    let orphan = b.tcp(&a, 22);
    let damage = format!("flush chain {TABLE} links; {}", orphan.add_rule());

    lab.hub.nft(&damage)?;
    eventually("the marker is consumed", || Ok(spy.calls()?.len() >= 3))?;
    lab.hub.settle()?;
    assert_eq!(spy.calls()?, ["link-list", "link-apply", "reconcile-complete"]);

    lab.hub.kill_firewall();
    lab.hub.nft(&damage)?;
    spy.forget_calls()?;
    assert_eq!(lab.hub.json("reconcile")?["changed"], 201);
    assert_eq!(spy.calls()?, ["link-list", "link-apply"]);
    expect_open(&[a.tcp(&b, 8000), a.tcp(&b, 8199)])?;
    expect_closed(&[orphan])
}

#[test]
fn an_absent_table_aborts_the_pass_until_the_firewall_is_back() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    let spy = Spy::attach(&mut lab.hub)?;
    lab.hub.kill_control();
    lab.hub.start_firewall()?;
    eventually("a marker stands", || Ok(lab.hub.marker().is_some()))?;
    lab.hub.kill_firewall();
    lab.hub.nft("flush ruleset")?;
    let before = (lab.hub.marker(), lab.hub.ruleset_generation()?);

    lab.hub.start_control()?;
    eventually("a pass has begun", || Ok(!spy.calls()?.is_empty()))?;
    for _ in 0..2 {
        assert!(!lab.hub.host.attempt("smm reconcile")?.succeeded());
    }
    let calls = spy.calls()?;
    assert!(calls.iter().all(|call| call == "link-list"), "{calls:?}");
    sleep(QUIET);
    assert_eq!(spy.calls()?, calls, "control did not back off");
    assert_eq!(lab.hub.host.attempt("smm status --json")?.json()?["firewall"], "unavailable");
    assert_eq!(lab.hub.count_events("mesh.firewall-unavailable")?, 1);
    assert_eq!((lab.hub.marker(), lab.hub.ruleset_generation()?), before);
    expect_closed(&paths)?;

    lab.hub.start_firewall()?;
    expect_open(&paths)?;
    lab.hub.settle()?;
    assert_eq!(lab.hub.count_events("mesh.firewall-unavailable")?, 1);
    assert_eq!(lab.hub.count_events("mesh.firewall-available")?, 1);
    Ok(())
}
