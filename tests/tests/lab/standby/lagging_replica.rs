//! P11: a replica that lacks a disable is promoted, and the Link does not come back.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};
use smm_lab::{Agent, Lab, Postgres, eventually};

use super::database_outage::BEYOND_THE_LEASE;
use super::scene::{FIRST, Scene};

struct Lagging {
    scene: Scene,
    replica: Postgres,
    backup: String,
    kept: [Path; 1],
    disabled: [Path; 1],
    _agents: [Agent; 2],
}

/// The primary has crashed, and the replica has yet to be promoted.
fn lagging() -> Result<Lagging> {
    let mut lab = Lab::named(&[])?;
    let postgres = lab.add_postgres()?;
    let (mut second, port) = lab.add_hub("hub-2")?;
    let replica = lab.add_postgres_replica(&postgres)?;
    lab.hub.move_store(&Postgres::url_of(&[&postgres, &replica]))?;
    lab.hub.add_standby(&mut second, port)?;
    let mut scene = Scene { lab, second, postgres };
    let (agents, [a, b]) = scene.agents()?;
    let [kept, disabled] = [1, 2].map(|port| [a.udp(&b, port)]);
    scene.lab.hub.allow(&[kept[0].clone(), disabled[0].clone()])?;
    expect_open(&disabled)?;
    let backup = scene.second.host.run("smm-control backup")?;
    replica.catch_up_with(&scene.postgres)?;
    replica.fall_behind()?;
    scene.lab.hub.disable(&disabled)?;
    scene.postgres.crash()?;
    Ok(Lagging { scene, replica, backup, kept, disabled, _agents: agents })
}

#[test]
fn the_active_hub_opens_nothing_from_it_and_keeps_the_mesh_up() -> Result<()> {
    let Lagging { scene, replica, kept, disabled, _agents, .. } = lagging()?;
    let (hub, stream) = (&scene.lab.hub, Stream::open(&kept[0])?);
    replica.promote()?;
    eventually("the hub says why", || {
        Ok(hub.host.attempt("smm reconcile")?.stderr.contains("older copy"))
    })?;
    expect_closed(&disabled)?;
    hub.host.attempt("smm-control backup")?.refusal("older copy")?;
    stream.expect_flowing()?;
    hub.disable(&kept)?;
    stream.expect_cut_since(Instant::now())
}

#[test]
fn a_standby_does_not_take_over_on_it_and_a_restore_is_the_way_out() -> Result<()> {
    let Lagging { mut scene, replica, backup, kept, disabled, _agents } = lagging()?;
    scene.lab.underlay.set_connected(FIRST, false)?;
    replica.promote()?;
    let says_why =
        || Ok(scene.second.hub_info("hub-2")?["cause"].to_string().contains("older copy"));
    eventually("the standby says why", says_why)?;
    std::thread::sleep(BEYOND_THE_LEASE);
    assert!(says_why()?);
    expect_closed(&disabled)?;

    let restore = format!("smm-control restore {}", backup.trim());
    let listed = scene.second.host.run(&format!("{restore} --dry-run"))?;
    assert!(
        listed.contains("cannot tell what has been closed") && listed.contains("udp/2"),
        "{listed}"
    );
    scene.second.host.attempt("smm-firewall block a b 2/udp")?.refusal("hub-1")?;
    scene.second.kill_daemons();
    scene.second.host.run(&format!("{restore} --yes"))?;
    scene.second.start_firewall()?;
    scene.second.start_control()?;
    scene.second.expect_hub("hub-2", "active")?;
    expect_open(&kept)?;
    expect_closed(&disabled)
}

#[test]
fn a_restore_waits_for_the_other_hubs_to_stop_and_keeps_this_hubs_endpoint() -> Result<()> {
    let mut scene = Scene::new()?;
    let backup = scene.second.host.run("smm-control backup")?;
    let archive = scene.second.host.run(&format!("base64 {}", backup.trim()))?;
    scene.lab.hub.host.write("/tmp/backup.txt", &archive)?;
    let restore = "base64 -d /tmp/backup.txt >/tmp/backup; smm-control restore --yes /tmp/backup";
    scene
        .lab
        .hub
        .host
        .attempt("smm-control store move sqlite")?
        .refusal("shares its database with hub-2")?;
    scene.lab.hub.kill_daemons();
    let refusal = scene.lab.hub.host.sh(restore).expect_err("hub-2 runs");
    assert!(refusal.to_string().contains("stop smm-control on it first"), "{refusal}");
    scene.second.kill_control();
    assert!(scene.lab.hub.host.sh(restore)?.contains("look for the hub at hub.example.test"));
    scene.lab.hub.start_firewall()?;
    scene.lab.hub.start_control()?;
    scene.second.start_control()?;
    let has_active = || Ok(scene.second.list("hub list")?.iter().any(|it| it["state"] == "active"));
    eventually("a hub is active", has_active).map(drop)
}
