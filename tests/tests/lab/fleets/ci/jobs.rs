//! A job that is let in.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use smm_lab::Host;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::provider::ISSUER;

use super::{Scene, WAIT, WITH};
use crate::fleets::guide;
use crate::history::asking;

const GUIDE: &str = include_str!("../../../../../docs/tasks/ci-job.md");
const USER: u32 = 5001;

#[test]
fn a_job_has_its_link_while_its_command_runs_and_is_gone_afterwards() -> Result<()> {
    let scene = Scene::new(&[])?;
    let script = format!("echo $SMM_TARGET_ADDRESS >/tmp/address; {WAIT}; exit 7");
    let (mut job, node) = scene.start(&mut scene.command(WITH, &script))?;
    assert!(node.tcp(&scene.db, 5432).is_open()?);
    expect_closed(&[node.tcp(&scene.db, 22), scene.db.tcp(&node, 22)])?;
    assert_eq!(node.host.resolve("db-1.smm")?, Some(scene.db.address));
    assert_eq!(node.host.read("/tmp/address")?.trim(), scene.db.address.to_string());
    assert_eq!(job.wait()?.code(), Some(7));
    assert!(!scene.said().contains("warning"), "{}", scene.said());
    scene.expect_gone()
}

#[test]
fn the_audit_names_the_repository_the_ref_and_the_run() -> Result<()> {
    let scene = Scene::new(&[])?;
    scene.run("true")?.success()?;
    for action in ["node.add", "request.create"] {
        let records = scene.lab.hub.list(&format!("audit --action {action}"))?;
        let mut jobs = records.iter().map(|record| &record["details"]["job"]);
        let job =
            jobs.find(|job| job.is_object()).with_context(|| format!("no job in {records:?}"))?;
        assert_eq!(
            [&job["repository"], &job["ref"], &job["run"]],
            ["acme/shop", "refs/heads/main", "4711"]
        );
    }
    Ok(())
}

#[test]
fn only_what_no_standing_link_carries_is_asked_for() -> Result<()> {
    let scene = Scene::new(&[])?;
    let hub = &scene.lab.hub;
    hub.host.sh("smm link add tag:ci db-1 2000-5000; smm link disable tag:ci db-1 3306")?;
    let with = "with --oidc github db-1:4000,5432 --for 10m";
    let (mut job, node) = scene.start(&mut scene.command(with, WAIT))?;
    expect_open(&[node.tcp(&scene.db, 4000), node.tcp(&scene.db, 5432)])?;
    assert_eq!(Vec::from_iter(hub.list("request list")?.iter().map(|it| &it["port"])), [5432]);
    job.wait()?;

    let mut hole = scene.command("with --oidc github db-1:3306 --for 10m --timeout 1s", "true");
    scene.runner.host.output(&mut hole)?.refusal("waits for an operator")?;
    scene.expect_gone()
}

#[test]
fn under_sudo_the_command_is_the_users_and_has_no_token() -> Result<()> {
    let mut scene = Scene::new(&[])?;
    scene.runner.settings.insert("SMM_OIDC_TOKEN", scene.token("")?);
    let line = format!(
        "sudo -E smm-agent {WITH} -- sh -c 'id; env; cat /run/smm-job/* /proc/$PPID/environ'"
    );
    let outcome = scene.runner.host.output(&mut as_user(&scene, &line)?)?;
    let seen = &outcome.stdout;
    assert!(
        seen.starts_with("uid=5001(runner) gid=5001(runner) groups=5001(runner),5000(builders)\n"),
        "{outcome:?}"
    );
    assert!(seen.contains("\nHOME=/home/runner\n") && seen.contains("\nUSER=runner\n"), "{seen}");
    assert!(!["TOKEN", "SUDO_", "PRIVATE"].iter().any(|word| seen.contains(word)), "{seen}");
    Ok(())
}

#[test]
fn a_second_job_on_the_machine_is_refused_and_the_first_goes_on() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (mut first, node) = scene.start(&mut scene.command(WITH, WAIT))?;
    scene.run("true")?.refusal("another `smm-agent with --oidc`")?;
    expect_open(&[node.tcp(&scene.db, 5432)])?;
    assert!(first.wait()?.success());
    Ok(())
}

#[test]
fn a_job_that_is_set_up_wrongly_is_told_how() -> Result<()> {
    let mut scene = Scene::new(&[])?;
    let key = scene.lab.hub.smm("key add web")?;
    for (variable, value, cause) in [
        ("SMM_HUB", "", "needs the hub's code"),
        ("SMM_HUB", &key, "starts with SMMHUB1-"),
        ("ACTIONS_ID_TOKEN_REQUEST_URL", "", "id-token: write"),
        ("ACTIONS_ID_TOKEN_REQUEST_URL", "http://hub.example.test/", "no HTTPS URL"),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "stale", "HTTP 401"),
        ("SUDO_UID", "nobody", "no user of this machine"),
    ] {
        scene
            .runner
            .host
            .output(scene.command(WITH, "true").env(variable, value))?
            .refusal(cause)?;
    }
    scene.runner.attempt("with --oidc gihub db-1:5432 --for 1m -- true")?.refusal("gihub")?;
    scene.runner.host.output(scene.command(WITH, "true").uid(USER))?.refusal("as root")?;
    scene.expect_gone()?;
    scene.runner.enlist(&scene.lab.hub)?;
    scene.run("true")?.refusal("has joined a hub as runner").map(drop)
}

