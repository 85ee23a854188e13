//! `kill -9` of control and of the agent, at each kind of step.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use smm_api::{OrderState, TaskState};
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Host, eventually};

use super::scene::{Scene, calls, serve_http};

/// With no helper to call, a hub task's intent is stored and goes no further.
fn stall_hub(scene: &mut Scene<1>) -> Result<()> {
    scene.lab.hub.settings.insert("Control__HubHelperPath", "/nowhere".into());
    scene.lab.hub.start_control()
}

fn revive_hub(scene: &mut Scene<1>) -> Result<()> {
    scene.lab.hub.settings.remove("Control__HubHelperPath");
    scene.lab.hub.start_control()
}

#[test]
fn a_restart_resumes_after_each_death_and_is_done_once() -> Result<()> {
    let mut scene = Scene::new(["a"])?;
    let (a, path) = (scene.nodes[0].clone(), [scene.peer.udp(&scene.nodes[0], 8080)]);
    scene.lab.hub.allow(&path)?;
    expect_open(&path)?;
    a.host.write("/tmp/hold", "")?;
    stall_hub(&mut scene)?;
    scene.lab.hub.smm("rollout restart app --nodes a --port 8080 --grace 1s --yes --detach")?;
    scene.await_task(1, "drain", "a", TaskState::Running)?;
    sleep(Duration::from_secs(2));
    assert_eq!(
        scene.order(1)?.tasks[0].progress.state,
        TaskState::Running,
        "the kernel shows no drain"
    );
    revive_hub(&mut scene)?;

    // The agent dies with the restart under way, and then its answer finds control dead.
    eventually("systemd is asked", || Ok(!calls(&a).is_empty()))?;
    expect_closed(&path)?;
    scene.agents[0].start()?;
    eventually("the task is claimed again", || Ok(scene.order(1)?.tasks[1].progress.claims == 2))?;
    scene.lab.hub.kill_control();
    a.host.run("rm /tmp/hold")?;
    eventually("the agent has the answer", || {
        Ok(scene.agents[0].log().contains("systemctl restart"))
    })?;
    scene.agents[0].start()?;
    scene.lab.hub.start_control()?;

    scene.await_task(1, "check-port", "a", TaskState::Running)?;
    scene.agents[0].start()?;
    stall_hub(&mut scene)?;
    serve_http(&a, 8080, 200)?;
    scene.await_task(1, "reopen", "a", TaskState::Running)?;
    expect_closed(&path)?;
    revive_hub(&mut scene)?;
    scene.await_state(1, OrderState::Succeeded)?;
    expect_open(&path)?;
    assert_eq!(calls(&a), "restart app.service\n");
    scene.close()
}

#[test]
fn an_apply_and_its_rollback_resume_after_each_death() -> Result<()> {
    let mut scene = Scene::new(["a"])?;
    let (a, peer) = (scene.nodes[0].clone(), scene.peer.clone());
    let (old, new, other) = ([a.tcp(&peer, 22)], [a.tcp(&peer, 80)], [peer.tcp(&a, 80)]);
    scene.apply("links: [{from: a, to: peer, ports: [22]}]", "")?.success()?;
    stall_hub(&mut scene)?;
    let file =
        "links: [{from: a, to: peer, ports: [80], check: port}, {from: peer, to: a, ports: [80]}]";
    scene.apply(file, "--batches 2 --pause manual --detach")?.success()?;
    scene.await_task(1, "open", "a", TaskState::Running)?;
    expect_closed(&new)?;
    revive_hub(&mut scene)?;
    scene.await_task(1, "check", "a", TaskState::Running)?;
    stall_hub(&mut scene)?;
    serve_http(&peer, 80, 200)?;
    scene.await_task(1, "close", "a", TaskState::Running)?;
    expect_open(&old)?;
    revive_hub(&mut scene)?;
    scene.await_state(1, OrderState::Paused)?;
    expect_closed(&old)?;
    scene.lab.hub.start_control()?;
    expect_closed(&other)?;
    scene.lab.hub.smm("change continue 1")?;
    scene.await_state(1, OrderState::Succeeded)?;
    expect_open(&other)?;

    stall_hub(&mut scene)?;
    let mut waiter = scene
        .lab
        .hub
        .host
        .spawn(Host::command("smm").args(["change", "rollback", "1"]).stdout(Stdio::null()))?;
    scene.await_task(1, "undo open of batch 2", "peer", TaskState::Running)?;
    revive_hub(&mut scene)?;
    scene.await_state(1, OrderState::RolledBack)?;
    assert!(waiter.wait()?.success(), "the command waits through a restart of control");
    expect_open(&old)?;
    expect_closed(&[new, other].concat())?;
    scene.close()
}
