//! Jobs and change orders that are under way when the active hub fails.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{eventually, sleep_until};

use super::scene::Scene;
use crate::logins::desk::Desk;
use crate::orders::scene::{calls, serve_http, serve_units};

#[test]
fn a_job_keeps_its_link_across_a_failover_and_still_ends_it() -> Result<()> {
    let mut scene = Scene::with(&[("Control__LeaseSeconds", "12")])?;
    let ([build, _target], [a, b]) = scene.agents()?;
    let path = a.tcp(&b, 22);
    scene.lab.hub.smm("grant add a b 22 --max 1h")?;
    let mut job =
        build.host.spawn(build.command("with b 22 --for 1h -- cat").stdin(Stdio::piped()))?;
    expect_open(std::slice::from_ref(&path))?;
    let stream = Stream::open(&path)?;
    let last_lease_of_first = Instant::now() + Duration::from_secs(13);
    scene.fail_over()?;
    sleep_until(last_lease_of_first);
    stream.expect_flowing()?;
    assert_eq!(scene.second.list("request list --history")?.len(), 1);

    drop(job.stdin.take());
    assert!(job.wait()?.success());
    stream.expect_cut_since(Instant::now())
}

#[test]
fn a_job_that_ends_while_no_hub_is_active_has_its_link_closed_by_the_next() -> Result<()> {
    let mut scene = Scene::with(&[("Control__LeaseSeconds", "300")])?;
    let ([build, _target], [a, b]) = scene.agents()?;
    let path = [a.tcp(&b, 22)];
    scene.lab.hub.smm("grant add a b 22 --max 1h")?;
    let mut job =
        build.host.spawn(build.command("with b 22 --for 1h -- cat").stdin(Stdio::piped()))?;
    expect_open(&path)?;
    scene.lab.hub.kill_control();
    drop(job.stdin.take());
    assert!(job.wait()?.success());
    scene.second.expect_hub("hub-2", "active")?;
    eventually("the Link has closed", || Ok(scene.second.list("link list")?.is_empty()))?;
    scene.second.allow(&[a.tcp(&b, 80)])?;
    expect_open(&[a.tcp(&b, 80)])?;
    expect_closed(&path)
}

#[test]
fn a_change_order_and_the_wait_for_it_carry_on_and_no_task_runs_twice() -> Result<()> {
    let mut scene = Scene::with(&[("Control__TaskLeaseSeconds", "3")])?;
    let (_agents, nodes) = scene.agents()?;
    let laptop = scene.lab.add_host("laptop")?;
    let desk = Desk::logged_in(&laptop, &scene.lab.hub.smm("operator add alice")?)?;
    for node in &nodes {
        serve_units(&node.host)?;
        serve_http(node, 8080, 200)?;
        scene.lab.hub.expect_status(node.name(), "online")?;
    }
    let ([a, b], path) = (&nodes, [nodes[1].udp(&nodes[0], 8080)]);
    scene.lab.hub.allow(&path)?;
    expect_open(&path)?;
    a.host.write("/tmp/hold", "")?;
    std::thread::scope(|scope| {
        let rollout = scope
            .spawn(|| desk.smm("rollout restart app --nodes a,b --port 8080 --grace 1s --yes"));
        eventually("systemd is asked", || Ok(!calls(a).is_empty()))?;
        scene.fail_over()?;
        expect_closed(&path)?;
        a.host.run("rm /tmp/hold")?;
        rollout.join().expect("it does not panic")
    })?;
    assert_eq!(scene.second.json("change show 1")?["state"], "succeeded");
    assert_eq!([calls(a), calls(b)], ["restart app.service\n"; 2]);
    expect_open(&path)
}
