//! Who gets in, and under which name.

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::provider::{CLIENT_SECRET, ISSUER};

use super::scene::{Scene, SignIn, expect_failure};
use crate::fleets::guide;
use crate::logins::desk::Desk;

#[test]
fn the_guide_lets_a_person_with_no_browser_open_what_their_role_allows() -> Result<()> {
    let mut scene = Scene::new("")?;
    let [a, b] = scene.lab.join_all(["a", "b"])?;
    scene.smm("sso off --yes")?;
    scene.smm("node tag b staging")?;
    let examples = guide::blocks(include_str!("../../../../../docs/tasks/single-sign-on.md"), "sh");
    let run = |example: &str| {
        let example = example.replace("https://id.example.com", ISSUER);
        scene.lab.hub.host.sh(&format!("set -e; cd /tmp; cp secret secret.txt\n{example}"))
    };
    run(&examples[0]).and_then(|_| run(&examples[1]))?;
    scene.provider.admin("put?sub=1&name=alice&groups=developers")?;
    let alice = scene.signed_in("1")?;
    alice.smm("link add a b 22 --for 1h")?;
    alice.attempt("link add b a 22 --for 1h")?.refusal("sso:alice may not")?;
    expect_open(&[a.tcp(&b, 22)])?;
    expect_closed(&[b.tcp(&a, 22)])?;
    assert!(scene.smm("audit --actor alice")?.contains("sso:alice"));
    assert!(scene.smm("operator list")?.contains("by single sign-on"));
    run(&examples[3])?;
    alice.is_refused("revoked")
}

#[test]
fn a_browser_on_the_same_machine_finishes_the_sign_in_with_no_pasting() -> Result<()> {
    let scene = Scene::new("")?;
    let desk = Desk::at(&scene.lab.hub.host)?;
    desk.host.sh(&format!("echo '127.0.0.1 {}' >>/etc/hosts", smm_lab::HUB_NAME))?;
    let begun = SignIn::begin(&desk, &scene.hub_code)?;
    scene.browse(&begun.link, "1")?;
    begun.finish()?;
    desk.works()
}

#[test]
fn signing_in_again_needs_no_hub_code() -> Result<()> {
    let scene = Scene::new("")?;
    let alice = scene.signed_in("1")?;
    scene.smm("device revoke cli --operator alice")?;
    alice.is_refused("smm login --sso")?;
    let begun = SignIn::begin(&alice, "")?;
    let address = scene.browse(&begun.link, "1")?;
    begun.paste(&address)?;
    alice.works()
}

#[test]
fn groups_that_only_the_userinfo_has_are_found() -> Result<()> {
    let scene = Scene::new("")?;
    scene.provider.admin("put?sub=2&name=bob&groups=dev&terse")?;
    assert!(scene.signed_in("2")?.smm("whoami")?.contains("sso:bob"));
    Ok(())
}

#[test]
fn a_person_in_no_mapped_group_is_refused_and_not_listed() -> Result<()> {
    let scene = Scene::new("")?;
    scene.provider.admin("put?sub=2&name=bob&groups=sales")?;
    scene.is_refused("2", "the provider names \"sales\"")?;
    assert!(scene.lab.hub.list("operator list")?.is_empty());
    Ok(())
}

#[test]
fn a_name_from_the_provider_takes_over_neither_an_operator_nor_another_person() -> Result<()> {
    let scene = Scene::new("")?;
    let local = Desk::logged_in(&scene.host, &scene.smm("operator add alice")?)?;
    scene.provider.admin("put?sub=2&name=Alice@elsewhere.test&groups=dev")?;
    let desks = [local, scene.signed_in("1")?, scene.signed_in("2")?];
    for (desk, actor) in desks.iter().zip(["operator:alice", "sso:alice", "sso-2:alice"]) {
        let me = desk.attempt("whoami --json")?.json()?;
        assert_eq!(me["actor"], actor);
        assert_eq!(me["rights"][0]["may"][0] == "admin", actor == "operator:alice");
    }
    Ok(())
}

#[test]
fn a_person_who_is_renamed_at_the_provider_is_the_same_operator() -> Result<()> {
    let scene = Scene::new("")?;
    scene.signed_in("1")?;
    scene.provider.admin("put?sub=1&name=root&groups=dev")?;
    assert!(scene.signed_in("1")?.smm("whoami")?.contains("sso:alice"));
    Ok(())
}

#[test]
fn a_token_with_another_nonce_is_refused() -> Result<()> {
    let scene = Scene::new("")?;
    let begun = SignIn::begin(&Desk::at(&scene.host)?, &scene.hub_code)?;
    let address = scene.browse(&begun.link.replace("nonce=", "nonce=x"), "1")?;
    expect_failure(begun.paste(&address), "nonce of another sign-in")
}

#[test]
fn a_code_is_of_no_use_to_another_sign_in_even_with_its_state() -> Result<()> {
    let scene = Scene::new("")?;
    let begin = || SignIn::begin(&Desk::at(&scene.host)?, &scene.hub_code);
    let (own, other) = (begin()?, begin()?);
    let state = |link: &str| link.split('&').find(|it| it.starts_with("state=")).map(String::from);
    let address = scene.browse(&own.link, "1")?;
    let moved = address.replace(&state(&own.link).unwrap(), &state(&other.link).unwrap());
    expect_failure(other.paste(&moved), "does not take this code")?;
    own.paste(&address).map(drop)
}

#[test]
fn a_token_with_another_algorithm_is_refused() -> Result<()> {
    Scene::new("--algorithm PS256")?.is_refused("1", "algorithm PS256")
}

#[test]
fn nobody_can_give_a_person_a_code() -> Result<()> {
    let scene = Scene::new("")?;
    let alice = scene.signed_in("1")?;
    for own in ["device add spare", "device rotate"] {
        alice.attempt(own)?.refusal("can be given no code")?;
    }
    for admins in
        ["operator add alice", "operator reenroll alice", "device add spare --operator alice"]
    {
        scene.lab.hub.host.attempt(&format!("smm {admins}"))?.refusal("can be given no code")?;
    }
    Ok(())
}

#[test]
fn the_client_secret_is_in_no_list_log_or_record() -> Result<()> {
    let scene = Scene::new("")?;
    scene.signed_in("1")?;
    assert!(scene.smm("sso show")?.contains("with a secret"));
    let shown = ["sso show", "audit", "events", "operator list"]
        .map(|it| scene.smm(&format!("{it} --json")));
    for text in shown.into_iter().chain([Ok(scene.lab.hub.logs())]) {
        assert!(!text?.contains(&CLIENT_SECRET[..8]));
    }
    Ok(())
}
