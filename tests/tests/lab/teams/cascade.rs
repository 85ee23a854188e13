//! `smm operator revoke --cascade`

use std::time::Instant;

use anyhow::Result;
use smm_lab::Agent;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::{Operator, Scene};
use crate::model::steps::{apply, attempt, await_order, restore, text};

const CASCADE: &str = "operator revoke carl --cascade --yes";

#[test]
fn it_shows_and_then_ends_what_they_opened_and_leaves_the_rest() -> Result<()> {
    let scene = Scene::new()?;
    let (carl, Scene { laptop, web, db, prod, .. }) = (scene.operator("carl")?, &scene);
    for command in [
        "link add laptop web 22,23",
        "link add laptop tag:prod 80",
        "grant add laptop db 22 --max 1h",
        "key add spare",
    ] {
        carl.smm(command)?;
    }
    carl.apply("name: own\nlinks: [{from: laptop, to: [db, tag:prod], port: 443}]", "")?
        .success()?;
    scene.smm("link add laptop web 23")?;
    let paths =
        [laptop.tcp(web, 22), laptop.tcp(prod, 80), laptop.tcp(db, 443), laptop.tcp(prod, 443)];
    let (streams, kept) = (Stream::open_all(&paths)?, Stream::open(&laptop.tcp(web, 23))?);

    let shown = scene.smm("operator revoke carl --cascade --dry-run")?;
    for effect in [
        "close laptop -> web tcp/22",
        "close laptop -> prod-1 tcp/443",
        "remove the grant",
        "revoke the key spare",
        "revoke the login of carl",
    ] {
        assert!(shown.contains(effect), "{effect}: {shown}");
    }
    attempt(&scene.lab.hub, "operator revoke carl --cascade")?.refusal("--yes")?;
    streams.iter().try_for_each(Stream::expect_flowing)?;

    assert!(scene.smm(CASCADE)?.contains("4 Links closed"));
    let ended = Instant::now();
    streams.iter().try_for_each(|stream| stream.expect_cut_since(ended))?;
    kept.expect_no_loss()?;
    scene.smm("node tag web prod")?;
    expect_closed(&[laptop.tcp(web, 80), laptop.tcp(web, 443)])?;
    assert!(scene.lab.hub.list("grant list")?.is_empty());
    assert!(scene.smm(CASCADE)?.contains("nothing changed"));
    Ok(())
}

#[test]
fn it_follows_the_operators_that_they_added_even_through_one_that_is_revoked() -> Result<()> {
    let scene = Scene::new()?;
    let (carl, path) = (scene.operator("carl")?, [scene.laptop.tcp(&scene.db, 22)]);
    let (second, colleague) = (carl.adds("first")?.adds("second")?, carl.adds("colleague")?);
    second.smm("link add laptop db 22")?;
    carl.smm("operator revoke first")?;
    expect_open(&path)?;
    colleague.smm(CASCADE)?;
    expect_closed(&path)?;
    second.attempt("whoami")?.refusal("revoked")?;
    colleague.smm("whoami").map(drop)
}

#[test]
fn it_ends_the_requests_that_they_approved() -> Result<()> {
    let mut scene = Scene::new()?;
    let (agent, node) = scene.lab.add_agent("build")?;
    let asked = agent.attempt("request web 22 --for 1h --json")?.json()?;
    scene
        .operator("carl --may approve")?
        .smm(&format!("request approve {}", text(&asked, "id")?))?;
    let stream = Stream::open(&node.tcp(&scene.web, 22))?;
    scene.smm(CASCADE)?;
    stream.expect_cut_since(Instant::now())
}

#[test]
fn it_stops_the_nodes_and_tags_that_they_handed_out_unless_told_to_keep_them() -> Result<()> {
    let mut scene = Scene::new()?;
    let (carl, mut agents) = (scene.operator("carl --may enrol")?, Vec::new());
    scene.smm("link add tag:prod db 5432")?;
    carl.smm("node tag laptop prod")?;
    let mut paths = vec![scene.laptop.tcp(&scene.db, 5432)];
    for (name, command) in [("by-code", "node add by-code"), ("by-key", "key add k")] {
        let mut agent = Agent::install(scene.lab.add_host(name)?)?;
        agent.host.feed(&mut agent.command("join"), &carl.smm(command)?)?.success()?;
        scene.smm(&format!("link add {name} db 22"))?;
        paths.push(agent.connect(&scene.lab.hub)?.tcp(&scene.db, 22));
        agents.push(agent);
    }
    scene.smm(&format!("{CASCADE} --keep-nodes"))?;
    expect_open(&paths)?;
    scene.smm(CASCADE)?;
    expect_closed(&paths)?;
    expect_open(&[scene.prod.tcp(&scene.db, 5432)])
}

