//! P8 and P9: a helper that misbehaves is never believed, and never holds up a disable for long.

use std::thread;

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Lab, Spy, eventually};

#[test]
fn a_helper_that_hangs_is_not_believed() -> Result<()> {
    is_not_believed("exec sleep 60")
}

#[test]
fn a_helper_that_dies_by_a_signal_is_not_believed() -> Result<()> {
    is_not_believed("kill -9 $$")
}

#[test]
fn a_helper_that_prints_rubbish_is_not_believed() -> Result<()> {
    is_not_believed(r#"cat >/dev/null; printf 'active\n{"version":\377'; exit 0"#)
}

#[test]
fn a_helper_that_succeeds_in_silence_is_not_believed() -> Result<()> {
    is_not_believed("cat >/dev/null; exit 0")
}

/// The helper's answers are real ones that report success, each with a fact that belies it.
#[test]
fn success_is_not_believed_against_the_fact() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let spy = Spy::attach(&mut lab.hub)?;
    let paths = [a.tcp(&b, 22)];
    let record = |file: &str| spy.inject(&format!("sudo \"$@\" | tee {file}; exit"));
    let replay = |file: &str| {
        let answer = format!("cat >/dev/null; exec cat {file}");
        spy.inject(&format!("case $action in link-apply | link-cut) {answer}; esac"))
    };
    record("present")?;
    lab.hub.allow(&paths)?;
    // With no cut ahead of it, the disconnect is alone in its call, as the connect was.
    spy.inject("[ $action != link-cut ] || exit 1; sudo \"$@\" | tee absent; exit")?;
    lab.hub.disable(&paths)?;

    replay("absent")?;
    assert!(lab.hub.allow(&paths).is_err());
    assert_eq!(lab.hub.policy(&paths[0])?["actualState"], "Failed");
    spy.inject("")?;
    lab.hub.smm("reconcile")?;

    replay("present")?;
    assert!(lab.hub.disable(&paths).is_err());
    assert_eq!(lab.hub.policy(&paths[0])?["actualState"], "Partial");
    expect_open(&paths)
}

#[test]
fn a_disable_waits_only_for_the_call_in_flight() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    let spy = Spy::attach(&mut lab.hub)?;
    let hub = &lab.hub;
    spy.inject("[ $action != link-list ] || until rm go 2>/dev/null || [ ! -s fault ]; do sleep 0.05; done")?;

    thread::scope(|scope| {
        scope.spawn(|| hub.smm("reconcile"));
        eventually("a listing is in flight", || Ok(spy.calls()? == ["link-list"]))?;
        for _ in 0..3 {
            scope.spawn(|| hub.smm("reconcile"));
        }
        let disable = scope.spawn(|| hub.disable(&paths));
        eventually("the intent is stored", || {
            Ok(hub.policy(&paths[0])?["desiredState"] == "Disabled")
        })?;

        // One listing is let through. Any other would hold the disable up.
        hub.host.write("/run/lab/spy/go", "")?;
        let returned = eventually("the disable returns", || Ok(disable.is_finished()));
        spy.inject("")?;
        returned?;
        disable.join().expect("the disable panicked")
    })?;
    expect_closed(&paths)
}

/// Under the fault a connect ends `Failed` and a disconnect `Partial`. Without it both are mended.
fn is_not_believed(fault: &str) -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (old, new) = ([a.tcp(&b, 22)], [a.tcp(&b, 80)]);
    lab.hub.allow(&old)?;
    lab.hub.settings.insert("Control__HelperTimeoutSeconds", "2".into());
    let spy = Spy::attach(&mut lab.hub)?;

    spy.inject(fault)?;
    assert!(lab.hub.allow(&new).is_err());
    assert!(lab.hub.disable(&old).is_err());
    assert!(!lab.hub.host.attempt("smm reconcile")?.succeeded());
    assert_eq!(lab.hub.policy(&new[0])?["actualState"], "Failed");
    assert_eq!(lab.hub.policy(&old[0])?["actualState"], "Partial");
    assert_eq!(lab.hub.count_events("link.active")?, 1);
    assert_eq!(lab.hub.count_events("link.disabled")?, 0);
    expect_open(&old)?;

    spy.inject("")?;
    eventually("the disable is retried", || {
        Ok(lab.hub.policy(&old[0])?["actualState"] == "Disabled")
    })?;
    expect_closed(&old)?;
    lab.hub.smm("reconcile")?;
    assert_eq!(lab.hub.policy(&new[0])?["actualState"], "Active");
    expect_open(&new)
}
