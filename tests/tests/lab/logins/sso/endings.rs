//! How a person's access ends.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use smm_lab::eventually;
use smm_lab::provider::ISSUER;

use super::scene::Scene;
use crate::logins::desk::{Desk, back_up, restore};

const RECHECK: Duration = Duration::from_secs(8);

fn rechecked() -> Result<(Scene, Desk)> {
    let scene = Scene::new(&format!("--recheck {}s", RECHECK.as_secs()))?;
    scene.smm("sso map dev --may read")?;
    let alice = scene.signed_in("1")?;
    Ok((scene, alice))
}

#[test]
fn a_login_lasts_while_the_provider_vouches_for_it_and_through_a_crash() -> Result<()> {
    let (mut scene, alice) = rechecked()?;
    scene.lab.hub.kill_control();
    scene.lab.hub.start_control()?;
    sleep(2 * RECHECK);
    alice.works()
}

#[test]
fn a_person_who_is_removed_at_the_provider_is_out_within_the_stated_time() -> Result<()> {
    let (scene, alice) = rechecked()?;
    let stream = alice.follow_events()?;
    scene.provider.admin("remove?sub=1")?;
    sleep(RECHECK);
    alice.is_refused("revoked")?;
    stream.expect_end()
}

#[test]
fn a_person_who_changes_groups_has_the_new_roles_within_the_stated_time() -> Result<()> {
    let (scene, alice) = rechecked()?;
    scene.smm("sso map oncall --may cut")?;
    alice.smm("audit")?;
    scene.provider.admin("put?sub=1&name=alice&groups=oncall&terse")?;
    sleep(RECHECK);
    alice.attempt("audit")?.refusal("sso:alice may cut").map(drop)
}

#[test]
fn with_the_provider_down_access_ends_in_time_and_the_socket_works_until_it_is_back() -> Result<()>
{
    let (scene, alice) = rechecked()?;
    let stream = alice.follow_events()?;
    scene.provider.admin("down")?;
    sleep(RECHECK);
    alice.is_refused("has not vouched")?;
    stream.expect_end()?;
    scene.smm("node add a")?;
    assert!(
        scene.lab.hub.host.sh("smm doctor 2>&1 || true")?.contains(&format!("cannot ask {ISSUER}"))
    );
    scene.provider.admin("up")?;
    eventually("the login is confirmed again", || Ok(alice.works().is_ok())).map(drop)
}

#[test]
fn a_login_with_no_refresh_token_ends_after_the_stated_time() -> Result<()> {
    let scene = Scene::new("")?;
    scene.smm(&format!("sso set --issuer {ISSUER} --client-id no-refresh --recheck 8s"))?;
    let alice = Desk::at(&scene.host)?;
    assert!(scene.sign_in(&alice, "1")?.contains("no refresh token"));
    alice.works()?;
    sleep(RECHECK);
    alice.is_refused("has not vouched")
}

#[test]
fn a_shorter_time_holds_for_logins_that_exist() -> Result<()> {
    let scene = Scene::new("")?;
    let alice = scene.signed_in("1")?;
    scene.set("--recheck 5s")?;
    scene.provider.admin("down")?;
    sleep(Duration::from_secs(5));
    alice.is_refused("has not vouched")
}

#[test]
fn a_revoked_person_stays_out_until_an_admin_admits_them() -> Result<()> {
    let scene = Scene::new("")?;
    let before = scene.signed_in("1")?;
    scene.smm("operator revoke alice")?;
    scene.provider.admin("put?sub=1&name=somebody-else&groups=dev")?;
    scene.is_refused("1", "smm sso admit alice")?;
    scene.smm("sso admit alice")?;
    scene.signed_in("1")?.works()?;
    before.is_refused("revoked")
}

#[test]
fn turning_it_off_ends_every_login() -> Result<()> {
    let scene = Scene::new("")?;
    let alice = scene.signed_in("1")?;
    scene.smm("sso off --yes")?;
    alice.is_refused("revoked")?;
    scene.is_refused("1", "no single sign-on")
}

#[test]
fn a_quarantine_suspends_the_login_on_its_node_and_takes_no_new_one() -> Result<()> {
    let mut scene = Scene::new("")?;
    let (_agent, node) = scene.lab.add_agent("a")?;
    let there = Desk::at(&node.host)?;
    scene.sign_in(&there, "1")?;
    scene.smm("node quarantine a")?;
    there.is_refused("suspended")?;
    super::scene::expect_failure(scene.sign_in(&there, "1"), "quarantine")?;
    scene.signed_in("1")?.works()
}

#[test]
fn a_restore_ends_the_logins_and_lets_in_nobody_who_was_shut_out_since() -> Result<()> {
    let mut scene = Scene::new("")?;
    scene.smm("sso map contractors --may link")?;
    scene.provider.admin("put?sub=2&name=bob&groups=dev")?;
    scene.provider.admin("put?sub=3&name=carl&groups=contractors")?;
    let alice = scene.signed_in("1")?;
    let archive = back_up(&scene.lab.hub)?;
    scene.signed_in("2").and(scene.signed_in("3"))?;
    scene.smm("operator revoke bob").and(scene.smm("sso unmap contractors"))?;
    restore(&mut scene.lab.hub, &archive)?;
    alice.is_refused("revoked")?;
    scene.is_refused("2", "has been revoked")?;
    scene.is_refused("3", "no group that has a role")?;
    scene.signed_in("1")?.works()
}

#[test]
fn the_stated_time_is_an_hour_by_default_and_from_five_seconds_to_a_day() -> Result<()> {
    let scene = Scene::new("")?;
    assert_eq!(scene.lab.hub.json("sso show")?["provider"]["recheckSeconds"], 3600);
    for (time, is_taken) in [("4s", false), ("5s", true), ("1d", true), ("1d1s", false)] {
        assert_eq!(scene.set(&format!("--recheck {time}")).is_ok(), is_taken, "{time}");
    }
    Ok(())
}

#[test]
fn a_persons_twenty_first_login_ends_the_one_used_least_recently() -> Result<()> {
    let scene = Scene::new("")?;
    let desks = (0..21).map(|_| scene.signed_in("1")).collect::<Result<Vec<_>>>()?;
    desks[0].is_refused("revoked")?;
    desks[1..].iter().try_for_each(Desk::works)
}
