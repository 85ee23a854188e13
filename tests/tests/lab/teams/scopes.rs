//! What an operator with a scope can open, close and see.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::Scene;
use crate::model::steps::{restore, text};

const CARL: &str = "carl --may link --from laptop --to tag:staging --port 22,8000-8009 --max 8h";

#[test]
fn a_link_opens_up_to_the_edges_of_the_scope_and_no_further() -> Result<()> {
    let scene = Scene::new()?;
    let (carl, Scene { laptop, web, db, .. }) = (scene.operator(CARL)?, &scene);
    carl.smm("link add laptop web 22,8009 --for 8h")?;
    carl.smm("link add laptop tag:staging 8000 --for 1m")?;
    expect_open(&[22, 8000, 8009].map(|port| laptop.tcp(web, port)))?;
    carl.expect_forbidden(&[
        "link add laptop web 22",
        "link add laptop web 22 --for 28801s",
        "link extend laptop web 22 --for 9h",
        "link add laptop web 8001,8010 --for 1m",
        "link add laptop web 22/udp --for 1m",
        "link add laptop db 22 --for 1m",
        "link add laptop hub 22 --for 1m",
        "link add laptop * 22 --for 1m",
        "link add db web 22 --for 1m",
        "grant add laptop web 22 --max 1m",
    ])?;
    expect_closed(&[
        laptop.tcp(web, 8001),
        laptop.udp(web, 22),
        laptop.tcp(db, 22),
        db.tcp(web, 22),
    ])
}

#[test]
fn the_right_link_ends_its_own_permit_and_nobody_elses() -> Result<()> {
    let scene = Scene::new()?;
    let (carl, path) = (scene.operator(CARL)?, [scene.laptop.tcp(&scene.web, 22)]);
    carl.smm("link add laptop web 22 --for 1h")?;
    scene.smm("link add laptop web 22 --for 2h")?;
    let permits = scene.lab.hub.list("permit list")?;
    let end = |at: usize| text(&permits[at], "id").map(|id| format!("permit end {id}"));
    carl.expect_forbidden(&[
        &end(1)?,
        "link extend laptop web 22 --for 1m",
        "link disable laptop web 22",
    ])?;
    scene.smm(&end(1)?)?;
    expect_open(&path)?;
    carl.smm(&end(0)?)?;
    expect_closed(&path)
}

#[test]
fn a_refused_cut_touches_no_connection() -> Result<()> {
    let scene = Scene::new()?;
    let paths = [scene.laptop.tcp(&scene.web, 22), scene.web.tcp(&scene.db, 5432)];
    scene.lab.hub.allow(&paths)?;
    let (streams, cutter) =
        (Stream::open_all(&paths)?, scene.operator("cutter --may cut --to tag:staging")?);
    cutter.expect_forbidden(&[
        "link disable web db 5432",
        "link disable --node web --yes",
        "link disable --all --yes",
        "link disable * * all --yes",
        "node quarantine web",
        "node quarantine db",
    ])?;
    streams.iter().try_for_each(Stream::expect_flowing)?;
    cutter.smm("link disable laptop web 22")?;
    streams[0].expect_cut_since(Instant::now())
}

#[test]
fn the_right_cut_opens_nothing() -> Result<()> {
    let scene = Scene::new()?;
    let paths = [scene.laptop.tcp(&scene.web, 22), scene.db.tcp(&scene.prod, 22)];
    scene.lab.hub.allow(&paths)?;
    let oncall = scene.operator("oncall --may approve,cut")?;
    oncall.smm("link disable laptop web 22")?;
    oncall.smm("node quarantine prod-1")?;
    oncall.expect_forbidden(&[
        "link undo laptop web 22 --yes",
        "link release laptop web 22",
        "node release prod-1",
        "node quarantine prod-1 --except-from db",
    ])?;
    expect_closed(&paths)
}

#[test]
fn without_the_right_read_an_operator_sees_its_scope_alone() -> Result<()> {
    let scene = Scene::new()?;
    scene.lab.hub.host.sh(
        "smm link add laptop web 22; smm link add db prod-1 22; smm grant add db prod-1 80 --max 1h
                           smm link disable db prod-1 80; smm operator add someone",
    )?;
    let carl = scene.operator(CARL)?;
    for list in ["link list", "permit list", "node list", "events"] {
        let shown = carl.smm(&format!("{list} --json"))?;
        assert!(
            shown.contains("laptop") && !shown.contains("prod-1") && !shown.contains("someone"),
            "{list}: {shown}"
        );
    }
    for list in ["grant list", "block list", "request list"] {
        assert_eq!(carl.smm(&format!("{list} --json"))?.trim(), "[]");
    }
    carl.expect_forbidden(&[
        "node show prod-1",
        "why db prod-1 22",
        "why laptop * 22",
        "audit",
        "operator list",
    ])?;
    carl.smm("status")?;
    let reader = scene.operator("reader --may read,link --from laptop")?;
    assert!(reader.smm("link list")?.contains("prod-1"));
    Ok(())
}

#[test]
fn a_scope_follows_a_rename_and_does_not_pass_to_a_later_node_of_that_name() -> Result<()> {
    let scene = Scene::new()?;
    let carl = scene.operator(CARL)?;
    scene.smm("node rename laptop notebook")?;
    carl.smm("link add notebook web 22 --for 1m")?;
    scene.smm("node remove notebook --yes")?;
    scene.smm("node add notebook")?;
    carl.expect_forbidden(&["link add notebook web 22 --for 1m", "link add db web 22 --for 1m"])
}

#[test]
fn a_restore_gives_back_no_rights_that_were_taken_away() -> Result<()> {
    let mut scene = Scene::new()?;
    let before = scene.operator("carl")?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    scene.smm("operator revoke carl")?;
    scene.smm(&format!("operator add {CARL}"))?;
    restore(&mut scene.lab, &archive)?;
    before.attempt("link add laptop db 22")?.refusal("revoked").map(drop)
}

#[test]
fn rights_that_make_no_sense_are_refused() -> Result<()> {
    let scene = Scene::new()?;
    let tags = |count: usize| Vec::from_iter((0..count).map(|it| format!("tag:t{it}"))).join(",");
    scene.smm(&format!("operator add most --may link --to {}", tags(100)))?;
    for (options, cause) in [
        ("--may fly", "possible values"),
        ("--to web", "--may"),
        ("--may read --to web", "takes no scope"),
        ("--may link --from laptp", "did you mean \"laptop\""),
        ("--may link --from hub", "cannot be a source"),
        (&format!("--may link --to {}", tags(101)), "1 to 100"),
    ] {
        let outcome = scene.lab.hub.host.attempt(&format!("smm operator add x {options}"))?;
        assert!(!outcome.succeeded() && outcome.stderr.contains(cause), "{outcome:?}");
    }
    Ok(())
}
