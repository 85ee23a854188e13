//! Tags and `*`, wherever a node is named.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;
use smm_lab::probe::{Connection, End, Path, Stream, expect_closed, expect_open};

use crate::model::steps::{
    Job, apply, attempt, await_order, briefly, outwait, plan, post, restore,
};
use crate::orders::scene::Scene;

const WEB_TO_DB: &str = "links: [{from: tag:web, to: db, ports: [5432]}]";

/// Two nodes with the tag `web`, and their paths to `db`, which are not open yet.
fn two_webs() -> Result<(Lab, [Path; 2])> {
    let (lab, [one, two, db]) = Lab::with_nodes(["web-1", "web-2", "db"])?;
    lab.hub.smm("node tag web-1 web,prod")?;
    lab.hub.smm("node tag web-2 web")?;
    Ok((lab, [one.tcp(&db, 5432), two.tcp(&db, 5432)]))
}

fn permitted() -> Result<(Lab, [Path; 2])> {
    let (lab, paths) = two_webs()?;
    lab.hub.smm("link add tag:web db 5432")?;
    expect_open(&paths).map(|()| (lab, paths))
}

fn filed() -> Result<(Lab, [Path; 2])> {
    let (lab, paths) = two_webs()?;
    apply(&lab.hub, WEB_TO_DB, "")?.success()?;
    expect_open(&paths).map(|()| (lab, paths))
}

fn newcomer(lab: &mut Lab, db: &Path) -> Result<[Path; 1]> {
    let node = lab.join("web-3")?;
    lab.hub.smm("node tag web-3 web").map(|_| [node.tcp(&db.target, 5432)])
}

#[test]
fn a_node_has_its_links_when_it_gets_the_tag_and_is_cut_when_it_loses_it() -> Result<()> {
    for scene in [permitted, filed] {
        let (mut lab, paths) = scene()?;
        let [new] = newcomer(&mut lab, &paths[0])?;
        assert_eq!(lab.hub.policy(&new)?["actualState"], "Active");
        let (stream, silent, bystander) =
            (Stream::open(&new)?, Connection::open(&new)?, Stream::open(&paths[0])?);
        lab.hub.smm("node untag web-3 web")?;
        stream.expect_cut_since(Instant::now())?;
        bystander.expect_flowing()?;
        lab.hub.smm("node tag web-3 web")?;
        expect_open(&[new])?;
        silent.expect_both_reset(End::Client)?;
    }
    Ok(())
}

#[test]
fn losing_a_tag_leaves_what_another_permit_opens() -> Result<()> {
    let (lab, [one, _]) = two_webs()?;
    lab.hub.smm("link add tag:web db all")?;
    lab.hub.smm("link add tag:prod db 5432")?;
    let (kept, lost) = (Stream::open(&one)?, Stream::open(&one.source.tcp(&one.target, 80))?);
    lab.hub.smm("node untag web-1 web")?;
    lost.expect_cut_since(Instant::now())?;
    kept.expect_flowing()
}

#[test]
fn a_tags_nodes_are_cut_with_a_damaged_database() -> Result<()> {
    for command in
        ["link disable tag:web db 5432", "node quarantine tag:web", "node untag web-1 web"]
    {
        let (mut lab, paths) = permitted()?;
        let stream = Stream::open(&paths[0])?;
        lab.hub.terminate_control()?;
        lab.hub.host.sh(
            "dd if=/dev/urandom of=/var/lib/smm/control/control.db bs=4k count=4 conv=notrunc",
        )?;
        lab.hub.start_control()?;
        let said = attempt(&lab.hub, command)?;
        stream
            .expect_cut_since(Instant::now())
            .map_err(|error| error.context(format!("{said:?}")))?;
    }
    Ok(())
}

#[test]
fn a_star_is_every_node_and_not_the_hub() -> Result<()> {
    let (mut lab, [prom, a]) = Lab::with_nodes(["prom", "a"])?;
    let to_hub = [prom.tcp(&lab.hub.node, 9100)];
    lab.hub.smm("link add prom * 9100")?;
    lab.hub.allow(&to_hub)?;
    expect_open(&to_hub)?;
    lab.hub.disable(&to_hub)?;
    lab.hub.smm("link add prom * 9100 --reason again")?;
    let late = lab.join("late")?;
    expect_open(&[prom.tcp(&a, 9100), prom.tcp(&late, 9100)])?;
    expect_closed(&to_hub)
}

