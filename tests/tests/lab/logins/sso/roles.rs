//! Groups and their roles.

use anyhow::Result;
use smm_lab::provider::ISSUER;

use super::scene::Scene;
use crate::logins::desk::Desk;

#[test]
fn a_change_of_a_mapping_takes_effect_at_once_and_roles_add_up() -> Result<()> {
    let scene = Scene::new("")?;
    let alice = scene.signed_in("1")?;
    alice.attempt("audit")?.refusal("needs the right read")?;
    scene.smm("sso map other --may read")?;
    alice.smm("audit")?;
    scene.smm("sso map dev --may link --port 443")?;
    assert!(alice.smm("whoami")?.contains("link on tcp/443; read everything"));
    Ok(())
}

#[test]
fn unmapping_a_persons_last_group_ends_their_login_and_its_stream() -> Result<()> {
    let scene = Scene::new("")?;
    scene.smm("sso map dev --may read")?;
    let alice = scene.signed_in("1")?;
    let stream = alice.follow_events()?;
    assert!(scene.smm("sso unmap dev --dry-run")?.contains("revoke the login of alice"));
    alice.works()?;
    scene.smm("sso unmap dev")?;
    alice.is_refused("revoked")?;
    stream.expect_end()
}

#[test]
fn a_scope_follows_a_rename_and_passes_to_no_later_node_of_the_name() -> Result<()> {
    let scene = Scene::new("")?;
    for line in ["node add a", "node add db", "sso map dev --may link --to db", "node rename db pg"]
    {
        scene.smm(line)?;
    }
    scene.signed_in("1")?.smm("link add a pg 22")?;
    scene.smm("node remove pg --yes")?;
    scene.smm("node add pg")?;
    scene.signed_in("1")?.attempt("link add a pg 22")?.refusal("may not").map(drop)
}

#[test]
fn an_admin_with_a_scope_changes_nothing_of_it() -> Result<()> {
    let scene = Scene::new("")?;
    scene.signed_in("1")?;
    let lead =
        Desk::logged_in(&scene.host, &scene.smm("operator add lead --may admin --port 22")?)?;
    let set = format!("set --issuer {ISSUER} --client-id other");
    for command in [&set, "map other --may link --port 22", "unmap dev", "admit alice", "off --yes"]
    {
        lead.attempt(&format!("sso {command}"))?.refusal("bears on the whole hub")?;
    }
    Ok(())
}

#[test]
fn at_most_200_groups_have_a_role() -> Result<()> {
    let scene = Scene::new("")?;
    scene.lab.hub.host.sh("set -e; for n in $(seq 2 200); do smm sso map g$n --may read; done")?;
    scene.lab.hub.host.attempt("smm sso map g201 --may read")?.refusal("at most 200").map(drop)
}

#[test]
fn a_cascade_follows_the_people_of_their_groups_and_spares_whoever_runs_it() -> Result<()> {
    let scene = Scene::new("")?;
    scene.smm("sso map dev --may admin")?;
    let (alice, mut people) = (scene.signed_in("1")?, Vec::new());
    for (subject, name) in [("2", "eve"), ("3", "fay")] {
        alice.smm(&format!("sso map of-{name} --may admin"))?;
        scene.provider.admin(&format!("put?sub={subject}&name={name}&groups=of-{name}"))?;
        people.push(scene.signed_in(subject)?);
    }
    people[0].smm("operator add local")?;
    let done: serde_json::Value =
        serde_json::from_str(&people[1].smm("operator revoke alice --cascade --yes --json")?)?;
    assert_eq!(done["identities"], serde_json::json!(["alice", "eve", "local"]));
    assert_eq!(done["groups"], serde_json::json!(["of-eve"]));
    assert!(done["left"].to_string().contains("of-fay"), "{done}");
    people[0].is_refused("revoked")?;
    people[1].works()
}
