//! What a restore does to targets.

use anyhow::Result;
use smm_lab::Lab;

use super::{listed, notifying, subjects};

fn restore(lab: &mut Lab, archive: &str) -> Result<String> {
    lab.hub.kill_daemons();
    let said = lab.hub.host.run(&format!("smm-control restore {archive} --yes"))?;
    lab.hub.start().map(|()| said)
}

#[test]
fn what_waited_in_the_backup_is_not_sent_again() -> Result<()> {
    let (mut lab, receiver) = notifying("node.added,hub.restored")?;
    receiver.answer_with(|_| Some(503));
    lab.hub.smm("node add a")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    receiver.answer_with(|_| Some(200));
    listed(&lab, "waiting", 0)?;
    restore(&mut lab, &archive)?;
    lab.hub.smm("node add b")?;
    assert_eq!(subjects(&receiver.taken(3)?), ["a", "mesh", "b"]);
    Ok(())
}

#[test]
fn what_waits_at_the_restore_counts_as_lost() -> Result<()> {
    let (mut lab, receiver) = notifying("node.added")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    receiver.answer_with(|_| Some(503));
    lab.hub.smm("node add a")?;
    restore(&mut lab, &archive)?;
    receiver.answer_with(|_| Some(200));
    assert_eq!(subjects(&receiver.taken(1)?), ["notify.lost"]);
    Ok(())
}

#[test]
fn a_removed_target_stays_removed() -> Result<()> {
    let (mut lab, _receiver) = notifying("node.added")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("notify remove chat")?;
    for _ in ["once", "and again"] {
        assert!(restore(&mut lab, &archive)?.contains("--revive:\n  notifications to chat"));
        assert!(lab.hub.list("notify list")?.is_empty());
    }
    Ok(())
}
