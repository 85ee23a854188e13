//! `never` rules.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::Scene;
use crate::model::steps::{apply, attempt, await_order, plan, restore};

const RULE: &str =
    "name: security\nnever:\n  - {from: tag:staging, to: tag:prod, reason: audit 7}\n";
const NO_RULE: &str = "name: security\nnever: []";

#[test]
fn a_rule_cuts_every_kind_of_permit_and_lifting_it_opens_them_again() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, Scene { web, prod, .. }) = (&scene.lab.hub, &scene);
    hub.host.sh("smm link add web prod-1 22; smm link add '*' prod-1 20000-30000")?;
    apply(hub, "links: [{from: web, to: prod-1, port: 80}]", "")?.success()?;
    let paths = [22, 80, 25_000].map(|port| web.tcp(prod, port));
    let (streams, other) = (Stream::open_all(&paths)?, Stream::open(&scene.db.tcp(prod, 25_000))?);
    assert!(plan(hub, RULE, "")?.success()?.contains("closes 3 Links now"));
    apply(hub, RULE, "")?.success()?;
    let closed = Instant::now();
    streams.iter().try_for_each(|stream| stream.expect_cut_since(closed))?;
    other.expect_no_loss()?;
    hub.host.sh("smm link release --all --yes; smm link undo --all --yes")?;
    expect_closed(&paths)?;
    apply(hub, NO_RULE, "")?.success()?;
    expect_open(&paths)
}

#[test]
fn nobody_gets_a_new_permit_under_a_rule_and_why_names_it() -> Result<()> {
    let mut scene = Scene::new()?;
    let (agent, _) = scene.lab.add_agent("build")?;
    let hub = &scene.lab.hub;
    hub.host.sh("smm node tag build staging; smm grant add '*' prod-1 22 --max 1h")?;
    apply(hub, RULE, "")?.success()?;
    for command in [
        "link add web prod-1 22",
        "link add tag:staging prod-1 all",
        "grant add web prod-1 22 --max 1m",
    ] {
        attempt(hub, command)?.refusal("never tag:staging -> tag:prod")?;
    }
    agent.attempt("request prod-1 22 --for 1m")?.refusal("never")?;
    assert!(attempt(hub, "link add * prod-1 22")?.stderr.contains("a part stays closed"));
    assert!(
        plan(hub, "links: [{from: web, to: prod-1, port: 80}]", "")?.success()?.contains("! never")
    );
    let why = attempt(hub, "why web prod-1 22 --json")?.json()?;
    assert_eq!(why["cause"], "never-rule");
    let detail = why["detail"].to_string();
    assert!(
        ["tag:staging -> tag:prod", "security", "audit 7"].iter().all(|it| detail.contains(it)),
        "{detail}"
    );
    expect_open(&[scene.db.tcp(&scene.prod, 22)])?;
    expect_closed(&[scene.web.tcp(&scene.prod, 22)])
}

#[test]
fn a_rule_follows_tags_and_can_take_ports_out_of_a_wide_link() -> Result<()> {
    let scene = Scene::new()?;
    let [ssh, other] = [22, 80].map(|port| scene.laptop.tcp(&scene.prod, port));
    scene.smm("link add laptop prod-1 all")?;
    apply(&scene.lab.hub, "never: [{from: tag:staging, to: tag:prod, ports: [20-23]}]", "")?
        .success()?;
    let (cut, kept) = (Stream::open(&ssh)?, Stream::open(&other)?);
    scene.smm("node tag laptop staging")?;
    cut.expect_cut_since(Instant::now())?;
    kept.expect_no_loss()
}

#[test]
fn a_rule_outlives_a_crash_a_restore_a_rename_and_its_node() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = [scene.laptop.tcp(&scene.db, 22)];
    scene.smm("link add * db 22")?;
    expect_open(&path)?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    apply(&scene.lab.hub, "never: [{from: laptop, to: db}]", "")?.success()?;
    restore(&mut scene.lab, &archive)?;
    scene.smm("node rename laptop notebook")?;
    scene.lab.hub.kill_daemons();
    scene.lab.hub.start()?;
    scene.lab.reconnect_nodes()?;
    expect_open(&[scene.web.tcp(&scene.db, 22)])?;
    expect_closed(&path)?;
    scene.smm("node remove notebook --yes")?;
    expect_closed(&[scene.lab.join("notebook")?.tcp(&scene.db, 22)])
}

