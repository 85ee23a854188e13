//! The mesh and the off switch without the database.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{eventually, sleep_until};

use super::scene::{FIRST, SECOND, Scene, expect_audited};

pub const BEYOND_THE_LEASE: Duration = Duration::from_secs(5);

#[test]
fn the_mesh_stays_up_and_a_cut_survives_the_failover_that_follows() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let [kept, cut, timed] = [1, 2, 3].map(|port| a.udp(&b, port));
    scene.lab.hub.allow(&[kept.clone(), cut.clone()])?;
    let [of_kept, of_cut] = [Stream::open(&kept)?, Stream::open(&cut)?];
    scene.lab.hub.smm(&format!("link add {timed} --for 10s"))?;
    let (end, of_timed) = (Instant::now() + Duration::from_secs(11), Stream::open(&timed)?);
    scene.postgres.stop()?;
    of_timed.expect_flowing()?;
    sleep_until(end);
    of_timed.expect_cut_since(end)?;
    scene.lab.hub.start_control()?;
    scene.lab.hub.expect_hub("hub-1", "active")?;
    of_cut.expect_flowing()?;
    scene.lab.hub.smm(&format!("link disable {cut}"))?;
    let cut_at = Instant::now();
    of_cut.expect_cut_since(cut_at)?;
    of_kept.expect_flowing()?;

    scene.lab.underlay.set_connected(FIRST, false)?;
    scene.postgres.start()?;
    scene.second.expect_hub("hub-2", "active")?;
    of_kept.expect_flowing()?;
    expect_audited(&scene.second, "link.disable")?;
    scene.second.smm("reconcile")?;
    of_cut.expect_cut_since(cut_at)?;

    // The first hub still has the cut in its file, and must not undo what came after.
    scene.second.allow(std::slice::from_ref(&cut))?;
    scene.bring_first_back()?;
    scene.second.smm("hub promote hub-1")?;
    expect_open(&[cut])
}

#[test]
fn a_cut_that_the_standby_lacks_exits_1_and_follows_when_it_can() -> Result<()> {
    let mut scene = Scene::new()?;
    let [a, b] = scene.lab.join_all(["a", "b"])?;
    let (hub, path) = (&scene.lab.hub, [a.tcp(&b, 22)]);
    hub.allow(&path)?;
    expect_open(&path)?;
    let is_in_standby =
        || Ok(scene.second.host.run("nft list set inet ochenstarik_smm live")?.contains("smm:a:b"));
    eventually("the standby's kernel is warm", is_in_standby)?;
    scene.postgres.sql("REVOKE INSERT ON audit FROM smm")?;
    scene.lab.underlay.set_apart([FIRST, SECOND], true)?;
    hub.host.attempt("smm link disable a b 22")?.refusal("could not copy that to hub-2")?;
    expect_closed(&path)?;
    assert!(is_in_standby()?);
    scene.lab.underlay.set_apart([FIRST, SECOND], false)?;
    eventually("the standby has the cut", || is_in_standby().map(|is_in| !is_in)).map(drop)
}

#[test]
fn root_declares_a_hub_alone_when_the_database_and_the_other_hub_are_gone() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let [open, closed] = [22, 23].map(|port| [a.tcp(&b, port)]);
    scene.lab.hub.allow(&[open[0].clone(), closed[0].clone()])?;
    expect_open(&closed)?;
    scene.lab.hub.disable(&closed)?;
    let newest = scene.lab.hub.list("audit")?[0]["sequence"].clone();
    eventually("the standby's kernel is up to date", || {
        let text = scene.second.host.read("/var/lib/smm/control/hubs.json")?;
        Ok(text.parse::<serde_json::Value>()?["rehearsed"].as_u64() >= newest.as_u64())
    })?;
    scene.postgres.stop()?;
    scene.lab.underlay.set_connected(FIRST, false)?;
    scene.second.expect_hub("hub-1", "unreachable")?;
    expect_closed(&open)?;

    scene.second.host.attempt("smm-control alone")?.refusal("add --yes")?;
    scene.second.terminate_control()?;
    scene.second.host.run("smm-control alone --yes")?;
    scene.second.start_control()?;
    expect_open(&open)?;
    expect_closed(&closed)?;
    scene.postgres.start()?;
    eventually("it stores again", || Ok(scene.second.allow(&closed).is_ok()))?;
    scene.lab.underlay.set_connected(FIRST, true)?;
    let is_out =
        || Ok(scene.lab.hub.hub_info("hub-1").is_ok_and(|it| it.to_string().contains("removed")));
    eventually("the first hub knows that it is out", is_out)?;
    expect_open(&closed)
}
