//! P11: the database cannot go back unnoticed, and a restore keeps the audit.

use anyhow::Result;
use serde_json::Value;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Hub, Lab};

use super::DATABASE;

/// `damage` runs in control's folder, where `/tmp/older` is a copy from before a disable.
fn is_noticed(damage: &str, said: &str) -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (kept, disabled) = (a.tcp_and_udp(&b, 1), a.tcp_and_udp(&b, 2));
    lab.hub.allow(&[kept.clone(), disabled.clone()].concat())?;
    expect_open(&disabled)?;
    lab.hub.terminate_control()?;
    lab.hub.host.run("cp -a /var/lib/smm/control /tmp/older")?;
    lab.hub.start_control()?;
    lab.hub.disable(&disabled)?;
    // This leaves the disable in the main file, and something newer in the log.
    lab.hub.terminate_control()?;
    lab.hub.start_control()?;
    lab.hub.smm("node add later")?;
    let archive = lab.hub.host.run("smm-control backup --scheduled")?;
    let streams = Stream::open_all(&kept)?;
    lab.hub.kill_control();

    lab.hub.host.sh(&format!("cd /var/lib/smm/control; {damage}"))?;
    let mut serve = Hub::as_control_user("timeout");
    let refusal = lab.hub.host.output(serve.args(["20", "smm-control", "serve"]))?.refusal(said)?;
    assert!(refusal.contains("smm-control restore"), "{refusal}");
    lab.hub.host.attempt("smm-control backup --scheduled")?.refusal(said)?;
    assert_eq!(lab.hub.host.sh("ls /var/backups/smm/*")?, archive);
    expect_closed(&disabled)?;
    streams.into_iter().try_for_each(Stream::expect_no_loss)?;

    lab.hub.kill_daemons();
    lab.hub.host.run(&format!("smm-control restore --yes {archive}"))?;
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_open(&kept)?;
    expect_closed(&disabled)
}

#[test]
fn a_missing_database_stops_control() -> Result<()> {
    is_noticed("rm control.db", "is missing")
}

#[test]
fn an_emptied_folder_stops_control() -> Result<()> {
    is_noticed("rm ./*", "is missing")
}

#[test]
fn an_empty_database_stops_control() -> Result<()> {
    is_noticed("truncate -s 0 control.db", "is empty")
}

#[test]
fn an_older_folder_stops_control() -> Result<()> {
    is_noticed("cp -a /tmp/older/* .", "is an older copy")
}

#[test]
fn an_older_file_under_a_newer_log_stops_control() -> Result<()> {
    is_noticed("cp /tmp/older/control.db .", "is an older copy")
}

#[test]
fn a_database_removed_under_a_running_control_takes_no_change_and_still_cuts() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.host.run(&format!("rm {DATABASE}"))?;
    lab.hub.host.attempt("smm link add a b 23")?.refusal("restore")?;
    lab.hub.disable(&paths)?;
    expect_closed(&[a.tcp(&b, 22), a.tcp(&b, 23)])
}

#[test]
fn root_can_accept_an_older_database() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    lab.hub.terminate_control()?;
    lab.hub.host.run(&format!("cp {DATABASE} /tmp/older"))?;
    lab.hub.start_control()?;
    lab.hub.disable(&paths)?;
    lab.hub.terminate_control()?;
    lab.hub.host.run(&format!("cp /tmp/older {DATABASE}"))?;
    assert!(lab.hub.start_control().is_err());
    lab.hub.host.run("truncate -s 0 /var/lib/smm/mesh/acknowledged")?;
    lab.hub.start_control()?;
    expect_open(&paths)
}

#[test]
fn a_restore_keeps_the_audit_and_uses_no_number_again() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("link disable a b 22 --reason leak")?;
    let restore = |hub: &mut Hub, first: &str| -> Result<(String, Vec<Value>)> {
        hub.kill_daemons();
        hub.host.sh(first)?;
        let said = hub.host.attempt(&format!("smm-control restore --yes {archive}"))?;
        assert!(said.succeeded(), "{said:?}");
        hub.start()?;
        Ok((said.stderr, hub.list("audit")?))
    };
    let mut before = lab.hub.list("audit")?;
    assert_eq!(before[0]["details"]["reason"], "leak");
    for _ in 0..2 {
        let (said, after) = restore(&mut lab.hub, "true")?;
        assert!(!said.contains("lost"), "{said}");
        let (own, kept) = after.split_at(2);
        assert!(own[0]["action"] == "hub.restore" && own[1]["actor"] == "smm:restore", "{own:?}");
        assert_eq!(kept, before);
        before = after;
    }

    let (said, after) = restore(&mut lab.hub, &format!("rm {DATABASE}*"))?;
    assert!(said.contains("since the backup are lost"), "{said}");
    assert!(after[0]["sequence"].as_u64() > before[0]["sequence"].as_u64());
    assert!(after[0]["details"]["lost"].is_string());
    Ok(())
}
