//! An interrupted `smm-agent request --wait` withdraws its request, and `smm-agent cancel` ends one.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};
use smm_lab::{Host, Outcome, eventually, slowed};

use super::{MEMBER, OUTSIDER, Scene};

/// Longer than a restarted agent gives its users to come back.
const PAST_THE_GRACE: Duration = Duration::from_secs(7);

/// A scene with no grant, and a path that an approval has been seen to open and is closed again.
fn scene() -> Result<(Scene, [Path; 1])> {
    let scene = Scene::new(&[])?;
    let path = [scene.build.tcp(&scene.staging, 22)];
    let job = scene.start("proof", MEMBER, "--for 1h")?;
    scene.decide("approve", "")?;
    expect_open(&path)?;
    job.finish()?;
    Ok((scene, path))
}

/// Starts a `request --wait`, and gives the id of its pending request too.
fn wait(scene: &Scene) -> Result<(Child, String)> {
    // Tests that were started in the background would pass on an ignored SIGINT.
    let mut command = Host::command("env");
    command.args("--default-signal smm-agent request staging 22 --for 1h --wait".split(' '));
    let log = scene.build.host.enter(|| std::fs::File::create("/tmp/waiter.said"))?;
    command.uid(OUTSIDER).gid(OUTSIDER).stdout(Stdio::null()).stderr(log);
    let waiter = scene.build.host.spawn(&mut command)?;
    scene.expect_said("waiter", "waits for an operator")?;
    Ok((waiter, id_of(&scene.pending()?)?))
}

fn interrupt(mut waiter: Child, signal: Signal) -> Result<()> {
    kill(Pid::from_raw(waiter.id().try_into()?), signal)?;
    assert!(!waiter.wait()?.success());
    Ok(())
}

#[track_caller]
fn expect_withdrawn(scene: &Scene, id: &str, path: &[Path]) -> Result<()> {
    let hub = &scene.lab.hub;
    eventually("it is withdrawn", || Ok(hub.list("request list")?.is_empty()))?;
    hub.host.attempt(&format!("smm request approve {id}"))?.refusal("ended")?;
    expect_closed(path)
}

fn attempt_as(scene: &Scene, user: u32, arguments: &str) -> Result<Outcome> {
    scene.build.host.output(scene.agent.command(arguments).uid(user).gid(user))
}

fn request_as(scene: &Scene, user: u32, arguments: &str) -> Result<String> {
    id_of(&attempt_as(scene, user, &format!("request staging {arguments} --json"))?.json()?)
}

fn id_of(request: &Value) -> Result<String> {
    request["id"].as_str().map(String::from).context("no id")
}

#[test]
fn any_signal_withdraws_a_waiting_request() -> Result<()> {
    let (scene, path) = scene()?;
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let (waiter, id) = wait(&scene)?;
        interrupt(waiter, signal)?;
        expect_withdrawn(&scene, &id, &path).context(signal)?;
    }
    Ok(())
}

#[test]
fn a_wait_interrupted_while_control_is_down_is_withdrawn_when_it_is_back() -> Result<()> {
    let (mut scene, path) = scene()?;
    let (waiter, id) = wait(&scene)?;
    scene.lab.hub.kill_control();
    interrupt(waiter, Signal::SIGKILL)?;
    scene.lab.hub.start_control()?;
    expect_withdrawn(&scene, &id, &path)
}

#[test]
fn a_wait_interrupted_while_the_agent_is_down_is_withdrawn_when_it_is_back() -> Result<()> {
    let (mut scene, path) = scene()?;
    let (waiter, id) = wait(&scene)?;
    scene.agent.kill();
    interrupt(waiter, Signal::SIGKILL)?;
    scene.agent.start()?;
    expect_withdrawn(&scene, &id, &path)
}

#[test]
fn a_wait_outlives_restarts_of_the_agent_and_of_control() -> Result<()> {
    let (mut scene, path) = scene()?;
    let (mut waiter, _) = wait(&scene)?;
    scene.lab.hub.kill_control();
    scene.agent.start()?;
    sleep(PAST_THE_GRACE);
    scene.lab.hub.start_control()?;
    scene.decide("approve", "")?;
    assert!(waiter.wait()?.success(), "{}", scene.said("waiter"));
    expect_open(&path)
}

