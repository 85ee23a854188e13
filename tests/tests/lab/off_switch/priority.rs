//! P8: a cut waits for nothing, and nothing in flight undoes it.

use std::fs::File;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Lab, Spy, TABLE, eventually};

use super::{expect_recorded, expect_state};

const HOLD_APPLIES: &str = "[ $action != link-apply ] || while [ -s fault ]; do sleep 0.05; done";

#[test]
fn a_cut_waits_for_no_helper_call() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let paths = [a.udp(&b, 1), c.udp(&b, 1), b.udp(&a, 1)];
    lab.hub.allow(&paths)?;
    let commands = ["link disable a b 1 --udp", "node quarantine c", "link disable --all --yes"];
    let lock = lab.hub.host.enter(|| File::open("/var/lib/smm/mesh/lock"))?;
    let hub = &lab.hub;
    for (path, command) in paths.iter().zip(commands) {
        let stream = Stream::open(path)?;
        lock.lock()?;
        thread::scope(|scope| {
            let closing = scope.spawn(|| hub.smm(command));
            let cut = eventually("the Link is cut", || Ok(hub.element(path)?.is_none()))
                .and_then(|_| stream.expect_cut_since(Instant::now()));
            lock.unlock()?;
            cut.and(closing.join().expect("it panicked"))
        })?;
    }
    expect_recorded(hub)
}

#[test]
fn a_connect_in_flight_does_not_reopen_what_was_cut() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.udp(&b, 1)];
    lab.hub.allow(&paths)?;
    let spy = Spy::attach(&mut lab.hub)?;
    let (hub, stream) = (&lab.hub, Stream::open(&paths[0])?);
    spy.inject(HOLD_APPLIES)?;

    thread::scope(|scope| {
        let extend = scope.spawn(|| hub.host.attempt("smm link extend a b 1 --udp --for 1h"));
        eventually("the connect is planned", || Ok(spy.calls()? == ["link-apply"]))?;
        let disable = scope.spawn(|| hub.disable(&paths));
        let stored = eventually("the disable is stored", || {
            Ok(hub.policy(&paths[0])?["desiredState"] == "Disabled")
        });
        let cut = Instant::now();
        spy.inject("")?;
        stored.and(disable.join().expect("it panicked"))?;
        extend.join().expect("it panicked")?.refusal("another command closed it")?;
        stream.expect_cut_since(cut)
    })?;
    assert_eq!(hub.count_events("link.failed")?, 0);
    Ok(())
}

#[test]
fn a_disable_that_is_refused_or_replayed_cuts_nothing() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (paths, api) = (a.tcp_and_udp(&b, 22), Api::local(&lab.hub));
    lab.hub.allow(&paths)?;
    let old_id = lab.hub.policy(&paths[0])?["id"].take();
    let everything = keyed(json!({"select": "all"}));
    api.post("/api/v1/control/links/disable", &everything)?.expect(200)?;
    lab.hub.allow(&paths)?;
    let streams = Stream::open_all(&paths)?;

    api.post("/api/v1/control/links/disable", &everything)?.expect(200)?;
    for body in
        [json!({"select": {"id": old_id}}), json!({"select": "all", "reason": "x".repeat(501)})]
    {
        assert!(api.post("/api/v1/control/links/disable", &keyed(body))?.expect(200).is_err());
    }
    assert!(lab.hub.smm("node quarantine a --except-from nobody").is_err());
    assert!(lab.hub.smm("node quarantine hub").is_err());
    api.post("/api/v1/control/agents/a/replace", &keyed(json!({"codeSeconds": 0})))?.expect(400)?;
    streams.into_iter().try_for_each(Stream::expect_no_loss)
}

#[test]
fn each_of_many_commands_at_once_gets_its_own_answer() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22)]);
    let run = |number: usize| -> Result<()> {
        let (verb, minutes) = (["add", "extend", "disable"][number % 3], 10 + number);
        let lifetime = if verb == "disable" { String::new() } else { format!("--for {minutes}m") };
        let said = hub.host.attempt(&format!("smm link {verb} a b 22 {lifetime} --json"))?;
        if !said.succeeded() {
            let is_own = said.stderr.contains("a -> b tcp/22 is not open");
            assert!(verb != "disable" && is_own, "{said:?}");
            return Ok(());
        }
        let (link, state) = (said.json()?, if verb == "disable" { "Disabled" } else { "Active" });
        assert!(link["desiredState"] == state && link["actualState"] == state, "{said:?}");
        assert!(verb != "extend" || link["ttlMinutes"] == minutes, "{said:?}");
        Ok(())
    };
    for _ in 0..5 {
        hub.allow(&paths)?;
        thread::scope(|scope| {
            let commands: Vec<_> = (0..20).map(|number| scope.spawn(move || run(number))).collect();
            commands.into_iter().try_for_each(|command| command.join().expect("it panicked"))
        })?;
        match hub.policy(&paths[0])?["desiredState"] == "Active" {
            true => expect_open(&paths)?,
            false => expect_closed(&paths)?,
        }
    }
    expect_recorded(hub)
}

#[test]
fn a_connect_that_the_kernel_refuses_is_reported_and_soon_tried_again() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, paths) = (lab.hub.host.clone(), [a.tcp(&b, 22)]);
    lab.hub.kill_firewall();
    lab.hub.nft(&format!("flush chain {TABLE} shortcut; delete set {TABLE} admitted"))?;
    lab.hub.nft(&format!("add set {TABLE} admitted {{ type ipv4_addr; }}"))?;
    host.attempt("smm link add a b 22")?.refusal("nftables refused")?;
    let doctor = host.attempt("smm doctor")?;
    assert!(doctor.code == Some(1) && doctor.stdout.contains("Links that failed to open: 1"));

    lab.hub.nft(&format!("delete set {TABLE} admitted"))?;
    expect_open(&paths)?;
    expect_state(&lab.hub, &paths[0], "Active")?;
    assert_eq!(lab.hub.nft(&format!("list chain {TABLE} links"))?.matches("smm:").count(), 1);
    Ok(())
}
