//! How long nodes go on without the hub, and what the hub says while they may.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};
use smm_lab::{Host, sleep_until, slowed};

use super::scene::{HUB, SHORTEST_LEASE, Scene, TARGET, expect_end_at, load, stated_end};

/// The stated end is rounded up to a second.
const ROUNDING: Duration = Duration::from_millis(1500);

fn lose_hub(host: &Host) -> Result<()> {
    load(
        host,
        "table ip fault { chain a { type filter hook input priority 0; ip saddr 192.0.2.1 drop; }
        chain b { type filter hook output priority 0; ip daddr 192.0.2.1 drop; }; }",
    )
}

#[test]
fn a_stream_outlives_an_unplugged_hub_until_the_lease_ends() -> Result<()> {
    let scene = Scene::with_short_leases()?;
    let path = scene.open(22)?;
    let stream = Stream::open(&path)?;
    scene.lab.underlay.set_connected(HUB, false)?;
    let end = Instant::now() + SHORTEST_LEASE;
    expect_open(std::slice::from_ref(&path))?;
    expect_end_at(&stream, end, SHORTEST_LEASE / 3 + slowed(ROUNDING))?;
    scene.lab.underlay.set_connected(HUB, true)?;
    scene.expect_past_hub(&stream)
}

#[test]
fn with_control_dead_a_stream_goes_back_to_the_hub() -> Result<()> {
    let mut scene = Scene::with_short_leases()?;
    let stream = Stream::open(&scene.open(22)?)?;
    scene.lab.hub.kill_daemons();
    scene.source.kill();
    scene.target.kill();
    scene.expect_past_hub(&stream)?;
    scene.expect_through_hub(&stream)?;
    stream.expect_no_loss()
}

#[test]
fn a_disable_that_the_target_misses_is_partial_until_the_lease_ends() -> Result<()> {
    let mut scene = Scene::with_leases_of(9)?;
    let path = scene.a.udp(&scene.b, 53);
    scene.allow(&path, "")?;
    let stream = Stream::open(&path)?;
    scene.expect_past_hub(&stream)?;
    scene.turn_source_hostile()?;
    lose_hub(&scene.b.host)?;

    let said = scene.lab.hub.host.attempt(&format!("smm link disable {path}"))?;
    assert_eq!(said.code, Some(1), "{said:?}");
    let end = stated_end(&said.refusal("b does not answer")?)?;
    assert_eq!(scene.lab.hub.policy(&path)?["actualState"], "Partial");
    scene.target.kill();
    scene.lab.hub.kill_daemons();
    stream.expect_flowing()?;
    expect_end_at(&stream, end, ROUNDING)?;
    scene.lab.hub.start_firewall()?;
    scene.lab.hub.start_control()?;
    scene.expect_state(&path, "Disabled")?;
    expect_closed(&[path])
}

#[test]
fn a_partial_disable_is_confirmed_when_the_target_returns() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = scene.open(22)?;
    scene.target.kill();
    assert_eq!(scene.expect_path(&path, "unknown")?["nodeId"], "b");
    let disable = format!("smm link disable {path}");
    scene.lab.hub.host.attempt(&disable)?.refusal("lease ends")?;
    scene.lab.hub.start_control()?;
    scene.lab.hub.host.attempt(&disable)?.refusal("lease ends")?;
    scene.target.start()?;
    scene.expect_state(&path, "Disabled")
}

#[test]
fn a_shorter_lifetime_that_the_target_misses_is_not_confirmed() -> Result<()> {
    let scene = Scene::new()?;
    let path = scene.open(22)?;
    scene.lab.underlay.set_connected(TARGET, false)?;
    scene.lab.hub.smm(&format!("link extend {path} --for 1h"))?;
    scene
        .lab
        .hub
        .host
        .attempt(&format!("smm link extend {path} --for 8s"))?
        .refusal("lease ends")
        .map(drop)
}

#[test]
fn no_lease_counts_unless_the_hub_answers_through_the_tunnel() -> Result<()> {
    let scene = Scene::with_short_leases()?;
    let path = scene.open(22)?;
    let stream = Stream::open(&path)?;
    let _frozen = scene.lab.hub.freeze_firewall()?;
    scene.lab.hub.host.run("ip link delete smm0")?;
    stream.expect_cut_since(Instant::now() + SHORTEST_LEASE)?;
    scene.expect_path(&path, "no-lease").map(drop)
}

#[test]
fn a_lease_ends_on_time_whichever_clock_is_wrong() -> Result<()> {
    let mut scene = Scene::with_short_leases()?;
    let path = scene.a.udp(&scene.b, 53);
    // To the kernel's wall clock, the end that this agent writes is an hour away.
    scene.target.shift_clock(3600);
    scene.target.start()?;
    scene.allow(&path, "")?;
    let stream = Stream::open(&path)?;
    scene.turn_source_hostile()?;
    scene.target.kill();
    let end = Instant::now() + SHORTEST_LEASE;
    stream.expect_flowing()?;
    expect_closed_at(end, &path)?;

    // A timeout that outlasts its lease, as after a suspend.
    scene.b.host.run("nft add element ip smm_direct leased { udp timeout 1h }")?;
    assert!(path.delivers()?, "the wall clock's bound is an hour away");
    scene.target.shift_clock(0);
    scene.target.start()?;
    scene.b.host.sh(
        "until nft list set ip smm_direct leased | grep -q 'tcp timeout'; do sleep 0.05; done",
    )?;
    scene.target.kill();
    let end = Instant::now() + SHORTEST_LEASE;
    scene.b.host.sh(
        "nft 'flush set ip smm_direct leased; add element ip smm_direct leased { udp timeout 1h }'",
    )?;
    assert!(path.delivers()?);
    expect_closed_at(end, &path)
}

fn expect_closed_at(end: Instant, path: &Path) -> Result<()> {
    sleep_until(end);
    expect_closed(std::slice::from_ref(path))
}

#[test]
fn a_removed_nodes_link_stays_partial_when_another_takes_its_address() -> Result<()> {
    let mut scene = Scene::new()?;
    let old = scene.open(22)?;
    scene.target.kill();
    scene.lab.hub.host.attempt("smm node remove a --yes")?.refusal("b does not answer")?;
    let (_agent, c) = scene.lab.add_agent("c")?;
    assert_eq!(c.address, scene.a.address);
    let new = c.tcp(&scene.b, 22);
    scene.lab.hub.smm(&format!("link add {new} --direct"))?;
    scene.lab.hub.host.attempt("smm reconcile")?;
    assert_eq!(scene.lab.hub.policy(&old)?["actualState"], "Partial");
    let stream = Stream::open(&new)?;
    scene.target.start()?;
    scene.expect_state(&old, "Disabled")?;
    scene.expect_past_hub(&stream)
}

#[test]
fn a_link_whose_deadline_is_not_confirmed_keeps_its_connections() -> Result<()> {
    let mut scene = Scene::with_leases_of(3600)?;
    let path = scene.open(22)?;
    scene.target.kill();
    for command in [format!("disable {path}"), format!("add {path} --for 5m")] {
        scene.lab.hub.host.attempt(&format!("smm link {command}"))?.refusal("lease ends")?;
    }
    let stream = Stream::open(&path)?;
    scene.lab.hub.host.attempt("smm reconcile")?;
    stream.expect_no_loss()
}