#[test]
fn access_stays_once_the_wait_has_returned() -> Result<()> {
    let (mut scene, path) = scene()?;
    let (mut waiter, _) = wait(&scene)?;
    scene.decide("approve", "")?;
    assert!(waiter.wait()?.success(), "{}", scene.said("waiter"));
    scene.agent.start()?;
    sleep(PAST_THE_GRACE);
    expect_open(&path)
}

#[test]
fn requests_lists_the_pending_and_the_approved() -> Result<()> {
    let scene = Scene::granted(&[])?;
    assert_eq!(scene.agent.attempt("requests --json")?.json()?, Value::Array(Vec::new()));
    request_as(&scene, MEMBER, "80 --for 1h")?;
    scene.decide("deny", "")?;
    let approved = request_as(&scene, MEMBER, "22 --for 1h --wait")?;
    let pending = request_as(&scene, OUTSIDER, "22 --for 1h")?;

    let listed = attempt_as(&scene, OUTSIDER, "requests --json")?.json()?;
    let ids: Result<Vec<_>> = listed.as_array().context("no list")?.iter().map(id_of).collect();
    assert_eq!(ids?, [&*pending, &*approved]);
    let table = attempt_as(&scene, OUTSIDER, "requests")?.success()?;
    for row in [[&*approved, "approved", "runner"], [&*pending, "pending", "guest"]] {
        assert!(table.lines().any(|line| row.iter().all(|cell| line.contains(cell))), "{table}");
    }
    Ok(())
}

#[test]
fn listing_keeps_no_dead_jobs_lease_alive() -> Result<()> {
    let mut scene = Scene::granted(&[("Control__LeaseSeconds", "6")])?;
    let path = [scene.build.tcp(&scene.staging, 22)];
    let mut job = scene.run("dead", "--for 1h")?;
    expect_open(&path)?;
    scene.agent.kill();
    job.0.kill()?;
    scene.agent.start()?;
    eventually("the lease has ended", || {
        Ok(scene.agent.attempt("requests --json")?.json()? == Value::Array(Vec::new()))
    })?;
    eventually("the Link has closed", || Ok(scene.lab.hub.list("link list")?.is_empty()))?;
    expect_closed(&path)
}

#[test]
fn cancel_ends_one_request_and_the_link_closes_with_the_last() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let path = scene.build.tcp(&scene.staging, 22);
    let first = request_as(&scene, MEMBER, "22 --for 1h --wait")?;
    let second = request_as(&scene, MEMBER, "22 --for 1h --wait")?;
    let stream = Stream::open(&path)?;
    attempt_as(&scene, MEMBER, &format!("cancel {first}"))?.success()?;
    sleep(slowed(Duration::from_millis(200)));
    stream.expect_no_loss()?;
    let stream = Stream::open(&path)?;
    attempt_as(&scene, MEMBER, &format!("cancel {second}"))?.success()?;
    stream.expect_cut_since(Instant::now())
}

#[test]
fn only_root_cancels_another_users_request() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let path = [scene.build.tcp(&scene.staging, 22)];
    let cancel = format!("cancel {}", request_as(&scene, MEMBER, "22 --for 1h --wait")?);
    attempt_as(&scene, OUTSIDER, &cancel)?.refusal("is runner's")?;
    expect_open(&path)?;
    scene.agent.attempt(&cancel)?.success()?;
    expect_closed(&path)
}

#[test]
fn a_cancelled_wait_fails() -> Result<()> {
    let (scene, path) = scene()?;
    let (mut waiter, id) = wait(&scene)?;
    attempt_as(&scene, OUTSIDER, &format!("cancel {id}"))?.success()?;
    assert_eq!(waiter.wait()?.code(), Some(1));
    expect_withdrawn(&scene, &id, &path)
}

#[test]
fn cancelling_again_changes_nothing() -> Result<()> {
    let scene = Scene::new(&[])?;
    let cancel = format!("cancel {} --json", request_as(&scene, MEMBER, "22 --for 1h")?);
    for changed in [true, false] {
        let outcome = attempt_as(&scene, MEMBER, &cancel)?;
        assert_eq!((outcome.code, &outcome.json()?["changed"]), (Some(0), &changed.into()));
    }
    Ok(())
}

#[test]
fn cancel_refuses_an_id_that_is_not_this_nodes() -> Result<()> {
    let scene = Scene::new(&[])?;
    let cancel = format!("cancel {}", uuid::Uuid::new_v4());
    scene.agent.attempt(&cancel)?.refusal("this node has no request").map(drop)
}
