//! The pages of who could, and who did.

use anyhow::Result;
use smm_lab::probe::{Connection, expect_open};
use smm_lab::{Lab, eventually};
use smm_model::Time;

use smm_lab::tab::Tab;

#[test]
fn access_shows_a_past_moment_and_says_when_it_cannot_tell() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --reason <b>fix</b>")?;
    expect_open(&[a.tcp(&b, 22)])?;
    let then = Time::now();
    lab.hub.smm("link disable a b 22")?;
    lab.hub.smm("node rename b db")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Access")?;
    tab.see(".empty:has-text('No such Link is open now')")?;
    tab.go(&format!("#/access?to=db&at={then}"))?;
    tab.see("tr:has-text('b is now db'):has-text('operator by root'):has-text('<b>fix</b>')")?;
    tab.look("access")?;
    tab.go("#/access?at=2020-01-01T00:00:00Z")?;
    tab.see(".caveat:has-text('had not begun')")?;
    tab.see(".empty:has-text('cannot tell')")?;
    tab.close()
}

#[test]
fn flows_follows_a_connection_and_shows_a_gap() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let _held = Connection::open(&a.tcp(&b, 22))?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Flows")?;
    tab.see("tr:has-text('tcp/22'):has-text('operator by root') .badge:text-is('open')")?;
    lab.hub.smm("link disable a b 22")?;
    tab.see(".badge:text-is('cut')")?;
    lab.hub.start_firewall()?;
    tab.see(".caveat:has-text('was not running')")?;
    tab.look("flows")?;
    tab.fill("from", "b")?;
    tab.see(".empty:has-text('No such connection')")?;
    tab.close()
}

#[test]
fn flows_says_that_a_connection_went_directly_and_whose_reports_are_missing() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let ((_source, a), (mut target, b)) = (lab.add_agent("a")?, lab.add_agent("b")?);
    let path = a.tcp(&b, 22);
    lab.hub.smm("link add a b 22 --direct")?;
    eventually("it is direct", || Ok(lab.hub.policy(&path)?["path"]["way"] == "direct"))?;
    let _held = Connection::open(&path)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Flows")?;
    tab.see("tr:has-text('went directly') .badge:text-is('open')")?;
    target.kill();
    tab.see(".caveat:has-text('in direct connections to b')")?;
    tab.close()
}
