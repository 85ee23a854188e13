//! `smm` finds the active hub, from elsewhere and from a standby's socket.

use std::fs::File;

use anyhow::Result;
use serde_json::Value;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Host, Underlay, eventually};

use super::scene::{FIRST, SECOND, Scene};
use crate::logins::desk::Desk;

/// Waits for the event, and fails if one before it is missing or came twice.
#[track_caller]
fn expect_streamed(host: &Host, kind: &str) -> Result<()> {
    let read = || host.read("/tmp/events");
    eventually(&format!("{kind} is streamed"), || {
        read().map(|it| it.contains(kind) && it.ends_with('\n'))
    })?;
    let events: Vec<Value> = read()?.lines().map(str::parse).collect::<Result<_, _>>()?;
    let numbers = Vec::from_iter(events.iter().filter_map(|event| event["sequence"].as_u64()));
    assert_eq!(numbers, Vec::from_iter(1..=events.len() as u64));
    Ok(())
}

#[test]
fn a_login_learns_of_a_standby_and_its_commands_and_streams_go_on_there() -> Result<()> {
    let mut scene = Scene::before_joining(&[])?;
    let laptop = scene.lab.add_host("laptop")?;
    let desk = Desk::logged_in(&laptop, &scene.lab.hub.smm("operator add alice")?)?;
    let log = laptop.enter(|| File::create("/tmp/events"))?;
    let mut stream = laptop.spawn(desk.command("events --follow --json").stdout(log))?;
    expect_streamed(&laptop, "sequence")?;
    scene.lab.hub.add_standby(&mut scene.second, SECOND)?;
    desk.works()?;
    let code = scene.lab.hub.smm("operator add bob")?;

    // The command begins while no hub is active.
    scene.lab.underlay.set_connected(FIRST, false)?;
    desk.smm("node add late")?;
    expect_streamed(&laptop, "\"late\"")?;
    let stored: Value = laptop.read(&format!("{}/credentials.json", desk.folder))?.parse()?;
    assert_eq!(stored["url"], format!("https://{}:7443", Underlay::address(SECOND)));
    Desk::logged_in(&laptop, &code)?.works()?;

    scene.bring_first_back()?;
    assert!(desk.smm("hub promote hub-1")?.contains("hub-1 is now the active hub"));
    let stored = laptop.read(&format!("{}/credentials.json", desk.folder))?;
    assert!(stored.contains(smm_lab::HUB_NAME), "the login has forgotten hub-1");
    desk.smm("node add later")?;
    expect_streamed(&laptop, "\"later\"")?;
    Ok(stream.kill()?)
}

#[test]
fn a_change_whose_answer_is_lost_with_its_hub_is_made_once() -> Result<()> {
    let mut scene = Scene::new()?;
    let laptop = scene.lab.add_host("laptop")?;
    let desk = Desk::logged_in(&laptop, &scene.lab.hub.smm("operator add alice")?)?;
    // Of the answers to the laptop, only this command's is so long.
    let lose = "table ip lose { chain a { type filter hook input priority 0; \
                ip saddr 192.0.2.1 tcp sport 7443 ct reply bytes > 2600 drop; }; }";
    crate::direct::scene::load(&laptop, lose)?;
    std::thread::scope(|scope| {
        let command = scope.spawn(|| desk.smm("node add once"));
        eventually("hub-1 has stored it", || Ok(scene.lab.hub.list("node list")?.len() == 1))?;
        scene.lab.hub.smm("hub promote hub-2")?;
        let code = command.join().expect("it does not panic")?;
        let url = smm_model::code::Code::parse(&code)?.url;
        assert_eq!(url, format!("https://{}:7443", Underlay::address(SECOND)));
        anyhow::Ok(())
    })?;
    assert_eq!(scene.second.list("audit --action code.issue --subject once")?.len(), 1);
    Ok(())
}

#[test]
fn a_standby_passes_on_the_commands_of_its_own_users() -> Result<()> {
    let mut scene = Scene::new()?;
    let [a, b] = scene.lab.join_all(["a", "b"])?;
    let (path, standby) = ([a.tcp(&b, 22)], &scene.second);
    let log = standby.host.enter(|| File::create("/tmp/events"))?;
    let mut follow = Host::command("smm");
    let mut stream =
        standby.host.spawn(follow.args(["events", "--follow", "--json"]).stdout(log))?;
    standby.allow(&path)?;
    expect_open(&path)?;
    standby.disable(&path)?;
    expect_closed(&path)?;
    let record = standby.list("audit --action link.disable")?.remove(0);
    let from = Underlay::address(SECOND).to_string();
    assert_eq!((&record["actor"], &record["from"]), (&"root".into(), &from.into()));
    standby.host.attempt("smm node show nobody")?.refusal("no node named")?;

    scene.lab.underlay.set_connected(FIRST, false)?;
    standby.smm("node add late")?;
    expect_streamed(&standby.host, "\"late\"")?;
    Ok(stream.kill()?)
}

#[test]
fn a_standby_that_finds_no_active_hub_says_what_root_can_still_do() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.postgres.stop()?;
    scene.lab.hub.kill_control();
    let refused = scene.second.host.attempt("smm link disable a b 22")?;
    refused.refusal("`sudo smm-firewall block` still works").map(drop)
}

#[test]
fn without_the_hubs_secret_nobody_speaks_for_a_local_user() -> Result<()> {
    let scene = Scene::new()?;
    for secret in ["", "wrong"] {
        let mut curl = Host::command("curl");
        curl.args(["-sk", "-H", &format!("Authorization: Bearer {secret}")]);
        curl.args(["-H", "smm-local-user: 726f6f74", "https://127.0.0.1:7443/api/v1/whoami"]);
        let said = scene.lab.hub.host.output(&mut curl)?.success()?;
        assert!(said.contains("urn:smm:forbidden"), "{said}");
    }
    Ok(())
}