#[test]
fn disabling_one_pair_closes_just_that_until_it_is_released() -> Result<()> {
    for scene in [permitted, filed] {
        let (lab, [one, two]) = scene()?;
        let (doomed, kept, one) = (Stream::open(&one)?, Stream::open(&two)?, [one]);
        lab.hub.disable(&one)?;
        doomed.expect_cut_since(Instant::now())?;
        for line in ["node untag web-1 web", "node tag web-1 web", "reconcile"] {
            lab.hub.smm(line)?;
        }
        expect_closed(&one)?;
        assert!(
            attempt(&lab.hub, "why web-1 db 5432")?
                .stdout
                .contains("smm link release web-1 db 5432")
        );
        lab.hub.smm("link release web-1 db 5432")?;
        expect_open(&one)?;
        kept.expect_flowing()?;
    }
    Ok(())
}

#[test]
fn a_timed_link_opens_a_disabled_pair_for_its_own_time_alone() -> Result<()> {
    let (lab, paths) = permitted()?;
    lab.hub.disable(&paths[..1])?;
    lab.hub.smm(&format!("link add web-1 db 5432 {}", briefly()))?;
    expect_open(&paths)?;
    lab.hub.smm("link extend tag:web db 5432 --for 1h")?;
    outwait();
    expect_closed(&paths[..1])?;
    expect_open(&paths[1..])
}

#[test]
fn a_disable_of_a_tag_holds_for_nodes_that_come_later_and_can_be_undone() -> Result<()> {
    for (scene, operands) in
        [(permitted as fn() -> _, "tag:web db 5432"), (filed, "--all"), (filed, "--node db")]
    {
        let (mut lab, paths) = scene()?;
        lab.hub.smm(&format!("link disable {operands} --yes"))?;
        let all = [&paths[..], &newcomer(&mut lab, &paths[0])?].concat();
        expect_closed(&all)?;
        lab.hub.smm(&format!("link undo {operands} --yes"))?;
        expect_open(&all)?;
    }
    Ok(())
}

#[test]
fn a_permit_on_a_tag_ends_on_time_with_every_process_dead() -> Result<()> {
    let (mut lab, paths) = two_webs()?;
    lab.hub.smm(&format!("link add tag:web db 5432 {}", briefly()))?;
    lab.hub.kill_daemons();
    expect_open(&paths)?;
    outwait();
    expect_closed(&paths)
}

#[test]
fn one_pair_cannot_be_shortened_under_a_permit_that_outlasts_it() -> Result<()> {
    let (lab, _) = permitted()?;
    attempt(&lab.hub, "link extend web-1 db 5432 --for 5m")?
        .refusal("tag:web -> db tcp/5432")
        .map(drop)
}

#[test]
fn a_quarantine_binds_to_the_nodes_that_it_matched() -> Result<()> {
    let (mut lab, paths) = permitted()?;
    lab.hub.smm("node quarantine tag:web")?;
    for line in ["node untag web-1 web", "link add tag:prod db 5432"] {
        lab.hub.smm(line)?;
    }
    expect_open(&newcomer(&mut lab, &paths[0])?)?;
    expect_closed(&paths)?;
    lab.hub.smm("node release *")?;
    expect_open(&paths)
}

#[test]
fn a_grant_follows_its_tag_and_a_disable_stops_one_pair_of_it() -> Result<()> {
    let scene = Scene::new(["a", "b"])?;
    let (hub, paths) = (&scene.lab.hub, scene.nodes.each_ref().map(|it| it.tcp(&scene.peer, 22)));
    hub.smm("node tag * ci")?;
    hub.smm("grant add tag:ci peer 22 --max 1h")?;
    let ask = |at: usize| scene.agents[at].attempt("request peer 22 --for 1h")?.success();
    (0..2).try_for_each(|at| ask(at).map(drop))?;
    expect_open(&paths)?;
    hub.disable(&paths[..1])?;
    ask(0)?;
    expect_closed(&paths[..1])?;
    let stream = Stream::open(&paths[1])?;
    hub.smm("node untag b ci")?;
    stream.expect_cut_since(Instant::now())?;
    hub.smm("grant resume tag:ci peer 22")?;
    ask(0)?;
    expect_open(&paths[..1])?;
    scene.close()
}