#[test]
fn a_rule_applies_at_once_in_an_order_and_goes_with_its_rollback() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, path) = (&scene.lab.hub, [scene.web.tcp(&scene.prod, 22)]);
    hub.allow(&path)?;
    let file = format!("{RULE}links: [{{from: [laptop, web], to: db, port: 80}}]");
    apply(hub, &file, "--batches 2 --pause manual --detach")?.success()?;
    expect_closed(&path)?;
    await_order(hub, 1, "paused")?;
    hub.smm("change rollback 1")?;
    expect_open(&path)
}

#[test]
fn a_team_cannot_lift_anothers_rule() -> Result<()> {
    let scene = Scene::new()?;
    apply(&scene.lab.hub, RULE, "")?.success()?;
    let team = scene.operator("team --may apply,cut,link --from tag:staging")?;
    team.apply(NO_RULE, "")?.refusal("needs the right admin")?;
    team.apply("name: team\nlinks: [{from: web, to: prod-1, port: 22}]", "")?.success()?;
    expect_closed(&[scene.web.tcp(&scene.prod, 22)])
}

#[test]
fn the_files_tests_take_its_rules_into_account() -> Result<()> {
    let scene = Scene::new()?;
    let file = |source: &str, verdict: &str| {
        format!(
            "{RULE}links: [{{from: '*', to: prod-1, port: 22}}]\ntests: [{{from: {source}, to: prod-1, port: 22, expect: {verdict}}}]"
        )
    };
    plan(&scene.lab.hub, &file("web", "deny"), "")?.success()?;
    plan(&scene.lab.hub, &file("web", "allow"), "")?.refusal("`never` has")?;
    plan(&scene.lab.hub, &file("db", "deny"), "")?.refusal("should be denied").map(drop)
}

#[test]
fn a_restore_takes_no_node_out_from_under_a_rule() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = [scene.laptop.tcp(&scene.prod, 22)];
    scene.lab.hub.allow(&path)?;
    apply(&scene.lab.hub, RULE, "")?.success()?;
    expect_open(&path)?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    scene.smm("node tag laptop staging")?;
    restore(&mut scene.lab, &archive)?;
    scene.lab.reconnect_nodes()?;
    expect_closed(&path)
}

#[test]
fn a_rule_does_not_move_to_another_node_that_takes_a_former_name() -> Result<()> {
    let scene = Scene::new()?;
    apply(&scene.lab.hub, "never: [{from: laptop, to: db}]", "")?.success()?;
    scene.smm("node rename laptop notebook")?;
    for command in ["node add laptop", "node rename web laptop"] {
        attempt(&scene.lab.hub, command)?.refusal("its former name")?;
    }
    scene.smm("node rename notebook laptop").map(drop)
}

#[test]
fn giving_a_tag_that_a_rule_names_is_a_cut_and_says_so() -> Result<()> {
    let scene = Scene::new()?;
    scene.smm("link add laptop prod-1 22")?;
    apply(&scene.lab.hub, RULE, "")?.success()?;
    let enroller = scene.operator("enroller --may enrol --from laptop,tag:staging --to db")?;
    enroller.expect_forbidden(&["node tag laptop staging"])?;
    assert!(scene.smm("node tag laptop staging")?.contains("1 Link closed"));
    assert!(scene.smm("node untag laptop staging")?.contains("1 Link opened"));
    Ok(())
}

#[test]
fn an_allow_test_fails_under_another_files_rule() -> Result<()> {
    let scene = Scene::new()?;
    apply(&scene.lab.hub, RULE, "")?.success()?;
    let file = "links: [{from: web, to: prod-1, port: 22}]\ntests: [{from: web, to: prod-1, port: 22, expect: allow}]";
    plan(&scene.lab.hub, file, "")?.refusal("the policy file security").map(drop)
}
