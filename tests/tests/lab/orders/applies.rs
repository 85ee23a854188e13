use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::Result;
use smm_api::{OrderState, TaskState};
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::scene::{Scene, serve_http};

#[test]
fn a_second_batch_that_fails_its_check_ends_in_exactly_the_former_connectivity() -> Result<()> {
    let scene = Scene::new(["a", "b", "c"])?;
    let (hub, peer) = (&scene.lab.hub, &scene.peer);
    let to = |port| scene.nodes.each_ref().map(|node| node.tcp(peer, port));
    let kept = "{from: [a, b, c], to: peer, ports: [22]}";
    let former = format!("links: [{kept}, {{from: [a, b, c], to: peer, ports: [5432]}}]");
    scene.apply(&former, "")?.success()?;
    hub.smm("link add a peer 9000 --for 1h")?;
    let before = [&to(22)[..], &to(5432), &to(9000)[..1]].concat();
    expect_open(&before)?;
    let bystander = Stream::open(&to(22)[0])?;

    // b alone is sent to a port that answers with errors.
    serve_http(peer, 8080, 200)?;
    let broken = serve_http(peer, 8081, 500)?;
    let file = format!(
        "links:
          - {kept}
          - {{from: a, to: peer, ports: [9000]}}
          - {{from: [a, c], to: peer, ports: [8080], check: port}}
          - {{from: b, to: peer, ports: [8081], check: {{url: /healthz}}}}"
    );
    scene
        .apply(&file, "--adopt --batches 3 --pause manual --check-timeout 2s --detach")?
        .success()?;
    scene.await_state(1, OrderState::Paused)?;
    assert!(to(8080)[0].delivers()?);
    expect_closed(&[&to(5432)[..1], &to(8080)[1..]].concat())?;
    scene.apply(&former, "")?.refusal("change order 1 is still applying")?;
    hub.smm("change continue 1")?;
    scene
        .attempt("change log 1 --follow")?
        .refusal("rolled back: check failed on b: peer:8081/healthz: HTTP 500")?;

    expect_open(&before)?;
    expect_closed(&[to(8080), to(8081)].concat())?;
    bystander.expect_no_loss()?;
    let order = scene.await_state(1, OrderState::RolledBack)?;
    assert!(order.tasks.iter().all(|task| task.node.as_str() != "c" || task.progress.claims == 0));
    let adopted = hub.policy(&to(9000)[0])?;
    assert!(adopted["managedBy"] == "operator" && adopted["expiresAt"].is_string(), "{adopted}");
    assert!(scene.apply(&former, "")?.success()?.ends_with("revision=3 changed=0\n"));

    broken.store(204, Ordering::Relaxed);
    scene.apply(&file, "--batch-size 2")?.success()?;
    assert!(to(8081)[1].delivers()? && to(8080)[2].delivers()?);
    expect_closed(&to(5432))?;
    scene.attempt("change rollback 1")?.success()?;
    scene.attempt("change rollback 2")?.success()?;
    expect_open(&before)?;
    expect_closed(&[to(8080), to(8081)].concat())?;
    scene.close()
}

#[test]
fn no_order_or_rollback_reopens_what_a_disable_or_a_quarantine_closed() -> Result<()> {
    let scene = Scene::new(["a", "b"])?;
    let (hub, [a, b]) = (&scene.lab.hub, &scene.nodes);
    let from = |node: &smm_lab::Node| [1, 2, 3, 4].map(|port| node.tcp(&scene.peer, port));
    let (of_a, of_b) = (from(a), from(b));
    scene.apply("links: [{from: [a, b], to: peer, ports: [1, 2]}]", "")?.success()?;
    expect_open(&[&of_a[..2], &of_b[..2]].concat())?;
    let file =
        "links: [{from: a, to: peer, ports: [3]}, {from: b, to: peer, ports: [3, 4], check: port}]";
    scene.apply(file, "--batches 2 --pause manual --detach")?.success()?;
    scene.await_state(1, OrderState::Paused)?;

    // One that the order has closed, and one that it has yet to open.
    hub.smm("link disable a peer 1")?;
    hub.smm("link disable b peer 3")?;
    hub.smm("change continue 1")?;
    scene.await_task(1, "check", "b", TaskState::Running)?;
    expect_closed(&of_b[2..3])?;
    let stream = Stream::open(&of_b[1])?;
    hub.smm("node quarantine b")?;
    stream.expect_cut_since(Instant::now())?;
    hub.smm("change rollback 1")?;
    scene.await_state(1, OrderState::RolledBack)?;
    expect_open(&of_a[1..2])?;
    expect_closed(&[&of_a[..1], &of_a[2..], &of_b].concat())?;
    hub.smm("node release b")?;
    hub.smm("link release a peer 1")?;
    expect_open(&[&of_a[..2], &of_b[..2]].concat())?;
    expect_closed(&of_b[2..])?;
    scene.close()
}

#[test]
fn a_check_that_never_passed_is_made_again_and_needed_layers_get_the_first_batches() -> Result<()> {
    let scene = Scene::new(["web"])?;
    let (hub, [web], peer) = (&scene.lab.hub, &scene.nodes, &scene.peer);
    let (old, front) = ([web.tcp(peer, 22)], [peer.tcp(web, 80)]);
    scene.apply("links: [{from: web, to: peer, ports: [22]}]", "")?.success()?;
    let file = "
        layers:
          data: {links: [{from: web, to: peer, ports: [5432], check: port}]}
          app: {needs: data, links: [{from: peer, to: web, ports: [80]}]}
        enable: app";
    for _ in 0..2 {
        scene
            .apply(file, "--batches 2 --no-rollback --check-timeout 1s")?
            .refusal("check data failed")?;
        expect_open(&old)?;
        expect_closed(&front)?;
    }

    // What a rollback gives back under a quarantine waits for the release.
    serve_http(peer, 5432, 200)?;
    scene.apply(file, "")?.success()?;
    assert!(scene.apply(file, "")?.success()?.ends_with("changed=0\n"));
    expect_open(&front)?;
    hub.smm("node quarantine web")?;
    hub.smm("change rollback 3")?;
    expect_closed(&old)?;
    hub.smm("node release web")?;
    expect_open(&old)?;
    expect_closed(&front)?;
    scene.close()
}
