//! How long `smm-agent with` waits for its access, and what it does when that ends.

use anyhow::Result;
use smm_lab::eventually;
use smm_lab::probe::{expect_closed, expect_open};

use super::{Job, MEMBER, OUTSIDER, Scene};

#[test]
fn stop_ends_the_command_and_its_children_with_the_access() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let (host, path) = (&scene.build.host, [scene.build.tcp(&scene.staging, 22)]);
    let script =
        "(trap 'touch /tmp/child-told; exit' TERM; touch /tmp/ready; sleep 300 & wait); true";
    let job = Job(host.spawn(&mut scene.with(MEMBER, "--for 1h --stop", script))?);
    eventually("the job runs", || Ok(scene.has_run("ready")))?;
    expect_open(&path)?;
    scene.lab.hub.smm("link disable build staging:ssh")?;
    assert_eq!((job.finish()?, scene.has_run("child-told")), (Some(124), true));
    expect_closed(&path)
}

#[test]
fn stop_kills_a_command_that_ignores_term() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let mut command =
        scene.with(MEMBER, "--for 2s --stop", "trap '' TERM; sleep 40; echo survived");
    let outcome = scene.build.host.output(&mut command)?;
    assert_eq!((outcome.code, &*outcome.stdout), (Some(124), ""));
    Ok(())
}

#[test]
fn a_timeout_withdraws_the_request_and_runs_nothing() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let mut command = scene.with(OUTSIDER, "--for 1h --timeout 2s --json", "echo ran");
    let outcome = scene.build.host.output(&mut command)?;
    assert_eq!(outcome.code, Some(125));
    assert!(outcome.json()?["detail"].to_string().contains("not open within 2s"));
    assert_eq!(scene.lab.hub.list("request list --history --user guest")?.len(), 1);
    eventually("it is withdrawn", || Ok(scene.lab.hub.list("request list")?.is_empty())).map(drop)
}

#[test]
fn a_job_that_starts_while_control_restarts_runs() -> Result<()> {
    let mut scene = Scene::granted(&[])?;
    scene.lab.hub.terminate_control()?;
    let job = scene.start("early", MEMBER, "--for 1h")?;
    scene.expect_said("early", "trying again")?;
    scene.lab.hub.start_control()?;
    eventually("the job runs", || Ok(scene.has_run("early")))?;
    expect_open(&[scene.build.tcp(&scene.staging, 22)])?;
    assert_eq!(job.finish()?, Some(7));
    Ok(())
}

#[test]
fn a_job_names_its_link_as_smm_does_but_only_from_its_own_node() -> Result<()> {
    let scene = Scene::granted(&[])?;
    for (link, code) in [
        ("staging.smm:ssh", 0),
        ("staging 22/tcp", 0),
        ("build -> staging tcp/22", 0),
        ("other -> staging tcp/22", 2),
    ] {
        let outcome = scene.agent.attempt(&format!("with {link} --for 1m -- true"))?;
        assert_eq!(outcome.code, Some(code), "{link}: {}", outcome.stderr);
    }
    Ok(())
}
