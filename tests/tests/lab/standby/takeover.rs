//! A standby takes over, and the mesh goes on.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{clock, eventually, sleep_until};

use super::scene::{Scene, epoch, expect_audited};

#[test]
fn streams_go_on_when_the_active_hub_is_unplugged_and_the_off_switch_moves_with_them() -> Result<()>
{
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let (paths, later) = (a.tcp_and_udp(&b, 22), [a.tcp(&b, 80)]);
    scene.lab.hub.allow(&paths)?;
    let streams = Stream::open_all(&paths)?;
    scene.fail_over()?;
    streams.iter().try_for_each(Stream::expect_flowing)?;
    expect_closed(&later)?;
    scene.second.allow(&later)?;
    expect_open(&later)?;
    scene.second.disable(&paths)?;
    let cut_at = Instant::now();
    expect_audited(&scene.second, "hub.activate")?;
    let gaps = scene.second.json("flows --since 1h")?["gaps"].to_string();
    assert!(gaps.contains("other-hub"), "{gaps}");

    // The first hub's kernel still has the Links that were disabled while it was away.
    scene.bring_first_back()?;
    scene.second.smm("hub promote hub-1")?;
    expect_open(&later)?;
    expect_closed(&paths)?;
    streams.iter().try_for_each(|stream| stream.expect_cut_since(cut_at))
}

#[test]
fn hubs_are_restarted_one_at_a_time_with_no_stream_broken() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    scene.lab.hub.allow(&[a.tcp(&b, 22)])?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    scene.second.terminate_control()?;
    scene.second.start_firewall()?;
    scene.second.start_control()?;
    scene.lab.hub.expect_hub("hub-2", "ready")?;
    assert_eq!(epoch(&scene.lab.hub)?, 1);

    // A hub that is stopped hands over before it ends.
    scene.lab.hub.terminate_control()?;
    assert_eq!(scene.second.hub_info("hub-2")?["state"], "active");
    stream.expect_flowing()?;
    scene.lab.hub.start_firewall()?;
    scene.lab.hub.start_control()?;
    scene.second.expect_hub("hub-1", "ready")?;
    assert!(scene.second.smm("hub promote hub-1")?.contains("hub-1 is now the active hub"));
    assert_eq!(scene.lab.hub.hub_info("hub-1")?["state"], "active");
    assert!(scene.lab.hub.smm("hub promote hub-1")?.contains("nothing changed"));
    stream.expect_flowing()
}

#[test]
fn a_standby_of_an_older_release_does_not_take_over() -> Result<()> {
    let scene = Scene::new()?;
    scene.postgres.sql("UPDATE schema_version SET version = version + 1")?;
    let hub = &scene.lab.hub;
    let cause = hub.expect_hub("hub-2", "not-ready")?["cause"].to_string();
    assert!(cause.contains("from a newer smm"), "{cause}");
    hub.host.attempt("smm hub promote hub-2")?.refusal("hub-2 cannot take over").map(drop)
}

#[test]
fn a_standby_of_a_newer_release_migrates_the_database_only_when_it_takes_over() -> Result<()> {
    let mut scene = Scene::new()?;
    let newest = scene.postgres.sql("TABLE schema_version")?;
    scene.postgres.sql("UPDATE schema_version SET version = version - 1")?;
    scene.second.start_control()?;
    let (_agents, [a, b]) = scene.agents()?;
    scene.lab.hub.allow(&[a.tcp(&b, 22)])?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    scene.lab.hub.expect_hub("hub-2", "ready")?;
    assert_ne!(scene.postgres.sql("TABLE schema_version")?, newest);
    assert!(!scene.second.host.run("nft list set inet ochenstarik_smm live")?.contains("smm:"));
    scene.lab.hub.smm("hub promote hub-2")?;
    assert_eq!(scene.postgres.sql("TABLE schema_version")?, newest);
    stream.expect_flowing()
}

#[test]
fn a_hub_whose_firewall_daemon_is_dead_makes_way() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    scene.lab.hub.allow(&[a.tcp(&b, 22)])?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    scene.lab.hub.kill_firewall();
    scene.second.expect_hub("hub-2", "active")?;
    stream.expect_flowing()
}

#[test]
fn a_timed_link_is_no_longer_on_a_hub_whose_clock_is_behind() -> Result<()> {
    let ahead = clock::shifted(120);
    let mut scene =
        Scene::before_joining(&ahead.each_ref().map(|(name, value)| (*name, &**value)))?;
    scene.second.settings.clear();
    scene.lab.hub.add_standby(&mut scene.second, super::scene::SECOND)?;
    let (_agents, [a, b]) = scene.agents()?;
    let path = a.udp(&b, 53);
    scene.lab.hub.smm(&format!("link add {path} --for 15s"))?;
    let (end, stream) = (Instant::now() + Duration::from_secs(16), Stream::open(&path)?);
    scene.lab.hub.smm("hub promote hub-2")?;
    stream.expect_flowing()?;
    sleep_until(end);
    stream.expect_cut_since(end)
}

#[test]
fn a_rotated_ca_reaches_the_standby() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agent, _) = scene.lab.add_agent("a")?;
    let hub = &scene.lab.hub;
    let rotated = hub.json("ca rotate --yes")?["ca"]["fingerprint"].take();
    eventually("the node has moved", || Ok(hub.host.attempt("smm ca finish --yes")?.succeeded()))?;
    hub.smm("hub promote hub-2")?;
    let ca = scene.second.json("ca status")?;
    assert_eq!((&ca["fingerprint"], ca["rotation"].is_null()), (&rotated, true));
    scene.second.expect_report("a")
}
