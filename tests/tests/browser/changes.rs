//! Change orders, steered by clicks and judged by packets.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::Tab;

#[test]
fn continue_opens_the_next_batch_and_a_rollback_closes_it() -> Result<()> {
    let (lab, [a, b, db]) = Lab::with_nodes(["a", "b", "db"])?;
    let paths = [a.tcp(&db, 5432), b.tcp(&db, 5432)];
    lab.hub.host.write("/tmp/policy.yaml", "links: [{from: [a, b], to: db, ports: [5432]}]")?;
    lab.hub.smm("apply /tmp/policy.yaml --yes --batches 2 --pause manual --detach")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.see("[data-key=changes] .badge:text-is('paused')")?;
    tab.look("change-overview")?;
    expect_open(&paths[..1])?;
    expect_closed(&paths[1..])?;

    tab.click("[data-key=changes] td a")?;
    tab.click(".task:has-text('b pending') >> nth=0")?;
    tab.see(".task-log:has-text('has not begun')")?;
    tab.click("button:text-is('Continue')")?;
    tab.see(".order .badge:text-is('succeeded')")?;
    tab.see(".task-log .log:has-text('done')")?;
    expect_open(&paths)?;
    assert_eq!(tab.texts(".order button")?, ["Roll back"]);

    tab.click("button:text-is('Roll back')")?;
    tab.see("dialog")?;
    expect_open(&paths)?;
    tab.confirm()?;
    tab.see(".order .badge:text-is('rolled back')")?;
    expect_closed(&paths)?;
    tab.see(".batch:has-text('Rollback') .task:has-text('b done')")?;
    tab.look("change-rolled-back")?;
    tab.close()
}

#[test]
fn an_abort_says_what_it_touches_and_leaves_the_next_batch_closed() -> Result<()> {
    let (lab, [a, b, db]) = Lab::with_nodes(["a", "b", "db"])?;
    lab.hub.host.write("/tmp/policy.yaml", "links: [{from: [a, b], to: db, ports: [5432]}]")?;
    lab.hub.smm("apply /tmp/policy.yaml --yes --batches 2 --pause manual --detach")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/changes/1")?;
    tab.see(".order .badge:text-is('paused')")?;
    tab.click("button:text-is('Abort')")?;
    tab.see(".preview li")?;
    tab.confirm()?;
    tab.see(".order .badge:text-is('aborted')")?;
    expect_open(&[a.tcp(&db, 5432)])?;
    expect_closed(&[b.tcp(&db, 5432)])?;
    tab.close()
}
