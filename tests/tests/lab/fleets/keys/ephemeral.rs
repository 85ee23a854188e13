//! Nodes that are removed when they leave or fall silent.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Lab, slowed};

use super::Scene;

fn impatient() -> Result<Scene> {
    let silence = slowed(std::time::Duration::from_secs(4)).as_secs().to_string();
    Scene::on(Lab::named(&[("Control__EphemeralSeconds", &silence)])?, "--ephemeral")
}

#[test]
fn one_that_leaves_is_removed_and_says_so() -> Result<()> {
    let mut scene = Scene::new("--ephemeral")?;
    let (agent, _) = scene.member("web-1")?;
    assert!(agent.attempt("leave --dry-run")?.success()?.contains("remove it from the hub"));
    assert!(agent.attempt("leave --yes")?.success()?.contains("the hub has removed it"));
    assert_eq!(scene.names()?, ["db-1"]);
    assert_eq!(scene.lab.hub.host.run("wg show smm0 peers")?.lines().count(), 1);
    Ok(())
}

#[test]
fn one_that_falls_silent_is_cut_and_one_that_reports_stays() -> Result<()> {
    let mut scene = impatient()?;
    let (_reporting, kept) = scene.member("web-1")?;
    let (mut silent, path) = scene.member("web-2")?;
    let stream = Stream::open(&path)?;
    silent.kill();
    scene.await_removal("web-2")?;
    stream.expect_cut_since(Instant::now())?;
    expect_open(&[kept])
}

#[test]
fn the_next_holder_of_an_address_gets_nothing_of_the_last() -> Result<()> {
    let mut scene = Scene::with_one_address_left("--ephemeral")?;
    let (agent, path) = scene.member("web-1")?;
    let paths = [path.source.udp(&scene.db, 53), scene.db.tcp(&path.source, 22)];
    scene.lab.hub.allow(&paths)?;
    let source_port = Stream::open_all(&paths)?[0].source_port;
    agent.attempt("leave --yes")?.success()?;

    scene.key = scene.lab.hub.smm("key add other --tag other")?;
    scene.lab.hub.smm("link add tag:other db-1 80")?;
    let mut agent = scene.machine("web-1")?;
    scene.join(&agent, "")?.success()?;
    let next = agent.connect(&scene.lab.hub)?;
    assert_eq!(next.address, path.source.address);
    expect_open(&[next.tcp(&scene.db, 80)])?;
    assert!(!next.udp(&scene.db, 53).delivers_from(source_port)?);
    expect_closed(&[next.tcp(&scene.db, 5432), scene.db.tcp(&next, 22)])
}

#[test]
fn a_rebuilt_machine_waits_for_its_name() -> Result<()> {
    let mut scene = impatient()?;
    let (mut old, _) = scene.member("web-1")?;
    let mut new = scene.machine("web-1")?;
    let mut join = scene.join_in_vain(&new)?;
    old.kill();
    assert!(join.wait()?.success());
    scene.connect(&mut new).map(drop)
}

#[test]
fn leaving_and_joining_again_lifts_no_disable() -> Result<()> {
    let mut scene = Scene::new("--ephemeral")?;
    let (agent, _) = scene.member("web-1")?;
    let disabled = scene.lab.hub.host.attempt("smm link disable web-1 db-1 5432")?;
    assert!(disabled.stderr.contains("smm node quarantine web-1"), "{disabled:?}");
    agent.attempt("leave --yes")?.success()?;
    let mut agent = scene.machine("web-1")?;
    scene.join(&agent, "")?.success()?;
    let path = [agent.connect(&scene.lab.hub)?.tcp(&scene.db, 5432)];
    expect_closed(&path)?;
    scene.lab.hub.smm("link release web-1 db-1 5432")?;
    expect_open(&path)
}
