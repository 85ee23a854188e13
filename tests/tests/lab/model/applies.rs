//! An order only times the file's own permits.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use super::steps::{Job, apply, await_order, pause_an_apply, text};
use crate::orders::scene::serve_http;

#[test]
fn a_rollback_does_not_revive_the_link_of_a_job_that_has_ended() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 23)];
    let job = Job::start(&lab.hub, &agent, &paths[0])?;
    apply(&lab.hub, "links: [{from: a, to: b, ports: [22, 23]}]", "--batches 1")?.success()?;
    job.finish()?;
    expect_open(&paths)?;
    lab.hub.smm("change rollback 1")?;
    expect_closed(&paths)
}

#[test]
fn a_success_closes_the_dropped_links_of_a_node_that_failed() -> Result<()> {
    let (mut lab, [a, c]) = Lab::with_nodes(["a", "c"])?;
    let (_agent, b) = lab.add_agent("b")?;
    let dropped = [a.tcp(&c, 22), b.tcp(&c, 22)];
    apply(&lab.hub, "links: [{from: [a, b], to: c, ports: [22]}]", "")?.success()?;
    expect_open(&dropped)?;
    serve_http(&c, 80, 500)?;
    let file = "links: [{from: b, to: c, ports: [80], check: {url: /}}]";
    apply(&lab.hub, file, "--max-failures 1 --check-timeout 1s")?.success()?;
    assert!(text(&lab.hub.json("change show 1")?, "note")?.contains("not on b"));
    expect_closed(&dropped)
}

#[test]
fn an_abort_says_that_dropped_links_are_open_until_the_next_apply() -> Result<()> {
    let (lab, [_a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let (hub, dropped) = (&lab.hub, [b.tcp(&c, 22)]);
    pause_an_apply(hub)?;
    let aborted = hub.smm("change abort 1")?;
    expect_open(&dropped)?;
    let order = await_order(hub, 1, "aborted")?;
    assert!(text(&order, "note")?.contains("dropped"), "{}", order["note"]);
    for said in [aborted, hub.smm("status")?, hub.host.attempt("smm doctor")?.stdout] {
        assert!(said.contains("dropped"), "{said}");
    }
    assert_eq!(hub.json("status")?["droppedLinks"], 1);

    hub.smm("apply /tmp/policy.yaml --yes")?;
    expect_closed(&dropped)?;
    assert_eq!(hub.json("status")?["droppedLinks"], 0);
    Ok(())
}
