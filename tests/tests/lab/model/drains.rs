//! A drain is a block that belongs to one order.

use anyhow::Result;
use serde_json::json;
use smm_api::TaskState;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::{expect_closed, expect_open};

use super::steps::{await_order, text};
use crate::orders::scene::{Scene, calls, serve_http};

#[test]
fn a_rollback_leaves_the_drain_of_another_order() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let (hub, path) = (&scene.lab.hub, [scene.peer.tcp(&scene.nodes[0], 80)]);
    hub.allow(&path)?;
    expect_open(&path)?;
    leave_drained(&scene, "--port 80")?;
    leave_drained(&scene, "--port 80")?;
    hub.smm("change rollback 1")?;
    expect_closed(&path)?;
    hub.smm("change rollback 2")?;
    expect_open(&path)?;
    scene.close()
}

#[test]
fn a_jobs_new_link_obeys_a_drain() -> Result<()> {
    let scene = Scene::new(["a", "b"])?;
    let (hub, [a, b]) = (&scene.lab.hub, &scene.nodes);
    hub.smm("grant add b a 80 --max 1h")?;
    leave_drained(&scene, "--port 80")?;
    scene.agents[1].attempt("request a 80 --for 1h")?.success()?;
    expect_closed(&[b.tcp(a, 80)])?;
    hub.smm("change rollback 1")?;
    expect_open(&[b.tcp(a, 80)])?;
    scene.close()
}

#[test]
fn a_replaced_node_is_no_longer_drained() -> Result<()> {
    let mut scene = Scene::new(["a"])?;
    let path = [scene.peer.tcp(&scene.nodes[0], 80)];
    scene.lab.hub.allow(&path)?;
    expect_open(&path)?;
    leave_drained(&scene, "--port 80")?;
    expect_closed(&path)?;
    scene.lab.hub.smm("node replace a --yes")?;
    let rebuilt = scene.lab.join("a")?;
    expect_open(&[scene.peer.tcp(&rebuilt, 80)])?;
    scene.close()
}

#[test]
fn a_restart_drains_only_the_ports_that_it_names() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let (a, peer) = (&scene.nodes[0], &scene.peer);
    let (named, others) = (peer.tcp_and_udp(a, 80), [peer.tcp(a, 22), peer.tcp(a, 443)]);
    let all = [named.clone(), others.clone()].concat();
    scene.lab.hub.allow(&all)?;
    expect_open(&all)?;
    leave_drained(&scene, "--port 80")?;
    expect_closed(&named)?;
    expect_open(&others)?;
    scene.close()
}

#[test]
fn a_restart_that_names_no_port_drains_all_but_ssh() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let paths = [22, 80].map(|port| scene.peer.tcp(&scene.nodes[0], port));
    scene.lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    leave_drained(&scene, "")?;
    expect_open(&paths[..1])?;
    expect_closed(&paths[1..])?;
    scene.close()
}

#[test]
fn a_parallel_restart_fails_if_any_node_does() -> Result<()> {
    let scene = Scene::new(["a", "b"])?;
    let [a, b] = &scene.nodes;
    a.host.write("/tmp/broken", "")?;
    serve_http(b, 80, 200)?;
    let restart = "rollout restart app --nodes a,b --batch-size 2 --port 80 --grace 1s --yes";
    scene.attempt(restart)?.refusal("change order 1 failed")?;
    assert_eq!(calls(b), "restart app.service\n");
    scene.close()
}

#[test]
fn a_rollback_that_cannot_go_on_fails_at_its_deadline_and_can_be_asked_for_again() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let (hub, a) = (&scene.lab.hub, &scene.nodes[0]);
    let restart = |stage: &str, options: &str| {
        hub.host.write("/tmp/template.yaml", &format!("stages: [{stage}]"))?;
        scene.attempt(&format!(
            "rollout restart app --nodes a --template /tmp/template.yaml --yes {options}"
        ))
    };
    // The short timeout sets the deadline. The stop is undone whether or not it met that.
    restart("{task: stop, timeout: 1s}", "")?;
    // The second order keeps the node, so the first one's rollback has to wait.
    a.host.write("/tmp/hold", "")?;
    restart("{task: restart}", "--detach")?.success()?;
    scene.await_task(2, "restart", "a", TaskState::Running)?;
    let rollback = keyed(json!({"command": "rollback"}));
    Api::local(hub).post("/api/v1/control/changes/1/steer", &rollback)?.expect(200)?;
    let order = await_order(hub, 1, "failed")?;
    assert!(text(&order, "note")?.contains("undo stop"), "{}", order["note"]);

    a.host.run("rm /tmp/hold")?;
    await_order(hub, 2, "succeeded")?;
    hub.smm("change rollback 1")?;
    assert!(calls(a).ends_with("\nstart app.service\n"), "{}", calls(a));
    scene.close()
}

/// Restarts a unit that node `a` does not list, which fails after the drain.
fn leave_drained<const N: usize>(scene: &Scene<N>, options: &str) -> Result<()> {
    let restart = format!("rollout restart other --nodes a --grace 1s --yes {options}");
    scene.attempt(&restart)?.refusal("not in Agent__Units").map(drop)
}
