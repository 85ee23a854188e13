//! Each permit has one owner and its own end.

use std::time::Instant;

use anyhow::{Context, Result};
use smm_lab::Lab;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::steps::{A_TO_B, Job, Login, NO_LINKS, apply, attempt, briefly, outwait, text};

#[test]
fn an_operators_permit_outlives_the_files_entry() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    apply(&lab.hub, A_TO_B, "")?.success()?;
    lab.hub.allow(&path)?;
    let stream = Stream::open(&path[0])?;
    apply(&lab.hub, NO_LINKS, "")?.success()?;
    stream.expect_no_loss()
}

#[test]
fn a_timed_link_that_the_file_also_wants_does_not_expire() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm(&format!("link add a b 22 {}", briefly()))?;
    apply(&lab.hub, A_TO_B, "")?.success()?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    outwait();
    stream.expect_no_loss()
}

#[test]
fn a_job_keeps_its_connection_when_the_files_entry_is_removed() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    let path = [a.tcp(&b, 22)];
    apply(&lab.hub, A_TO_B, "")?.success()?;
    let job = Job::start(&lab.hub, &agent, &path[0])?;
    let stream = Stream::open(&path[0])?;
    apply(&lab.hub, NO_LINKS, "")?.success()?;
    stream.expect_no_loss()?;
    job.finish()?;
    expect_closed(&path)
}

#[test]
fn adding_ones_own_permanent_link_for_a_time_gives_it_that_end() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    lab.hub.smm(&format!("link add a b 22 {}", briefly()))?;
    outwait();
    expect_closed(&path)
}

#[test]
fn an_add_says_whose_permit_outlasts_it_and_until_when() -> Result<()> {
    let (lab, [a, _b]) = Lab::with_nodes(["a", "b"])?;
    let alice = Login::new(&lab.hub, &a.host, "alice")?;
    let hers = alice.attempt("link add a b 22 --for 8h --json")?.json()?;
    let (minute, _) = text(&hers, "expiresAt")?.rsplit_once(':').context("no time")?;
    let added = attempt(&lab.hub, "link add a b 22 --for 30m --json")?;
    assert!(added.stderr.contains("alice") && added.stderr.contains(minute), "{added:?}");
    assert_eq!(added.json()?["expiresAt"], hers["expiresAt"]);
    Ok(())
}

#[test]
fn a_shortening_extend_ends_a_jobs_access_too() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    let path = [a.tcp(&b, 22)];
    let job = Job::start(&lab.hub, &agent, &path[0])?;
    expect_open(&path)?;
    lab.hub.smm(&format!("link extend a b 22 {}", briefly()))?;
    outwait();
    expect_closed(&path)?;
    assert_eq!(lab.hub.list("request list --history")?[0]["state"], "revoked");
    job.finish()
}

#[test]
fn ending_one_permit_leaves_the_link_to_the_others() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    let (hub, path) = (&lab.hub, a.tcp(&b, 22));
    let jobs = [Job::start(hub, &agent, &path)?, Job::start(hub, &agent, &path)?];
    let permits = hub.list("permit list --node a")?;
    assert_eq!(permits.len(), 2);
    let end = |at: usize| hub.smm(&format!("permit end {}", text(&permits[at], "id")?));

    let stream = Stream::open(&path)?;
    assert!(end(0)?.contains("is still open"));
    assert!(end(0)?.contains("nothing changed"));
    stream.expect_no_loss()?;
    let stream = Stream::open(&path)?;
    end(1)?;
    stream.expect_cut_since(Instant::now())?;
    assert!(hub.list("grant list")?[0]["suspendedBy"].is_null());
    jobs.into_iter().try_for_each(Job::finish)
}

#[test]
fn ending_the_files_permit_holds_its_link_until_a_release() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    apply(&lab.hub, A_TO_B, "")?.success()?;
    expect_open(&path)?;
    attempt(&lab.hub, "permit end file:a:b:tcp:23")?.refusal("permit")?;
    lab.hub.smm("permit end file:a:b:tcp:22")?;
    apply(&lab.hub, A_TO_B, "")?.success()?;
    expect_closed(&path)?;
    lab.hub.smm("link release a b 22")?;
    expect_open(&path)
}
