//! Several policy files on one hub.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::Scene;
use crate::model::steps::{apply, attempt, await_order, plan, restore};

fn file(name: &str, target: &str, ports: &str) -> String {
    format!("name: {name}\nlinks: [{{from: [laptop, db], to: '{target}', ports: [{ports}]}}]")
}

#[test]
fn teams_apply_their_own_files_and_cannot_replace_each_others() -> Result<()> {
    let scene = Scene::new()?;
    let shop = scene.operator("shop --may apply --to tag:staging")?;
    let bank = scene.operator("bank --may apply --to tag:prod")?;
    shop.apply(&file("shop", "tag:staging", "22"), "")?.success()?;
    bank.apply(&file("bank", "prod-1", "22"), "")?.success()?;
    let (ours, theirs) =
        ([scene.laptop.tcp(&scene.web, 22)], Stream::open(&scene.laptop.tcp(&scene.prod, 22))?);
    expect_open(&ours)?;
    shop.apply("name: bank\nlinks: []", "")?.refusal("may not")?;
    shop.apply("name: Shop\nlinks: []", "")?.success()?;
    apply(&scene.lab.hub, "links: []", "--prune")?.success()?;
    expect_closed(&ours)?;
    theirs.expect_no_loss()
}

#[test]
fn a_link_that_two_files_name_stays_open_until_both_have_dropped_it() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, path) = (&scene.lab.hub, scene.laptop.tcp(&scene.web, 22));
    apply(hub, &file("one", "web", "22"), "")?.success()?;
    apply(hub, &file("two", "tag:staging", "22"), "")?.success()?;
    let stream = Stream::open(&path)?;
    apply(hub, "name: one\nlinks: []", "")?.success()?;
    stream.expect_no_loss()?;
    assert!(attempt(hub, "why laptop web 22")?.stdout.contains("the policy file two"));
    apply(hub, "name: two\nlinks: []", "")?.success()?;
    expect_closed(&[path])
}

#[test]
fn one_files_order_and_rollback_leave_another_file_alone() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, Scene { laptop, web, db, prod, .. }) = (&scene.lab.hub, &scene);
    apply(hub, &file("one", "web", "22"), "")?.success()?;
    apply(hub, &file("two", "prod-1", "22"), "")?.success()?;
    plan(hub, &file("two", "prod-1", "23"), "--out /tmp/saved")?.success()?;
    apply(hub, &file("one", "web", "23"), "--batches 2 --pause manual --detach")?.success()?;
    await_order(hub, 1, "paused")?;
    hub.smm("apply /tmp/saved")?;
    apply(hub, &file("one", "web", "24"), "")?.refusal("still applying this file")?;
    hub.smm("change rollback 1")?;
    expect_open(&[laptop.tcp(web, 22), db.tcp(web, 22), laptop.tcp(prod, 23)])?;
    expect_closed(&[laptop.tcp(web, 23), db.tcp(web, 23), laptop.tcp(prod, 22)])
}

#[test]
fn a_plan_previews_going_back_to_a_revision() -> Result<()> {
    let scene = Scene::new()?;
    let hub = &scene.lab.hub;
    for text in [file("one", "web", "22"), file("two", "prod-1", "80"), file("one", "web", "23")] {
        apply(hub, &text, "")?.success()?;
    }
    let shown = hub.smm("plan --revision 1")?;
    assert!(
        shown.contains("From revision 3 of the file one: 2 to open, 0 to adopt, 2 to close"),
        "{shown}"
    );
    expect_closed(&[scene.laptop.tcp(&scene.web, 22)])
}

#[test]
fn a_restore_does_not_revive_an_entry_behind_another_files() -> Result<()> {
    let mut scene = Scene::new()?;
    for name in ["one", "two"] {
        apply(&scene.lab.hub, &file(name, "web", "22"), "")?.success()?;
    }
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    apply(&scene.lab.hub, "name: one\nlinks: []", "")?.success()?;
    restore(&mut scene.lab, &archive)?;
    scene.lab.reconnect_nodes()?;
    let path = [scene.laptop.tcp(&scene.web, 22)];
    expect_open(&path)?;
    apply(&scene.lab.hub, "name: two\nlinks: []", "")?.success()?;
    expect_closed(&path)
}

#[test]
fn a_hub_holds_100_files_and_an_empty_one_makes_room() -> Result<()> {
    let (lab, []) = smm_lab::Lab::with_nodes([])?;
    lab.hub
        .host
        .sh("for n in $(seq 100); do echo \"{name: f$n, never: {from: tag:a, to: tag:b}}\" | smm apply - --yes; done")?;
    apply(&lab.hub, "name: f101\nlinks: []", "")?.refusal("at most 100 policy files")?;
    apply(&lab.hub, "name: f100\nlinks: [] ", "")?.success()?;
    apply(&lab.hub, "name: f101\nlinks: []", "")?.success().map(drop)
}

#[test]
fn a_plan_fails_where_the_apply_would_and_shows_nothing_outside_the_scope() -> Result<()> {
    let scene = Scene::new()?;
    apply(&scene.lab.hub, &file("default", "prod-1", "22"), "")?.success()?;
    let shop = scene.operator("shop --may apply --to tag:staging")?;
    for (text, cause) in
        [(file("shop", "*", "22"), "may not open"), ("links: []".into(), "a `name:` of its own")]
    {
        shop.host.write("/tmp/policy.yaml", &text)?;
        shop.attempt("plan /tmp/policy.yaml")?.refusal(cause)?;
    }
    Ok(())
}

#[test]
fn a_team_can_drop_its_entry_for_a_node_that_has_left_its_scope() -> Result<()> {
    let scene = Scene::new()?;
    let (shop, path) =
        (scene.operator("shop --may apply --to tag:staging")?, [scene.laptop.tcp(&scene.web, 22)]);
    shop.apply(&file("shop", "web", "22"), "")?.success()?;
    scene.smm("node untag web staging")?;
    expect_open(&path)?;
    assert_eq!(scene.smm("policy export")?.trim(), "links: []");
    shop.apply("name: shop\nlinks: []", "")?.success()?;
    expect_closed(&path)
}
