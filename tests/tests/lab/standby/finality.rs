//! P2 across a failover: a connection that was cut stays dead, and the others go on.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Connection, End, Path, Stream, expect_open};
use smm_lab::{Hub, eventually, slowed};

use super::scene::Scene;
use crate::direct::scene::stated_end;

/// For the active hub to hand a new connection over, which it does once a second.
const HANDING: Duration = Duration::from_secs(3);

#[test]
fn no_kind_of_cut_is_undone_by_a_failover_and_later_connections_go_on() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let (_third, c) = scene.lab.add_agent("c")?;
    let hub = &scene.lab.hub;
    let paths = [a.tcp(&b, 1), a.tcp(&b, 2), a.tcp(&b, 3), b.tcp(&a, 105), c.tcp(&b, 4)];
    let [disabled, timed, blocked, _, quarantined] = &paths;
    hub.allow(&[disabled.clone(), timed.clone(), blocked.clone(), quarantined.clone()])?;
    hub.smm("link add b a 100-110")?;
    let cut = open_all(&paths)?;
    hub.host.sh(&format!(
        "smm link add {timed} --for 1s; smm link disable {disabled}; smm link add {disabled}
         smm link disable b a 105; smm link add b a 100-110
         smm-firewall block {blocked}; smm-firewall unblock {blocked}
         smm node quarantine c; smm node release c"
    ))?;
    eventually("it has expired", || Ok(hub.policy(timed)?["actualState"] == "Disabled"))?;
    hub.allow(std::slice::from_ref(timed))?;
    expect_open(&paths)?;
    let later = open_all(&paths)?;
    std::thread::sleep(slowed(HANDING));

    scene.fail_over()?;
    expect_open(&paths)?;
    later.iter().try_for_each(|it| it.expect_heard(End::Server))?;
    cut.iter().zip(End::BOTH.into_iter().cycle()).try_for_each(|(it, end)| it.expect_reset(end))
}

#[test]
fn a_cut_after_the_last_list_or_after_the_takeover_is_final_and_spares_other_ports() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let paths = [1, 2, 3, 4].map(|port| a.tcp(&b, port));
    let [disabled, blocked, afterwards, spared] = &paths;
    let first = &scene.lab.hub;
    first.allow(&paths)?;
    let listed = open_all(&[disabled.clone(), blocked.clone()])?;
    std::thread::sleep(slowed(HANDING));
    // From here on, the standby has only the list of a moment ago.
    first.host.run("rm /var/lib/smm/mesh/connections.sock")?;
    let [unlisted, bystander] = [Connection::open(afterwards)?, Connection::open(spared)?];
    close_and_reopen(first, disabled)?;
    first.host.sh(&format!("smm-firewall block {blocked}; smm-firewall unblock {blocked}"))?;

    promote(first, "hub-2")?;
    close_and_reopen(&scene.second, afterwards)?;
    expect_open(&paths)?;
    bystander.expect_heard(End::Server)?;
    listed.iter().chain([&unlisted]).try_for_each(|it| it.expect_reset(End::Client))
}

#[test]
fn a_hub_that_is_active_again_does_not_revive_what_its_successor_cut() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let paths = [a.tcp(&b, 1), a.tcp(&scene.lab.hub.node, 2), a.tcp(&b, 3)];
    scene.lab.hub.allow(&paths)?;
    close_and_reopen(&scene.lab.hub, &paths[2])?;
    let (cut, kept) = (open_all(&paths[..2])?, Connection::open(&paths[2])?);
    promote(&scene.lab.hub, "hub-2")?;
    kept.expect_heard(End::Client)?;
    paths[..2].iter().try_for_each(|path| close_and_reopen(&scene.second, path))?;

    promote(&scene.second, "hub-1")?;
    expect_open(&paths)?;
    kept.expect_heard(End::Server)?;
    cut.iter().try_for_each(|it| it.expect_reset(End::Server))
}

#[test]
fn a_direct_stream_goes_on_and_the_new_hub_knows_how_long_the_old_ones_leases_last() -> Result<()> {
    let mut scene = Scene::before_joining(&[("Control__DirectLeaseSeconds", "120")])?;
    scene.second.settings.insert("Control__DirectLeaseSeconds", "5".into());
    scene.lab.hub.add_standby(&mut scene.second, super::scene::SECOND)?;
    let (_agents, [a, b]) = scene.agents()?;
    let (mut silent, c) = scene.lab.add_agent("c")?;
    let (path, doubted) = (a.tcp(&b, 22), a.tcp(&c, 22));
    for path in [&path, &doubted] {
        scene.lab.hub.smm(&format!("link add {path} --direct"))?;
        expect_direct(&scene.lab.hub, path)?;
    }
    // An old cut, which the new hub must not have the nodes carry out again.
    scene.lab.hub.host.sh(&format!("smm-firewall block {path}; smm-firewall unblock {path}"))?;
    expect_open(std::slice::from_ref(&path))?;
    expect_direct(&scene.lab.hub, &path)?;
    let stream = Stream::open(&path)?;
    silent.kill();
    let is_of_old_hub =
        |said: &str| anyhow::Ok(stated_end(said)? > Instant::now() + Duration::from_mins(1));
    eventually("root on the standby hears of the leases", || {
        is_of_old_hub(&scene.second.host.run("smm-firewall disable --dry-run")?).or(Ok(false))
    })?;

    promote(&scene.lab.hub, "hub-2")?;
    expect_direct(&scene.second, &path)?;
    let said = scene.second.host.attempt(&format!("smm link disable {doubted}"))?;
    assert!(is_of_old_hub(&said.refusal("c does not answer")?)?);
    stream.expect_no_loss()
}

fn open_all(paths: &[Path]) -> Result<Vec<Connection>> {
    paths.iter().map(Connection::open).collect()
}

fn close_and_reopen(hub: &Hub, path: &Path) -> Result<()> {
    hub.smm(&format!("link disable {path}"))?;
    hub.smm(&format!("link add {path}")).map(drop)
}

fn promote(active: &Hub, name: &str) -> Result<()> {
    active.expect_hub(name, "ready")?;
    active.smm(&format!("hub promote {name}")).map(drop)
}

#[track_caller]
fn expect_direct(hub: &Hub, path: &Path) -> Result<()> {
    eventually(&format!("`{path}` is direct"), || Ok(hub.policy(path)?["path"]["way"] == "direct"))
        .map(drop)
}
