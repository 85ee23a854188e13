//! A join that is refused says why, and changes nothing.

use anyhow::Result;
use smm_lab::eventually;
use smm_lab::probe::expect_open;

use super::Scene;

#[test]
fn a_key_admits_as_many_as_it_has_uses() -> Result<()> {
    let mut scene = Scene::new("--uses 2 --ephemeral")?;
    let (first, _) = scene.member("web-1")?;
    scene.member("web-2")?;
    first.attempt("leave --yes")?.success()?;
    scene.expect_refused("web-3", "key-spent")
}

#[test]
fn an_expired_key_is_refused() -> Result<()> {
    let mut scene = Scene::new("--expires 1s")?;
    eventually(
        "the key expires",
        || Ok(scene.lab.hub.list("key list")?[0]["status"] == "expired"),
    )?;
    scene.expect_refused("web-1", "key-expired")
}

#[test]
fn a_key_takes_no_name_that_a_node_has() -> Result<()> {
    let mut scene = Scene::new("")?;
    let (_agent, path) = scene.member("web-1")?;
    scene.lab.hub.smm("node add reserved")?;
    for name in ["web-1", "db-1", "reserved"] {
        scene.expect_refused(name, "name-taken")?;
    }
    expect_open(&[path])
}

#[test]
fn a_key_takes_no_name_that_only_the_policy_file_has() -> Result<()> {
    let mut scene = Scene::new("")?;
    let hub = &scene.lab.hub;
    hub.host.write("/tmp/policy.yaml", "links: [{from: admin, to: db-1, ports: [22]}]")?;
    hub.host
        .sh("smm node add admin; smm apply /tmp/policy.yaml --yes; smm node remove admin --yes")?;
    assert_eq!(scene.names()?, ["db-1"]);
    scene.expect_refused("admin", "name-taken")
}

#[test]
fn a_full_network_says_so() -> Result<()> {
    let mut scene = Scene::with_one_address_left("")?;

    scene.member("web-1")?;
    scene.expect_refused("web-2", "network-full")
}

#[test]
fn a_code_takes_no_other_name_and_stays_good() -> Result<()> {
    let mut scene = Scene::new("")?;
    scene.key = scene.lab.hub.smm("node add web-1 --tag web")?;
    let mut agent = scene.machine("web-1")?;
    scene.join(&agent, "--name web-2")?.refusal("the code is for web-1")?;
    scene.join(&agent, "--name web-1")?.success()?;
    scene.connect(&mut agent).map(drop)
}

#[test]
fn a_host_name_that_makes_no_name_asks_for_one() -> Result<()> {
    let mut scene = Scene::new("")?;
    let agent = scene.machine("localhost")?;
    scene.join(&agent, "")?.refusal("--name").map(drop)
}
