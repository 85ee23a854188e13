//! Quarantine, removal, a restore and a lost hub or machine, each while access is asked for or held.

use std::time::Instant;

use anyhow::Result;
use smm_lab::eventually;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::{OUTSIDER, Scene};

#[test]
fn a_quarantine_cuts_a_job_tells_it_and_refuses_new_ones() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.tcp(&scene.staging, 22)]);
    let job = scene.run("held", "--for 1h")?;
    let stream = Stream::open(&path[0])?;
    hub.smm("node quarantine build")?;
    stream.expect_cut_since(Instant::now())?;
    drop(stream);
    scene.expect_said("held", "closed by a quarantine")?;
    scene.agent.attempt("with staging 22 --for 1m -- true")?.refusal("in quarantine")?;
    hub.smm("node release build")?;
    expect_open(&path)?;
    scene.expect_said("held", "is open for")?;

    hub.smm("node quarantine staging")?;
    assert_eq!(job.finish()?, Some(7));
    hub.smm("node release staging")?;
    expect_closed(&path)
}

#[test]
fn removing_a_node_ends_its_grants_and_tells_those_who_hold_or_wait() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let hub = &scene.lab.hub;
    let job = scene.run("held", "--for 1h")?;
    let waiter = scene.start("waiter", OUTSIDER, "--for 1h")?;
    assert!(scene.pending()?["targetAddress"].is_null());
    let stream = Stream::open(&scene.build.tcp(&scene.staging, 22))?;
    hub.smm("node remove build --yes")?;
    stream.expect_cut_since(Instant::now())?;
    scene.expect_said("held", "the access has ended")?;
    scene.expect_said("waiter", "revoked")?;
    assert_eq!((job.finish()?, waiter.finish()?), (Some(7), Some(125)));
    hub.smm("node add build")?;
    assert!(hub.list("grant list")?.is_empty() && hub.list("request list")?.is_empty());
    Ok(())
}

#[test]
fn a_restore_revives_no_request() -> Result<()> {
    let mut scene = Scene::granted(&[])?;
    let path = [scene.build.tcp(&scene.staging, 22)];
    let job = scene.run("over", "--for 1h")?;
    scene.agent.attempt("request staging 23 --for 1h")?.success()?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    job.finish()?;
    scene.decide("deny", "")?;

    let hub = &mut scene.lab.hub;
    hub.kill_daemons();
    let said = hub.host.run(&format!("smm-control restore {archive} --yes"))?;
    assert!(said.contains("back to life: nothing"), "{said}");
    hub.start()?;
    assert!(hub.list("request list")?.is_empty() && hub.list("link list")?.is_empty());
    scene.lab.reconnect_nodes()?;
    let job = scene.run("next", "--for 1h")?;
    eventually("the tunnel is back", || path[0].is_open())?;
    job.finish()?;
    expect_closed(&path)
}

#[test]
fn nobody_waits_for_a_lost_hub_past_the_end_of_their_request() -> Result<()> {
    let mut scene =
        Scene::new(&[("Control__RequestSeconds", "4"), ("Control__LeaseSeconds", "3")])?;
    let waiter = scene.start("waiter", OUTSIDER, "--for 1h")?;
    scene.expect_said("waiter", "waits for an operator")?;
    scene.lab.hub.kill_control();
    scene.expect_said("waiter", "error: ")?;
    assert_eq!((waiter.finish()?, scene.has_run("waiter")), (Some(125), false));
    Ok(())
}

#[test]
fn a_machine_that_loses_power_loses_its_link() -> Result<()> {
    let scene = Scene::granted(&[("Control__LeaseSeconds", "3")])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.tcp(&scene.staging, 22)]);
    let _job = scene.run("held", "--for 1h")?;
    expect_open(&path)?;
    // Unplugged first, so that the agent cannot give the lease up as the job dies.
    scene.build.host.run("ip link set eth0 down")?;
    eventually("the rule is gone", || Ok(hub.rules(&path[0])?.is_empty()))?;
    assert_eq!(hub.list("request list --history")?[0]["note"], "its node stopped renewing it");
    Ok(())
}
