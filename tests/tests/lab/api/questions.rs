//! No command gives an all-clear because it misread the question.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Hub, Lab};

fn exit_code(hub: &Hub, line: &str) -> Result<String> {
    Ok(hub.host.sh(&format!("{line} >/dev/null 2>&1 && echo 0 || echo $?"))?.trim().into())
}

#[test]
fn a_mistyped_name_is_an_error_in_every_filter() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["home", "work"])?;
    lab.hub.smm("link add home work 22")?;
    for (line, meant) in [
        ("link list --node hom", "home"),
        ("link list --history --node hom", "home"),
        ("denied --node hom", "home"),
        ("grant remove hom work 22", "home"),
        ("grant remove home wrk 22", "work"),
        ("link disable --node hom", "home"),
        ("link disable hom work 22", "home"),
        ("link release hom work 22", "home"),
        ("audit --subject hom", "home"),
        ("audit --actor rot", "root"),
        ("audit --action link.disabel", "link.disable"),
    ] {
        lab.hub.host.attempt(&format!("smm {line}"))?.refusal(&format!("mean \"{meant}\""))?;
    }
    for query in ["links?sourceNodeId", "links?targetNodeId", "requests?sourceNodeId"] {
        let reply = Api::local(&lab.hub).get(&format!("/api/v1/control/{query}=hom"))?;
        reply.problem(404, "unknown-node")?;
    }
    Ok(())
}

#[test]
fn a_filter_that_is_understood_may_find_nothing() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("operator add idle")?;
    lab.hub.smm("node remove b --yes")?;
    for line in [
        "link list --node a",
        "link list --node b",
        "link list --node hub",
        "audit --actor idle",
        "audit --actor nobody",
        "audit --action link.disable",
        "audit --actor root --action node.remove --subject a",
    ] {
        assert_eq!(lab.hub.json(line)?, json!([]), "{line}");
    }
    Ok(())
}

#[test]
fn an_actor_is_found_with_or_without_its_role_in_any_case() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let bob = Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add bob")?;
    bob.post("/api/v1/control/agents", &keyed(json!({"nodeId": "a"})))?.expect(200)?;
    for actor in ["bob", "Bob", "operator:bob"] {
        let found =
            lab.hub.list(&format!("audit --actor {actor} --action NODE.add --subject A"))?;
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it["actor"])), ["operator:bob"]);
    }
    lab.hub.host.attempt("smm audit --actor agent:bob")?.refusal("no actor").map(drop)
}

#[test]
fn a_parameter_that_a_route_does_not_take_is_refused() -> Result<()> {
    let lab = Lab::named(&[])?;
    let api = Api::local(&lab.hub);
    for query in ["links?node=a", "grants?nodeId=a", "status?nodeId=a", "policy/revisions/1?x"] {
        api.get(&format!("/api/v1/control/{query}"))?.problem(400, "invalid-request")?;
    }
    let all = keyed(json!({"select": "all"}));
    api.post("/api/v1/control/links/disable?nodeId=a", &all)?.problem(400, "invalid-request")?;
    Ok(())
}

#[test]
fn why_tells_a_closed_path_from_one_that_it_could_not_judge() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    expect_open(&[a.tcp(&b, 22)])?;
    expect_closed(&[a.tcp(&b, 23)])?;
    for (path, code) in [("a b 22", "0"), ("a b 23", "1"), ("a a 22", "2"), ("a c 22", "3")] {
        assert_eq!(exit_code(&lab.hub, &format!("smm why {path}"))?, code, "{path}");
    }
    lab.hub.host.run("rm /etc/sudoers.d/smm")?;
    assert_eq!(exit_code(&lab.hub, "smm why a b 22")?, "3");
    lab.hub.kill_control();
    assert_eq!(exit_code(&lab.hub, "smm why a b 23")?, "3");
    Ok(())
}

#[test]
fn a_login_that_is_asked_for_and_absent_lends_none_of_roots_rights() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.sh("mkdir -p /tmp/empty /tmp/file/smm /tmp/folder; touch /tmp/plain
         ln -s /gone /tmp/file/smm/credentials.json; ln -s /gone /tmp/folder/smm")?;
    for (variable, said) in [
        ("SMM_CONFIG_DIR=/tmp/mistyped", "no login in /tmp/mistyped"),
        ("SMM_CONFIG_DIR=/tmp/empty", "no login in /tmp/empty"),
        ("SMM_CONFIG_DIR=/tmp/plain", "cannot be read"),
        ("SMM_CONFIG_DIR=", "set, but empty"),
        ("SMM_SOCKET=", "--socket"),
        ("XDG_CONFIG_HOME=/tmp/file", "cannot be read"),
        ("XDG_CONFIG_HOME=/tmp/folder", "cannot open"),
    ] {
        lab.hub.host.attempt(&format!("env {variable} smm link add a b 22"))?.refusal(said)?;
    }
    lab.hub.host.attempt("env SMM_CONFIG_DIR=/tmp/mistyped smm logout")?.refusal("no login")?;
    assert_eq!(lab.hub.json("link list")?, json!([]));
    lab.hub.host.run("env XDG_CONFIG_HOME=/tmp/empty smm link add a b 22")?;
    expect_open(&[a.tcp(&b, 22)])
}
