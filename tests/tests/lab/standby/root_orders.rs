//! What root does on one hub holds on all of them.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use smm_lab::probe::{Connection, End, Path, Stream, expect_closed, expect_open};
use smm_lab::{HELPER, Host, Hub, Lab, eventually};

use super::scene::{SECOND, Scene, expect_audited};

#[test]
fn a_block_on_a_standby_holds_and_shows_on_the_active_hub_until_it_is_lifted_there() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let (first, path) = (&scene.lab.hub, a.tcp(&b, 22));
    first.allow(std::slice::from_ref(&path))?;
    let stream = Stream::open(&path)?;
    expect_peer(&scene.second, "b")?;
    assert!(scene.second.host.run("smm-firewall block b")?.contains("Every other hub has a copy"));
    stream.expect_cut_since(Instant::now())?;

    for command in ["smm-firewall status", "smm status"] {
        let said = first.host.attempt(command)?.stdout;
        assert!(said.contains("root blocked every Link of b on hub-2"), "{said}");
    }
    assert_eq!(first.host.attempt("smm why a b 22 --json")?.json()?["cause"], "blocked-by-root");
    expect_audited(first, "hub.block")?;
    scene.second.host.run("smm-firewall unblock b")?;
    expect_open(&[path])
}

#[test]
fn a_failover_does_not_undo_a_disable_and_root_on_the_survivor_can() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let paths = a.tcp_and_udp(&b, 22);
    scene.lab.hub.allow(&paths)?;
    let cut = Connection::open(&paths[0])?;
    scene.lab.hub.host.run("smm-firewall disable")?;
    scene.fail_over()?;
    expect_closed(&paths)?;
    let status = scene.second.host.attempt("smm-firewall status")?.stdout;
    assert!(status.contains("disabled by root on hub-1"), "{status}");

    let said = scene.second.host.attempt("smm-firewall enable")?;
    assert!(said.succeeded() && said.stderr.contains("hub-1, which keeps its own"), "{said:?}");
    expect_open(&paths)?;
    cut.expect_reset(End::Client)?;
    scene.bring_first_back()?;
    assert!(scene.lab.hub.host.attempt("smm-firewall status")?.stdout.contains("is disabled"));
    expect_open(&paths)?;
    scene.lab.hub.host.run("smm-firewall disable")?;
    expect_closed(&paths)
}

#[test]
fn a_standby_that_cannot_be_reached_is_named_and_its_disable_follows_until_enable() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agents, [a, b]) = scene.agents()?;
    let paths = a.tcp_and_udp(&b, 22);
    scene.lab.hub.allow(&paths)?;
    scene.lab.underlay.set_connected(SECOND, false)?;
    scene.second.host.attempt("smm-firewall disable")?.refusal("not yet on hub-1")?;
    expect_open(&paths)?;
    scene.lab.underlay.set_connected(SECOND, true)?;
    expect_audited(&scene.lab.hub, "hub.disable")?;
    expect_closed(&paths)?;
    scene.second.host.run("smm-firewall enable")?;
    expect_open(&paths)
}

#[test]
fn a_hub_that_joins_later_gets_a_block_and_keeps_it_once_its_origin_is_removed() -> Result<()> {
    let mut scene = Scene::before_joining(&[])?;
    let (_agents, [a, b]) = scene.agents()?;
    let [blocked, open] = [22, 80].map(|port| a.tcp(&b, port));
    scene.lab.hub.allow(&[blocked.clone(), open.clone()])?;
    scene.lab.hub.host.run("smm-firewall block a b 22")?;
    scene.lab.hub.add_standby(&mut scene.second, SECOND)?;
    scene.lab.hub.smm("hub promote hub-2")?;
    scene.lab.hub.kill_daemons();
    scene.second.smm("hub remove hub-1 --yes")?;
    expect_open(&[open])?;
    expect_closed(std::slice::from_ref(&blocked))?;
    scene.second.host.run("smm-firewall unblock a b 22")?;
    expect_open(&[blocked])
}

#[test]
fn with_control_dead_a_block_cuts_and_says_that_nothing_copies_it() -> Result<()> {
    let (mut lab, _) = one_hub()?;
    lab.hub.kill_control();
    lab.hub.host.write("/var/lib/smm/mesh/fenced", "")?;
    lab.hub.host.attempt("smm-firewall block b")?.refusal("smm-control does not answer")?;
    assert!(lab.hub.elements()?.is_empty());
    Ok(())
}

#[test]
fn the_helper_lifts_copies_and_never_what_root_did_on_this_hub() -> Result<()> {
    let (lab, path) = one_hub()?;
    lab.hub.host.run("smm-firewall block b")?;
    let own = &lab.hub.json("status")?["blocks"][0];
    let id = json!({"subject": {"node": "b"}, "at": own["blockedAt"]});
    let lifting = json!({"id": id, "number": 1, "at": own["blockedAt"]});
    copy(&lab.hub, &json!({"orders": [], "liftings": [lifting]}))?.success()?;
    lab.hub.smm("reconcile")?;
    expect_closed(&[path])
}

#[test]
fn a_backup_keeps_a_copy_as_a_copy() -> Result<()> {
    let (mut lab, path) = one_hub()?;
    let id = json!({"subject": {"node": "b"}, "at": "2020-01-01T00:00:00Z"});
    let word = |by: &str| json!({"orders": [{"id": id, "by": by, "hub": "hub-2"}], "liftings": []});
    copy(&lab.hub, &word("\u{1b}[2J"))?.refusal("invalid user name")?;
    copy(&lab.hub, &word("alice"))?.success()?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.kill_daemons();
    lab.hub.host.run("rm /var/lib/smm/mesh/copies")?;
    lab.hub.host.run(&format!("smm-control restore {} --yes", archive.trim()))?;
    lab.hub.start()?;
    assert!(lab.hub.smm("status")?.contains("alice blocked every Link of b on hub-2"));
    lab.reconnect_nodes()?;
    expect_closed(&[path])
}

fn one_hub() -> Result<(Lab, Path)> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let [path] = paths;
    Ok((lab, path))
}

fn copy(hub: &Hub, word: &serde_json::Value) -> Result<smm_lab::Outcome> {
    hub.host.feed(Host::command(HELPER).arg("root-copy"), &word.to_string())
}

#[track_caller]
fn expect_peer(hub: &Hub, node: &str) -> Result<()> {
    let has_it = || Ok(hub.host.read(smm_lab::NODES_FILE)?.contains(&format!("{node}\t")));
    eventually(&format!("the standby knows {node}"), has_it).map(drop)
}
