//! Where the history cannot tell, `smm access` says so, and never "nobody".

use anyhow::Result;
use smm_api::{AccessPage, GapCause};
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Hub, Lab};
use smm_model::Time;

use super::asking::{NOBODY, could, moment};
use crate::model::steps::{attempt, restore};

fn expect_unknown(hub: &Hub, at: Time, cause: GapCause) -> Result<()> {
    let ask = |format: &str| attempt(hub, &format!("access --at {at} {format}"));
    let (text, json, csv) = (ask("")?, ask("--json")?, ask("--csv")?);
    assert_eq!([text.code, json.code, csv.code], [Some(3); 3], "{text:?}");
    let page: AccessPage = serde_json::from_value(json.json()?)?;
    assert_eq!(Vec::from_iter(page.gaps.iter().map(|it| it.cause)), [cause]);
    assert!(text.stdout.starts_with("Gap ") && text.stderr.contains("cannot tell"), "{text:?}");
    assert!(csv.stdout.contains("\ngap,") && csv.stdout.contains(&format!("{cause}: ")), "{csv:?}");
    Ok(())
}

#[test]
fn a_moment_before_the_history_begins_is_unknown() -> Result<()> {
    let before = moment();
    let (lab, _) = Lab::with_nodes(["a"])?;
    expect_unknown(&lab.hub, before, GapCause::NotBegun)
}

#[test]
fn a_restore_keeps_the_history_since_its_backup() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("link add a b 80")?;
    let between = moment();
    restore(&mut lab, &archive)?;
    lab.reconnect_nodes()?;
    expect_open(&[a.tcp(&b, 22)])?;
    expect_closed(&[a.tcp(&b, 80)])?;
    assert_eq!(could(&lab.hub, between, "")?, ["a b tcp/22", "a b tcp/80"]);
    assert_eq!(could(&lab.hub, moment(), "")?, ["a b tcp/22"]);
    Ok(())
}

#[test]
fn the_time_that_a_restore_has_lost_is_unknown() -> Result<()> {
    let (mut lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let before = moment();
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("link add a b 80")?;
    let between = moment();
    lab.hub.kill_daemons();
    lab.hub.host.sh("rm /var/lib/smm/control/control.db*")?;
    restore(&mut lab, &archive)?;
    expect_unknown(&lab.hub, between, GapCause::Restore)?;
    assert_eq!(could(&lab.hub, before, "")?, ["a b tcp/22"]);
    assert_eq!(could(&lab.hub, moment(), "--port 22")?, ["a b tcp/22"]);
    assert_eq!(could(&lab.hub, moment(), "--port 80")?, NOBODY);
    Ok(())
}
