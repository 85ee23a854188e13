//! Nobody hands out what they lack: not through an identity, a key, a tag, a node's code or a file.

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};

use super::Scene;

const LEAD: &str = "lead --may admin --from laptop,tag:staging --to tag:staging";

#[test]
fn not_through_an_identity() -> Result<()> {
    let scene = Scene::new()?;
    let lead = scene.operator(&format!("{LEAD} --max 8h"))?;
    scene.lab.hub.host.sh("smm operator add invited; smm operator add auditor --read-only")?;
    scene.operator("boss")?;
    lead.expect_forbidden(&[
        "operator add x",
        "operator add x --may link --from laptop --to tag:staging",
        "operator add x --may link --from laptop --to tag:staging --max 9h",
        "operator add x --may link --from laptop --to db --max 1h",
        "operator add x --may link --to web --max 1h",
        "operator add invited --may link --from laptop --to web --max 1h",
        "operator reenroll boss",
        "operator revoke boss",
        "operator revoke auditor",
        "operator revoke boss --cascade --yes",
    ])?;
    let helper = lead.adds("helper --may link --from laptop --to web --max 1h")?;
    helper.smm("link add laptop web 22 --for 1h")?;
    helper.expect_forbidden(&["operator add y --may link --from laptop --to web --max 1h"])?;
    lead.smm("operator revoke helper").map(drop)
}

#[test]
fn not_through_a_tag() -> Result<()> {
    let scene = Scene::new()?;
    let lead = scene.operator(LEAD)?;
    scene.smm("link add tag:prod db 5432")?;
    lead.expect_forbidden(&[
        "node tag laptop prod",
        "node tag db staging",
        "node untag prod-1 prod",
    ])?;
    lead.smm("node tag laptop staging")?;
    lead.smm("node untag laptop staging")?;
    scene.smm("link add tag:staging db 5432")?;
    expect_open(&[scene.web.tcp(&scene.db, 5432)])?;
    lead.expect_forbidden(&["node tag laptop staging"])?;
    expect_closed(&[scene.laptop.tcp(&scene.db, 5432)])
}

#[test]
fn not_through_a_key_or_a_new_node() -> Result<()> {
    let scene = Scene::new()?;
    let lead = scene.operator(LEAD)?;
    scene.smm("link add db * 9100")?;
    lead.smm("key add own --tag staging")?;
    lead.smm("node add web-2 --tag staging")?;
    lead.expect_forbidden(&[
        "key add k",
        "key add k --tag staging,prod",
        "node add n",
        "node add n --tag prod",
    ])?;
    for given in ["grant add tag:staging db 5432 --max 1m", "link add * prod-1 53"] {
        let scene = Scene::new()?;
        scene.smm(given)?;
        scene
            .operator(LEAD)?
            .expect_forbidden(&["key add k --tag staging", "node add n --tag staging"])?;
    }
    Ok(())
}

#[test]
fn not_through_the_code_of_a_node_that_has_more() -> Result<()> {
    let scene = Scene::new()?;
    let lead = scene.operator(LEAD)?;
    scene.lab.hub.host.sh(
        "smm node add waiting --tag staging; smm link add waiting db 22; smm link add web db 22",
    )?;
    lead.expect_forbidden(&[
        "node replace web --yes",
        "node replace db --yes",
        "node add waiting",
        "node remove db --yes",
        "node rename db web-9",
    ])?;
    expect_open(&[scene.web.tcp(&scene.db, 22)])
}

#[test]
fn a_change_of_tags_that_lifts_a_block_needs_an_admin() -> Result<()> {
    let scene = Scene::new()?;
    let (enroller, path) =
        (scene.operator("enroller --may enrol")?, [scene.web.tcp(&scene.db, 22)]);
    scene.lab.hub.allow(&path)?;
    scene.operator("boss")?.apply("never: [{from: tag:staging, to: db}]", "")?.success()?;
    enroller.expect_forbidden(&["node untag web staging"])?;
    expect_closed(&path)?;
    enroller.smm("node untag prod-1 prod")?;
    scene.smm("node untag web staging")?;
    expect_open(&path)
}

#[test]
fn not_through_a_file() -> Result<()> {
    let scene = Scene::new()?;
    let team = scene.operator("team --may apply --from laptop --to tag:staging --max 8h")?;
    let soon = smm_model::Time::now() + std::time::Duration::from_hours(7);
    team.apply(
        &format!("name: team\nlinks: [{{from: laptop, to: web, port: 22, until: {soon}}}]"),
        "",
    )?
    .success()?;
    for (entries, options) in [
        ("links: [{from: laptop, to: web, port: 22}]".to_owned(), ""),
        (format!("links: [{{from: laptop, to: db, port: 22, until: {soon}}}]"), ""),
        (format!("links: [{{from: laptop, to: '*', port: 22, until: {soon}}}]"), ""),
        ("grants: [{from: laptop, to: web, port: 22, max: 1m}]".to_owned(), ""),
        (format!("grants: [{{from: laptop, to: db, port: 22, max: 1m, until: {soon}}}]"), ""),
        ("never: [{from: laptop, to: web}]".to_owned(), ""),
        ("links: []".to_owned(), "--prune"),
    ] {
        let outcome =
            team.apply(&format!("name: team\n{entries}"), &format!("{options} --json"))?;
        assert_eq!(outcome.json()?["type"], "urn:smm:forbidden", "{entries}");
    }
    team.expect_forbidden(&["rollout restart x.service --nodes web --yes"])?;
    expect_open(&[scene.laptop.tcp(&scene.web, 22)])?;
    expect_closed(&[scene.laptop.tcp(&scene.db, 22)])
}
