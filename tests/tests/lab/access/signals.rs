//! `smm-agent with` stands between a job and its command, and neither can tell.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Host, eventually};

use super::Scene;

const WITH: &str = "smm-agent with staging 22 --for 1h -- sh -c";

/// Tests that were started in the background would pass on an ignored SIGINT.
fn afresh(line: &str) -> Command {
    let mut command = Host::command("env");
    command.arg("--default-signal").args(line.split(' '));
    command
}

#[test]
fn signals_reach_the_command_and_its_end_is_the_jobs() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let (host, path) = (&scene.build.host, [scene.build.tcp(&scene.staging, 22)]);
    let script = "for s in HUP INT QUIT USR1 USR2; do trap \"touch /tmp/SIG$s\" $s; done
                  trap 'exit 9' TERM; touch /tmp/ready; while :; do sleep 0.05; done";
    let mut job = host.spawn(afresh(WITH).arg(script))?;
    eventually("the job runs", || Ok(scene.has_run("ready")))?;
    let id = Pid::from_raw(job.id().try_into()?);
    for signal in
        [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2]
    {
        kill(id, signal)?;
        eventually(&format!("{signal} arrives"), || Ok(scene.has_run(signal.as_str())))?;
    }
    expect_open(&path)?;
    kill(id, Signal::SIGTERM)?;
    assert_eq!(job.wait()?.code(), Some(9));
    expect_closed(&path)?;

    let status = host.spawn(afresh(WITH).arg("kill -INT $$"))?.wait()?;
    assert_eq!(status.signal(), Some(Signal::SIGINT as i32));
    assert!(scene.lab.hub.list("link list")?.is_empty());
    assert_eq!(scene.agent.attempt("with staging 22 --for 1m -- /etc/passwd")?.code, Some(126));
    Ok(())
}

#[test]
fn the_command_keeps_its_input_and_what_nohup_ignores() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let mut command = Host::command("nohup");
    command.args(WITH.split(' '));
    let outcome = scene.build.host.feed(command.arg("kill -HUP $$ $PPID; cat"), "input")?;
    assert_eq!((&*outcome.stdout, &*outcome.stderr, outcome.code), ("input", "", Some(0)));
    Ok(())
}

#[test]
fn ctrl_c_at_a_terminal_closes_the_link_and_stops_the_calling_script() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let (host, path) = (&scene.build.host, [scene.build.tcp(&scene.staging, 22)]);
    let job = format!("{WITH} 'touch /tmp/ready; exec sleep 60'\ntouch /tmp/went-on\n");
    host.write("/tmp/job", &job)?;
    let mut script = afresh("script /dev/null -qec");
    script.arg("exec bash /tmp/job").stdin(Stdio::piped()).stdout(Stdio::null());
    let mut terminal = host.spawn(&mut script)?;
    eventually("the job runs", || Ok(scene.has_run("ready")))?;
    expect_open(&path)?;
    terminal.stdin.as_mut().context("no keyboard")?.write_all(b"\x03")?;
    eventually("the script has ended", || Ok(terminal.try_wait()?.is_some()))?;
    assert!(!scene.has_run("went-on"));
    expect_closed(&path)
}
