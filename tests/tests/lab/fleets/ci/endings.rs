//! However a job ends, its node goes.

use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use smm_lab::probe::{Stream, expect_open};
use smm_lab::{eventually, slowed};

use super::jobs::as_user;
use super::{Scene, WAIT, WITH};

const LOOP: &str = "touch /tmp/running; while :; do sleep 0.05; done";

#[test]
fn a_command_that_cannot_run_leaves_nothing() -> Result<()> {
    let scene = Scene::new(&[])?;
    assert_eq!(scene.runner.attempt(&format!("{WITH} -- /missing"))?.code, Some(127));
    scene.expect_gone()
}

#[test]
fn a_cancelled_command_keeps_its_link_while_it_cleans_up() -> Result<()> {
    let scene = Scene::new(&[])?;
    let script = format!("trap 'touch /tmp/cleaning; cat; exit 9' TERM; {LOOP}");
    let (mut job, node) = scene.start(&mut scene.command(WITH, &script))?;
    terminate(&job)?;
    eventually("it cleans up", || Ok(node.host.read("/tmp/cleaning").is_ok()))?;
    expect_open(&[node.tcp(&scene.db, 5432)])?;
    assert_eq!(job.wait()?.code(), Some(9));
    scene.expect_gone()
}

#[test]
fn a_job_that_is_cancelled_while_it_waits_for_a_person_leaves() -> Result<()> {
    let scene = Scene::new(&[])?;
    let mut job = scene.spawn(&mut scene.command("with --oidc github db-1:22 --for 1m", "true"))?;
    eventually("it waits", || Ok(scene.said().contains("waits for an operator")))?;
    terminate(&job)?;
    assert_eq!(job.wait()?.code(), Some(125));
    assert!(scene.lab.hub.list("request list")?.is_empty());
    scene.expect_gone()
}

#[test]
fn the_agent_leaves_for_a_job_that_is_killed() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (mut job, node) = scene.start(&mut scene.command(WITH, WAIT))?;
    expect_open(&[node.tcp(&scene.db, 5432)])?;
    job.kill()?;
    job.wait()?;
    await_gone(&scene)
}

#[test]
fn a_job_whose_sudo_is_killed_ends_its_command_and_leaves() -> Result<()> {
    let scene = Scene::new(&[])?;
    let step = format!("sudo -E smm-agent {WITH} -- sh -c '{LOOP}'");
    let (mut sudo, node) = scene.start(&mut as_user(&scene, &step)?)?;
    expect_open(&[node.tcp(&scene.db, 5432)])?;
    sudo.kill()?;
    sudo.wait()?;
    await_gone(&scene)
}

#[test]
fn the_hub_removes_a_runner_that_is_killed_whole() -> Result<()> {
    let silence = slowed(Duration::from_secs(4)).as_secs().to_string();
    let scene = Scene::new(&[("Control__EphemeralSeconds", &silence)])?;
    let (job, node) = scene.start(&mut scene.command(WITH, WAIT))?;
    let stream = Stream::open(&node.tcp(&scene.db, 5432))?;
    kill_with_its_agent(&scene, job)?;
    eventually("the hub removes it", || Ok(!scene.has_job()?))?;
    stream.expect_cut_since(Instant::now())
}

#[test]
fn the_next_job_clears_away_one_that_was_killed_whole() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (job, _) = scene.start(&mut scene.command(WITH, WAIT))?;
    kill_with_its_agent(&scene, job)?;
    assert!(scene.has_job()?);
    let (mut next, node) = scene.start(&mut scene.command(WITH, WAIT))?;
    expect_open(&[node.tcp(&scene.db, 5432)])?;
    next.wait()?;
    scene.expect_gone()
}

#[test]
fn a_job_on_a_standing_link_leaves_when_its_time_is_up() -> Result<()> {
    let scene = Scene::new(&[])?;
    scene.lab.hub.smm("link add tag:ci db-1 22")?;
    let with =
        format!("with --oidc github db-1:22 --for {}s", slowed(Duration::from_secs(3)).as_secs());
    let (mut job, node) = scene.start(&mut scene.command(&with, WAIT))?;
    expect_open(&[node.tcp(&scene.db, 22)])?;
    eventually("it leaves", || Ok(!scene.has_job()?))?;
    assert!(job.try_wait()?.is_none() && job.wait()?.success());
    scene.expect_gone()
}

#[test]
fn stop_ends_a_job_whose_standing_link_is_disabled() -> Result<()> {
    let scene = Scene::new(&[])?;
    scene.lab.hub.smm("link add tag:ci db-1 22")?;
    let (mut job, node) =
        scene.start(&mut scene.command("with --oidc github db-1:22 --for 1m --stop", LOOP))?;
    expect_open(&[node.tcp(&scene.db, 22)])?;
    scene.lab.hub.smm("link disable tag:ci db-1 22")?;
    assert_eq!(job.wait()?.code(), Some(124));
    assert!(scene.said().contains("a Link to db-1 is closed"), "{}", scene.said());
    scene.expect_gone()
}

fn terminate(job: &Child) -> Result<()> {
    Ok(kill(Pid::from_raw(job.id().try_into()?), Signal::SIGTERM)?)
}

fn await_gone(scene: &Scene) -> Result<()> {
    eventually("the job is gone", || Ok(scene.expect_gone().is_ok()))
        .map(drop)
        .or_else(|_| scene.expect_gone())
}

/// The job is held still, so that neither process sees the other die.
fn kill_with_its_agent(scene: &Scene, mut job: Child) -> Result<()> {
    kill(Pid::from_raw(job.id().try_into()?), Signal::SIGSTOP)?;
    scene
        .runner
        .host
        .sh("kill -KILL $(grep -lxz 'serve-jo[b]' /proc/[0-9]*/cmdline | cut -d/ -f3)")?;
    job.kill()?;
    Ok(job.wait().map(drop)?)
}