#[test]
fn a_jobs_link_outlives_the_tag_that_also_opened_it() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let (hub, path) = (&scene.lab.hub, [scene.nodes[0].tcp(&scene.peer, 22)]);
    hub.smm("node tag a web")?;
    hub.smm("link add tag:web peer 22")?;
    let (job, stream) = (Job::start(hub, &scene.agents[0], &path[0])?, Stream::open(&path[0])?);
    hub.smm("node untag a web")?;
    stream.expect_flowing()?;
    job.finish()?;
    expect_closed(&path)?;
    scene.close()
}

#[test]
fn a_rollback_closes_the_links_of_a_node_that_came_during_the_order() -> Result<()> {
    let (mut lab, paths) = filed()?;
    apply(&lab.hub, &WEB_TO_DB.replace("5432", "5433"), "--batches 2 --pause manual --detach")?
        .success()?;
    await_order(&lab.hub, 1, "paused")?;
    let [old] = newcomer(&mut lab, &paths[0])?;
    let new = [&paths[0], &old].map(|it| it.source.tcp(&it.target, 5433));
    expect_open(&new)?;
    lab.hub.smm("node untag web-2 web")?;
    expect_closed(&paths[1..])?;
    lab.hub.smm("change rollback 1")?;
    await_order(&lab.hub, 1, "rolledBack")?;
    expect_open(&[paths[0].clone(), old])?;
    expect_closed(&[&new[..], &paths[1..]].concat())
}

#[test]
fn a_restart_takes_the_nodes_of_a_tag() -> Result<()> {
    let scene = Scene::new(["a", "b"])?;
    scene.lab.hub.smm("node tag b web")?;
    scene.attempt("rollout restart app --nodes tag:web --grace 1s --yes")?;
    let tasks = scene.order(1)?.tasks;
    assert!(!tasks.is_empty() && tasks.iter().all(|task| task.node.as_str() == "b"));
    scene.close()
}

#[test]
fn a_restore_revives_no_tag_permit_or_entry_that_has_ended() -> Result<()> {
    let (mut lab, paths) = filed()?;
    let on = |port| paths.each_ref().map(|it| it.source.tcp(&it.target, port));
    let (ended, kept) = (on(80), on(443));
    lab.hub.smm("link add tag:web db 80,443")?;
    expect_open(&[ended.clone(), kept.clone()].concat())?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("node untag web-2 web")?;
    let permits = lab.hub.list("permit list")?;
    let id = permits.iter().find(|it| it["port"] == 80).and_then(|it| it["id"].as_str()).unwrap();
    lab.hub.smm(&format!("permit end {id}"))?;
    apply(&lab.hub, "links: []", "")?.success()?;
    restore(&mut lab, &archive)?;
    lab.reconnect_nodes()?;
    let [late] = newcomer(&mut lab, &paths[0])?;
    expect_open(&[kept[0].clone(), late.source.tcp(&late.target, 443)])?;
    expect_closed(
        &[&paths[..], &ended, &kept[1..], &[late.source.tcp(&late.target, 80), late]].concat(),
    )
}

#[test]
fn the_files_tests_take_tags() -> Result<()> {
    let (lab, _) = two_webs()?;
    let tested = |test: &str| {
        plan(&lab.hub, &format!("{WEB_TO_DB}\ntests: [{{{test}, to: db, port: 5432}}]"), "")
    };
    for passing in [
        "expect: allow, from: tag:web",
        "expect: allow, from: web-2",
        "expect: deny, from: tag:guest",
    ] {
        assert!(tested(passing)?.stdout.contains("web-1"), "{passing}");
    }
    tested("expect: deny, from: tag:prod")?.refusal("web-1 -> db tcp/5432 should be denied")?;
    tested("expect: allow, from: tag:prod")?.refusal("should be allowed").map(drop)
}