#[test]
fn the_guides_github_example_works() -> Result<()> {
    let mut scene = Scene::untrusted(&[])?;
    let cache = scene.lab.join("cache")?;
    let step = follow_guide(&mut scene, 0, "https://token.actions.githubusercontent.com")?;
    let (mut job, node) = scene.start(&mut as_user(&scene, &step)?)?;
    let paths = [node.tcp(&scene.db, 5432), node.tcp(&cache, 6379)];
    expect_open(&paths)?;
    let stream = smm_lab::probe::Stream::open(&paths[0])?;
    let audit = scene.lab.hub.host.sh(&guide::blocks(GUIDE, "sh")[2])?;
    stream.expect_cut_since(std::time::Instant::now())?;
    assert!(audit.contains("acme/shop"), "{audit}");
    job.wait()?;
    scene.expect_gone()
}

#[test]
fn the_guides_gitlab_example_works() -> Result<()> {
    let mut scene = Scene::untrusted(&[])?;
    let step = follow_guide(&mut scene, 1, "https://gitlab.com")?;
    let job = guide::scalars(&guide::blocks(GUIDE, "yaml")[1])?;
    let [variable, _, audience] = &job[2..5] else { anyhow::bail!("no id_tokens in {job:?}") };
    let token = scene.provider.token(&format!(
        "audience={audience}&sub=project_path:acme/shop&project_id=456&project_path=acme/shop&ref_type=branch&ref=main&pipeline_id=9"
    ))?;
    let mut shell = Host::command("sh");
    shell.args(["-ec", &step]).current_dir("/tmp");
    let (mut job, node) = scene
        .start(shell.env("SMM_HUB", &scene.runner.settings["SMM_HUB"]).env(variable, token))?;
    expect_open(&[node.tcp(&scene.db, 5432)])?;
    assert!(job.wait()?.success());
    scene.expect_gone()
}

/// Sets the hub up as one section does, with the lab's issuer, and gives that section's step.
fn follow_guide(scene: &mut Scene, section: usize, issuer: &str) -> Result<String> {
    let printed =
        scene.lab.hub.host.sh(&guide::blocks(GUIDE, "sh")[section].replace(issuer, ISSUER))?;
    scene.runner.settings.insert("SMM_HUB", printed.lines().next().context("no code")?.into());
    scene
        .runner
        .host
        .sh(&format!("printf '#!/bin/sh\\n{WAIT}' >/tmp/migrate; chmod +x /tmp/migrate"))?;
    let job = guide::scalars(&guide::blocks(GUIDE, "yaml")[section])?;
    job.into_iter().find(|line| line.contains("smm-agent with")).context("no step runs smm-agent")
}

/// A step of a hosted runner, whose user may use sudo.
pub fn as_user(scene: &Scene, step: &str) -> Result<Command> {
    scene.runner.host.sh(&format!(
        "add() {{ {{ grep -v ^runner: $1; printf \"$2\\n\"; }} >$1.new; mv $1.new $1; }}
         add /etc/passwd 'runner:*:{USER}:{USER}::/home/runner:/bin/sh'
         add /etc/group 'runner:*:{USER}:\\nbuilders:*:5000:runner'
         rm -f /etc/sudoers
         printf 'Defaults env_reset\\nrunner ALL=(ALL) NOPASSWD: ALL\\n' >/etc/sudoers
         chmod 440 /etc/sudoers"
    ))?;
    let mut shell = Host::command("sh");
    shell.args(["-ec", &format!("exec {step}")]).envs(&scene.runner.settings);
    shell.current_dir("/tmp").uid(USER).gid(USER);
    Ok(shell)
}

#[test]
fn the_history_of_access_names_a_job_that_is_long_gone() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (mut job, node) = scene.start(&mut scene.command(WITH, WAIT))?;
    let during = asking::moment();
    job.wait()?;
    scene.expect_gone()?;
    let spans = asking::access(&scene.lab.hub, &format!("--from tag:ci --at {during}"))?.access;
    assert!(spans.len() == 1 && spans[0].source.address == Some(node.address), "{spans:?}");
    let by_name = format!("access --from {} --at {during}", asking::name(&spans[0].source));
    assert!(scene.lab.hub.smm(&by_name)?.contains("(acme/shop, refs/heads/main, run 4711)"));
    assert_eq!(asking::could(&scene.lab.hub, asking::moment(), "--to db-1")?, asking::NOBODY);
    Ok(())
}