#[test]
fn neither_an_undo_nor_a_restore_brings_back_what_it_ended() -> Result<()> {
    let mut scene = Scene::new()?;
    let carl = scene.operator("carl")?;
    carl.smm("link add laptop db 22,23")?;
    carl.apply("links: [{from: laptop, to: tag:prod, port: 22}]", "")?.success()?;
    let paths = [
        scene.laptop.tcp(&scene.db, 22),
        scene.laptop.tcp(&scene.db, 23),
        scene.laptop.tcp(&scene.prod, 22),
    ];
    expect_open(&paths)?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    scene.smm("link disable laptop db 23")?;
    scene.smm(CASCADE)?;
    scene.smm("link undo laptop db 23 --yes")?;
    expect_closed(&paths)?;
    restore(&mut scene.lab, &archive)?;
    scene.lab.reconnect_nodes()?;
    scene.smm("node tag web prod")?;
    expect_closed(&[&paths[..], &[scene.laptop.tcp(&scene.web, 22)]].concat())
}

#[test]
fn a_rollback_does_not_bring_back_their_files_grant() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, grant) = (&scene.lab.hub, "grants: [{from: laptop, to: db, port: 22, max: 1h}]");
    scene.operator("carl")?.apply(grant, "")?.success()?;
    let more = format!("{grant}\nlinks: [{{from: [laptop, web], to: db, port: 80}}]");
    apply(hub, &more, "--batches 2 --pause manual --detach")?.success()?;
    await_order(hub, 1, "paused")?;
    scene.smm(CASCADE)?;
    scene.smm("change rollback 1")?;
    assert!(hub.list("grant list")?.is_empty());
    Ok(())
}

#[test]
fn it_removes_the_notifications_that_they_set_up() -> Result<()> {
    let scene = Scene::new()?;
    scene
        .operator("carl")?
        .smm("notify add own --url http://127.0.0.1:9/hook --on request.pending")?;
    assert!(scene.smm(CASCADE)?.contains("removed the notifications to own"));
    assert!(scene.lab.hub.list("notify list")?.is_empty());
    Ok(())
}

#[test]
fn it_ends_a_device_that_they_added_to_another_operator() -> Result<()> {
    let scene = Scene::new()?;
    let (carl, alice) = (scene.operator("carl")?, scene.operator("alice")?);
    let spare =
        super::Operator::on(&scene.desk, "spare", &carl.smm("device add spare --operator alice")?)?;
    spare.smm("whoami")?;
    scene.smm(CASCADE)?;
    spare.attempt("whoami")?.refusal("revoked")?;
    alice.smm("whoami").map(drop)
}

#[test]
fn an_operator_does_not_leave_it_by_a_new_login_or_by_being_added_again() -> Result<()> {
    let scene = Scene::new()?;
    let (mal, path) = (scene.operator("carl")?.adds("mal")?, [scene.laptop.tcp(&scene.db, 22)]);
    let mal = Operator::on(&mal.host, "mal-2", &mal.smm("operator reenroll mal")?)?;
    let friend = mal.adds("friend")?;
    friend.smm("operator revoke mal")?;
    let mal = Operator::on(&mal.host, "mal-3", &friend.smm("operator add mal")?)?;
    mal.smm("link add laptop db 22")?;
    expect_open(&path)?;
    scene.smm(CASCADE)?;
    expect_closed(&path)?;
    [mal, friend].iter().try_for_each(|it| it.attempt("whoami")?.refusal("revoked").map(drop))
}

#[test]
fn it_ends_the_login_that_they_gave_a_colleague_and_not_the_colleagues_work() -> Result<()> {
    let scene = Scene::new()?;
    let (alice, carl) = (scene.operator("alice")?, scene.operator("carl")?);
    let (bob, path) = (alice.adds("bob")?, [scene.laptop.tcp(&scene.db, 22)]);
    alice.smm("link add laptop db 22")?;
    let again = Operator::on(&carl.host, "again", &carl.smm("operator reenroll alice")?)?;
    scene.smm(CASCADE)?;
    again.attempt("whoami")?.refusal("revoked")?;
    bob.smm("whoami")?;
    expect_open(&path)
}

#[test]
fn it_follows_a_device_that_they_added_through_a_rotation_and_to_its_own_devices() -> Result<()> {
    let scene = Scene::new()?;
    let (alice, carl) = (scene.operator("alice")?, scene.operator("carl")?);
    let spare = Operator::on(&carl.host, "spare", &carl.smm("device add spare --operator alice")?)?;
    let rotated = Operator::on(&carl.host, "rotated", &spare.smm("device rotate")?)?;
    let third = Operator::on(&carl.host, "third", &rotated.smm("device add third")?)?;
    let said = attempt(&scene.lab.hub, CASCADE)?;
    assert!(said.stderr.contains("what was done as alice on third"), "{said:?}");
    for login in [spare, rotated, third] {
        login.attempt("whoami")?.refusal("revoked")?;
    }
    alice.smm("whoami").map(drop)
}
