//! What the hub has closed since a backup stays closed, unless the restore is told to revive it.

use anyhow::Result;
use smm_lab::probe::{Path, expect_closed, expect_open};
use smm_lab::{Lab, Outcome};

use super::steps::{Login, pause_an_apply, restore};

/// A hub that has closed something of every kind since its backup.
struct Scene {
    lab: Lab,
    archive: String,
    alice: Login,
    untouched: [Path; 1],
    /// Disabled, of a quarantined node, and of a removed one.
    closed: [Path; 3],
}

impl Scene {
    fn new() -> Result<Self> {
        let (lab, [a, b, c, d]) = Lab::with_nodes(["a", "b", "c", "d"])?;
        let (untouched, closed) = ([a.tcp(&b, 80)], [&b, &c, &d].map(|to| a.tcp(to, 22)));
        lab.hub.allow(&untouched)?;
        lab.hub.allow(&closed)?;
        expect_open(&closed)?;
        let alice = Login::new(&lab.hub, &a.host, "alice")?;
        let archive = lab.hub.host.run("smm-control backup")?;
        for line in [
            "link disable a b 22",
            "node quarantine c",
            "node remove d --yes",
            "operator revoke alice",
        ] {
            lab.hub.smm(line)?;
        }
        Ok(Self { lab, archive, alice, untouched, closed })
    }
}

#[test]
fn a_restore_keeps_closed_what_was_closed_since_the_backup() -> Result<()> {
    let Scene { mut lab, archive, alice, untouched, closed } = Scene::new()?;
    let said = restore(&mut lab, &archive)?.stdout;
    untouched[0].source.reconnect(&lab.hub)?;
    closed[..2].iter().try_for_each(|path| path.target.reconnect(&lab.hub))?;
    expect_open(&untouched)?;
    expect_closed(&closed)?;
    alice.attempt("status")?.refusal("revoked")?;
    assert_eq!(lab.hub.json("node show c")?["status"], "quarantined");
    assert_eq!(lab.hub.list("node list")?.len(), 3);
    for named in ["a -> b tcp/22", "alice", "node d"] {
        assert!(said.contains(named), "{said}");
    }
    Ok(())
}

#[test]
fn a_restore_with_revive_brings_it_all_back() -> Result<()> {
    let Scene { mut lab, archive, alice, closed, .. } = Scene::new()?;
    restore(&mut lab, &format!("{archive} --revive"))?;
    lab.reconnect_nodes()?;
    expect_open(&closed)?;
    alice.attempt("status")?.success().map(drop)
}

#[test]
fn a_restore_says_that_dropped_links_are_open() -> Result<()> {
    let (mut lab, [_a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    pause_an_apply(&lab.hub)?;
    let archive = lab.hub.host.run("smm-control backup")?;
    let Outcome { stdout, stderr, .. } = restore(&mut lab, &archive)?;
    lab.reconnect_nodes()?;
    expect_open(&[b.tcp(&c, 22)])?;
    assert!(format!("{stdout}{stderr}").contains("dropped"), "{stdout}{stderr}");
    assert_eq!(lab.hub.json("status")?["droppedLinks"], 1);
    Ok(())
}

#[test]
fn a_quarantine_outlives_a_restore_of_a_backup_that_lacks_its_node() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let too_old = lab.hub.host.run("smm-control backup")?;
    let [b] = lab.join_all(["b"])?;
    let path = [b.tcp(&a, 22)];
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    let right = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("node quarantine b")?;
    restore(&mut lab, &too_old)?;
    restore(&mut lab, &right)?;
    lab.reconnect_nodes()?;
    expect_closed(&path)?;
    lab.hub.smm("node release b")?;
    expect_open(&path)
}

#[test]
fn a_dry_run_lists_and_restores_nothing() -> Result<()> {
    let Scene { lab, archive, untouched, .. } = Scene::new()?;
    let said = lab.hub.host.run(&format!("smm-control restore --dry-run --revive {archive}"))?;
    assert!(said.contains("a -> b tcp/22") && said.contains("nothing changed"), "{said}");
    assert_eq!(lab.hub.list("node list")?.len(), 3);
    expect_open(&untouched)
}