#[test]
fn lists_and_why_take_a_tag() -> Result<()> {
    let (lab, paths) = permitted()?;
    assert_eq!(lab.hub.list("link list --node tag:prod")?.len(), 1);
    assert_eq!(lab.hub.list("node list --tag web")?.len(), 2);
    assert_eq!(lab.hub.list("permit list")?.len(), 1);
    attempt(&lab.hub, "link list --node tag:wbe")?.refusal("tag:web")?;
    lab.hub.disable(&paths[1..])?;
    let why: serde_json::Value =
        serde_json::from_str(&attempt(&lab.hub, "why tag:web db 5432 --json")?.stdout)?;
    assert_eq!((&why["cause"], &why["path"]["source"]), (&json!("link-disabled"), &json!("web-2")));
    Ok(())
}

#[test]
fn a_selector_past_the_limit_of_links_changes_nothing() -> Result<()> {
    let (lab, _) = two_webs()?;
    for number in 0..5 {
        post(&lab.hub, "/agents", json!({"nodeId": format!("n{number}")}))?;
    }
    attempt(&lab.hub, "link add * * 1-893")?.refusal("at most 50000")?;
    assert!(lab.hub.list("permit list")?.is_empty());
    Ok(())
}

#[test]
fn a_node_takes_32_tags_and_no_more() -> Result<()> {
    let (lab, _) = two_webs()?;
    lab.hub.smm(&format!(
        "node tag db {}",
        Vec::from_iter((0..32).map(|it| format!("t{it}"))).join(",")
    ))?;
    attempt(&lab.hub, "node tag * more")?.refusal("at most 32 tags")?;
    assert_eq!(lab.hub.json("node show web-2")?["tags"], json!(["web"]));
    Ok(())
}

#[test]
fn a_deny_test_and_why_see_a_permit_for_a_tag_that_no_node_has_yet() -> Result<()> {
    let (lab, _) = two_webs()?;
    let file = "links: []\ntests: [{from: tag:ci, to: db, port: 5432, expect: deny}]";
    lab.hub.smm("link add tag:ci db 5432")?;
    apply(&lab.hub, file, "")?.refusal("should be denied")?;
    let why = lab.hub.host.attempt("smm why tag:ci db 5432")?;
    assert!(why.stdout.contains("root's permit for tag:ci -> db"), "{why:?}");
    lab.hub.smm("link disable tag:ci db 5432")?;
    apply(&lab.hub, file, "")?.success().map(drop)
}

#[test]
fn adding_a_tags_permit_again_says_which_disabled_pair_it_opens() -> Result<()> {
    let (lab, paths) = permitted()?;
    lab.hub.smm("link disable web-1 db 5432")?;
    let added = lab.hub.host.attempt("smm link add tag:web db 5432")?;
    assert!(added.stderr.contains("this opens web-1 -> db tcp/5432 again"), "{added:?}");
    expect_open(&paths)
}

#[test]
fn a_grant_takes_a_short_range() -> Result<()> {
    let (lab, _) = two_webs()?;
    lab.hub.smm("grant add tag:web db 8000-8002 --max 1h")?;
    assert_eq!(lab.hub.list("grant list")?.len(), 3);
    lab.hub.smm("grant remove tag:web db 8000-8001")?;
    assert_eq!(lab.hub.list("grant list")?[0]["port"], 8002);
    Ok(())
}

#[test]
fn what_an_untag_cut_blindly_opens_again_once_the_database_is_back() -> Result<()> {
    let (mut lab, paths) = permitted()?;
    let other = [paths[0].source.udp(&paths[0].target, 53)];
    lab.hub.allow(&other)?;
    lab.hub.terminate_control()?;
    lab.hub.host.sh("cd /var/lib/smm/control; cp -p control.db good; seq 9000 >control.db")?;
    lab.hub.start_control()?;
    attempt(&lab.hub, "node untag web-1 web")?.refusal("cut and stay so")?;
    expect_closed(&other)?;
    lab.hub.kill_control();
    lab.hub.host.sh("cd /var/lib/smm/control; mv good control.db")?;
    lab.hub.start_control()?;
    expect_open(&other)?;
    expect_closed(&paths[..1])
}
