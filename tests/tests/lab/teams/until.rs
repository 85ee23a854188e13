//! Entries of a file that have an end.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{sleep_until, slowed};
use smm_model::Time;

use super::Scene;
use crate::model::steps::{apply, plan};

/// A moment that is just far enough ahead to probe a Link, and when the kernel must have noticed it.
pub fn soon() -> (Time, Instant) {
    let time = slowed(Duration::from_secs(5));
    (Time::now() + time, Instant::now() + time + Duration::from_secs(1))
}

fn to(target: &str, until: Time) -> String {
    format!("{{from: laptop, to: '{target}', port: 22, until: {until}}}")
}

#[test]
fn an_entry_ends_on_time_with_every_process_dead_and_no_apply_reopens_it() -> Result<()> {
    let mut scene = Scene::new()?;
    let (until, over) = soon();
    let file = format!("links: [{}, {}]", to("db", until), to("tag:prod", until));
    apply(&scene.lab.hub, &file, "")?.success()?;
    scene.smm("node tag web prod")?;
    let paths = [&scene.db, &scene.prod, &scene.web].map(|target| scene.laptop.tcp(target, 22));
    let streams = Stream::open_all(&paths)?;
    scene.lab.hub.kill_daemons();
    streams.iter().try_for_each(|stream| stream.expect_cut_since(over))?;
    scene.lab.hub.start()?;
    let planned = plan(&scene.lab.hub, &file, "--detailed-exitcode")?;
    assert!(planned.succeeded() && planned.stderr.contains("`until` has passed"), "{planned:?}");
    apply(&scene.lab.hub, &file, "")?.success()?;
    expect_closed(&paths)
}

#[test]
fn a_new_end_is_planned_and_reaches_the_kernel_without_a_cut() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, path) = (&scene.lab.hub, scene.laptop.tcp(&scene.db, 22));
    apply(hub, "links: [{from: laptop, to: db, port: 22}]", "")?.success()?;
    let (stream, (until, over)) = (Stream::open(&path)?, soon());
    let applied = apply(hub, &format!("links: [{}]", to("db", until)), "")?.success()?;
    assert!(applied.contains("~ end") && applied.contains("changed=1"), "{applied}");
    stream.expect_flowing()?;
    stream.expect_cut_since(over)
}

#[test]
fn a_node_that_loses_a_tag_falls_back_to_the_end_of_its_own_entry() -> Result<()> {
    let scene = Scene::new()?;
    let (until, over) = soon();
    let file = format!(
        "links: [{}, {}, {{from: laptop, to: tag:prod, port: 22}}]",
        to("db", until),
        to("prod-1", until)
    );
    apply(&scene.lab.hub, &file, "")?.success()?;
    scene.lab.hub.host.sh("smm node untag prod-1 prod; smm node tag db prod")?;
    let (lost, gained) = ([scene.laptop.tcp(&scene.prod, 22)], [scene.laptop.tcp(&scene.db, 22)]);
    expect_open(&lost)?;
    sleep_until(over);
    expect_closed(&lost)?;
    expect_open(&gained)?;
    scene.smm("node untag db prod")?;
    expect_closed(&gained)
}

#[test]
fn an_end_is_at_most_365_days_ahead() -> Result<()> {
    let scene = Scene::new()?;
    let file =
        |minutes| format!("links: [{}]", to("db", Time::now() + Duration::from_mins(minutes)));
    plan(&scene.lab.hub, &file(365 * 24 * 60 + 1), "")?.refusal("365 days")?;
    apply(&scene.lab.hub, &file(365 * 24 * 60), "")?.success()?;
    expect_open(&[scene.laptop.tcp(&scene.db, 22)])?;
    plan(&scene.lab.hub, "links: [{from: laptop, to: db, port: 22, until: 31/01/2030}]", "")?
        .refusal("like 2030-01-31")
        .map(drop)
}
