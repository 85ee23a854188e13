//! Every way to close a Link closes a direct one, and for good.

use std::time::{Duration, Instant};

use anyhow::Result;

use smm_lab::probe::{Connection, End, Path, Stream, expect_closed, expect_open};

use super::scene::{Scene, expect_end_at, stated_end};

/// `close` gives the moment after which nothing may pass.
fn ends(
    scene: &mut Scene,
    close: impl FnOnce(&mut Scene, &Path) -> Result<Instant>,
    reopen: &str,
) -> Result<()> {
    let path = scene.open(22)?;
    let (stream, silent) = (Stream::open(&path)?, Connection::open(&path)?);
    scene.expect_past_hub(&stream)?;
    stream.expect_cut_since(close(scene, &path)?)?;
    expect_closed(std::slice::from_ref(&path))?;
    scene.lab.hub.host.sh(reopen)?;
    expect_open(&[path])?;
    silent.expect_both_reset(End::Server)
}

fn by(command: &str) -> impl FnOnce(&mut Scene, &Path) -> Result<Instant> {
    move |scene, _| scene.lab.hub.host.sh(command).map(|_| Instant::now())
}

fn by_root(command: &str) -> impl FnOnce(&mut Scene, &Path) -> Result<Instant> {
    move |scene, _| stated_end(&scene.lab.hub.host.run(command)?)
}

#[test]
fn a_change_that_waits_for_the_target_is_not_taken_for_drift() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, _) = (&scene.lab.hub, [scene.open(22)?, scene.open(23)?]);
    let _frozen = scene.target.freeze()?;
    for command in ["smm link extend a b 22 --for 10s", "smm link disable a b 23"] {
        assert_eq!(hub.host.attempt(command)?.code, Some(1), "{command}");
    }
    assert_eq!(hub.count_events("link.orphan-removed")?, 0);
    Ok(())
}

#[test]
fn a_quarantine_a_never_rule_and_a_disable_of_all_end_it() -> Result<()> {
    let scene = &mut Scene::new()?;
    let apply = |rules: &str| {
        format!("printf 'links: []\\n{rules}' >/tmp/p.yaml; smm apply /tmp/p.yaml --yes")
    };
    ends(scene, by("smm node quarantine a"), "smm node release a")?;
    ends(scene, by("smm link disable --all --yes"), "smm link add a b 22")?;
    ends(
        scene,
        by(&apply("never: [{from: a, to: b}]")),
        &format!("{}; smm link add a b 22", apply("")),
    )
}

#[test]
fn an_expiry_ends_it_with_every_process_dead() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = scene.a.udp(&scene.b, 53);
    scene.allow(&path, "")?;
    let stream = Stream::open(&path)?;
    scene.lab.hub.smm(&format!("link extend {path} --for 4s"))?;
    let end = Instant::now() + Duration::from_secs(4);
    scene.turn_source_hostile()?;
    scene.target.kill();
    scene.lab.hub.kill_daemons();
    expect_end_at(&stream, end, Duration::from_secs(3))
}

#[test]
fn an_expiry_is_final() -> Result<()> {
    let expire = |scene: &mut Scene, path: &Path| {
        scene.lab.hub.smm(&format!("link extend {path} --for 3s"))?;
        scene.expect_state(path, "Disabled").map(|()| Instant::now())
    };
    ends(&mut Scene::new()?, expire, "smm link add a b 22 --direct")
}

#[test]
fn roots_block_and_disable_end_it_by_the_time_that_they_state() -> Result<()> {
    let scene = &mut Scene::with_short_leases()?;
    ends(scene, by_root("smm-firewall block a b 22"), "smm-firewall unblock a b 22")?;
    ends(scene, by_root("smm-firewall disable"), "smm-firewall enable")
}

#[test]
fn roots_block_ends_it_with_control_dead() -> Result<()> {
    let mut scene = Scene::with_short_leases()?;
    let path = scene.open(22)?;
    let (stream, silent) = (Stream::open(&path)?, Connection::open(&path)?);
    scene.lab.hub.kill_control();
    stream.expect_cut_since(stated_end(&scene.lab.hub.host.run("smm-firewall block b")?)?)?;
    scene.lab.hub.host.run("smm-firewall unblock b")?;
    scene.lab.hub.start()?;
    expect_open(&[path])?;
    silent.expect_both_reset(End::Client)
}

#[test]
fn a_disable_ends_it_with_a_damaged_database() -> Result<()> {
    let scene = Scene::new()?;
    let path = scene.open(22)?;
    let stream = Stream::open(&path)?;
    let _frozen = scene.source.freeze()?;
    let host = &scene.lab.hub.host;
    host.sh("for part in '' -wal -shm; do head -c 900000 /dev/urandom 1<>/var/lib/smm/control/control.db$part; done")?;
    let said = host.attempt(&format!("smm link disable {path}"))?;
    stream.expect_cut_since(Instant::now())?;
    assert!(said.succeeded() && said.stderr.contains("the cut holds"), "{said:?}");
    Ok(())
}

#[test]
fn removing_a_node_ends_it() -> Result<()> {
    let scene = Scene::new()?;
    let stream = Stream::open(&scene.open(22)?)?;
    let _frozen = scene.target.freeze()?;
    scene.lab.hub.smm("node remove b --yes")?;
    stream.expect_cut_since(Instant::now())
}

#[test]
fn a_restore_ends_one_that_the_backup_lacks() -> Result<()> {
    let mut scene = Scene::new()?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    let path = scene.open(22)?;
    let (stream, silent) = (Stream::open(&path)?, Connection::open(&path)?);
    scene.lab.hub.kill_daemons();
    scene.lab.hub.host.run(&format!("smm-control restore {archive} --yes"))?;
    scene.lab.hub.start()?;
    smm_lab::eventually("b has let go", || Ok(!scene.b.host.run("ip link")?.contains("smm1")))?;
    stream.expect_cut_since(Instant::now())?;
    scene.lab.hub.smm(&format!("link add {path}"))?;
    silent.expect_both_reset(End::Client)
}
