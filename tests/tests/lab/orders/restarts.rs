use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_api::{LogLine, OrderState, TaskState};
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{eventually, sleep_until};

use super::scene::{Scene, calls, serve_http};

#[test]
fn a_drained_link_takes_no_connection_and_the_kernel_ends_the_live_ones() -> Result<()> {
    let mut scene = Scene::new(["web"])?;
    let paths = scene.peer.tcp_and_udp(&scene.nodes[0], 5000);
    scene.lab.hub.allow(&paths)?;
    let template = "stages: [{task: drain, grace: 6s}, {task: restart}, {task: reopen}]";
    scene.lab.hub.host.write("/tmp/template.yaml", template)?;
    let streams = Stream::open_all(&paths)?;
    scene.lab.hub.smm(
        "rollout restart app --nodes web --port 5000 --template /tmp/template.yaml --yes --detach",
    )?;
    eventually("both drain", || Ok(scene.lab.hub.count_events("link.draining")? == 2))?;
    let end = Instant::now() + Duration::from_secs(7);
    assert_eq!(scene.lab.hub.json("reconcile")?["changed"], 0);
    assert_eq!(scene.attempt("why peer web 5000 --json")?.json()?["cause"], "link-draining");
    scene.lab.hub.kill_daemons();
    expect_closed(&paths)?;
    streams.iter().try_for_each(Stream::expect_flowing)?;
    sleep_until(end);
    streams.iter().try_for_each(|stream| stream.expect_cut_since(end))?;
    assert_eq!(calls(&scene.nodes[0]), "");
    drop(streams);

    scene.lab.hub.start()?;
    scene.await_state(1, OrderState::Succeeded)?;
    expect_open(&paths)?;
    assert_eq!(calls(&scene.nodes[0]), "restart app.service\n");
    scene.close()
}

#[test]
fn a_node_that_fails_stays_drained_and_a_disable_outlasts_the_reopening() -> Result<()> {
    let scene = Scene::new(["a", "b"])?;
    let (hub, [a, b]) = (&scene.lab.hub, &scene.nodes);
    let paths = [scene.peer.udp(a, 8080), scene.peer.udp(b, 8080), a.udp(b, 8080)];
    hub.allow(&paths)?;
    expect_open(&paths)?;
    let rollout = |words: &str| {
        scene.attempt(&format!("rollout restart {words} --port 8080 --grace 1s --yes"))
    };
    rollout("app --nodes a,peer")?.refusal("peer has no agent")?;
    let said = rollout("sshd --nodes a,b")?.refusal("sshd.service is not in Agent__Units")?;
    assert!(said.contains("stay drained"), "{said}");
    expect_closed(&paths[..1])?;
    expect_open(&paths[1..])?;
    hub.smm("change rollback 1")?;
    expect_open(&paths)?;
    assert_eq!(calls(a), "");

    serve_http(b, 8080, 200)?;
    a.host.write("/tmp/broken", "")?;
    b.host.write("/tmp/hold", "")?;
    rollout("app --nodes a,b --batch-size 2 --detach")?.success()?;
    scene.await_task(2, "reopen", "a", TaskState::LeftOut)?;
    hub.disable(&paths[2..])?;
    b.host.run("rm /tmp/hold")?;
    assert_eq!(scene.await_state(2, OrderState::Failed)?.head.note, "it failed on a");
    expect_open(&paths[1..2])?;
    expect_closed(&[paths[0].clone(), paths[2].clone()])?;
    scene.close()
}

#[test]
fn a_url_check_outwaits_a_slow_start_but_not_errors_and_can_be_retried_or_skipped() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let (hub, a) = (&scene.lab.hub, &scene.nodes[0]);
    let template = "stages:
        - {name: own, task: check-url, errors: 1s, retries: manual}
        - {name: far, task: check-port, target: peer, port: 80, timeout: 1s, retries: manual}
        - {task: restart}";
    hub.host.write("/tmp/template.yaml", template)?;
    hub.smm("rollout restart app --nodes a --port 8080 --url /up --template /tmp/template.yaml --yes --detach")?;
    scene.await_task(1, "own", "a", TaskState::Running)?;
    let status = serve_http(a, 8080, 0)?;
    // Longer than both the time allowed for errors and a lease.
    sleep(Duration::from_secs(4));
    let progress = scene.order(1)?.tasks.remove(0).progress;
    assert_eq!((progress.state, progress.claims), (TaskState::Running, 1));
    status.store(503, Ordering::Relaxed);
    scene.await_task(1, "own", "a", TaskState::Stuck)?;
    status.store(200, Ordering::Relaxed);
    hub.smm("change retry 1")?;
    scene.await_task(1, "far", "a", TaskState::Stuck)?;
    hub.smm("change skip 1 --node a")?;
    scene.await_state(1, OrderState::Succeeded)?;
    let log: Vec<LogLine> = serde_json::from_value(hub.json("change log 1")?)?;
    let errors =
        Vec::from_iter(log.iter().filter(|line| line.event == "error").map(|line| &*line.note));
    assert_eq!(
        errors,
        [
            "a:8080/up: HTTP 503 Service Unavailable for 1 s",
            "peer:80: this node has no open Link to it"
        ]
    );
    scene.close()
}
