//! Who may approve a request.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};
use uuid::Uuid;

use super::{Operator, Scene};

/// Asks for `target` port 22 for an hour, as a user of a new node. Gives the request's id.
pub fn ask(machine: &Api, user: &str, target: &str) -> Result<Uuid> {
    let id = Uuid::new_v4();
    let body = json!({"id": id, "targetNodeId": target, "protocol": "tcp", "port": 22, "ttlSeconds": 3600, "localUser": user});
    machine.post("/api/v1/agent/requests", &body)?.expect(200).map(|_| id)
}

#[test]
fn nobody_approves_a_request_in_their_own_name() -> Result<()> {
    let mut scene = Scene::new()?;
    let host = scene.lab.add_host("build")?;
    let id = ask(&Api::invited(&host, &scene.lab.hub, "node add build")?, "Carl", "web")?;
    scene
        .operator("carl")?
        .attempt(&format!("request approve {id}"))?
        .refusal("its own request")?;
    assert!(scene.lab.hub.list("permit list")?.is_empty());
    scene.operator("dana --may approve")?.smm(&format!("request approve {id}")).map(drop)
}

#[test]
fn nobody_approves_a_request_from_the_machine_that_their_login_is_on() -> Result<()> {
    let mut scene = Scene::new()?;
    let (agent, node) = scene.lab.add_agent("build")?;
    let carl = Operator::on(&agent.host, "carl", &scene.smm("operator add carl --may approve")?)?;
    let asked = agent.attempt("request web 22 --for 1h --json")?.json()?;
    let approve = format!("request approve {}", crate::model::steps::text(&asked, "id")?);
    carl.attempt(&approve)?.refusal("its login is on build")?;
    let path = [node.tcp(&scene.web, 22)];
    expect_closed(&path)?;
    scene.smm(&approve)?;
    expect_open(&path)
}

#[test]
fn an_approval_keeps_to_the_scope_and_its_longest_time() -> Result<()> {
    let mut scene = Scene::new()?;
    let host = scene.lab.add_host("build")?;
    let machine = Api::invited(&host, &scene.lab.hub, "node add build")?;
    let (inside, outside) = (ask(&machine, "ci", "web")?, ask(&machine, "ci", "db")?);
    let dana = scene.operator("dana --may approve --to tag:staging --max 30m")?;
    dana.expect_forbidden(&[
        &format!("request approve {inside}"),
        &format!("request approve {inside} --for 1801s"),
    ])?;
    for verb in ["approve", "deny"] {
        assert!(!dana.attempt(&format!("request {verb} {outside}"))?.succeeded());
    }
    dana.smm(&format!("request approve {inside} --for 30m"))?;
    assert_eq!(scene.lab.hub.list("permit list")?.len(), 1);
    dana.smm(&format!("permit end {inside}"))?;
    assert!(scene.lab.hub.list("permit list")?.is_empty());
    Ok(())
}
