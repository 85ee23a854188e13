//! What operators and jobs are told.

use anyhow::{Context, Result};
use smm_lab::Host;
use smm_lab::probe::{expect_closed, expect_open};

use super::{OUTSIDER, Scene};

const ESCAPES: &str = "\x1b[2J\u{9b}\r\nmark";

#[test]
fn escape_codes_in_reasons_stay_text_on_both_sides() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let hub = &scene.lab.hub;
    let smm = |line: &str| {
        hub.host.output(Host::command("smm").args(line.split(' ')).args(["--reason", ESCAPES]))
    };
    let mut ask = scene.agent.command("request staging 22 --for 1m --reason");
    scene.agent.host.output(ask.arg(ESCAPES))?.success()?;
    smm("grant add build hub 22 --max 1m")?.success()?;
    let job = scene.start("denied", OUTSIDER, "--for 1m")?;
    smm(&format!("request deny {}", scene.pending()?["id"].as_str().context("no id")?))?
        .success()?;
    job.finish()?;
    let mut texts = vec![scene.said("denied")];
    for line in ["request list --history", "link list", "grant list", "audit"] {
        texts.extend([hub.smm(line)?, hub.smm(&format!("{line} --json"))?]);
    }
    texts.push(hub.smm("why build staging 22 --json")?);
    for text in texts {
        let is_raw = text.contains(['\x1b', '\u{9b}', '\r']) || text.contains("\nmark");
        assert!(text.contains("mark") && !is_raw, "{text:?}");
    }
    Ok(())
}

#[test]
fn why_points_to_the_grant_or_the_waiting_request() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.tcp(&scene.staging, 22)]);
    let fix = || -> Result<String> {
        let why = hub.host.attempt("smm why build staging 22 --json")?.json()?;
        why["fix"].as_str().map(String::from).context("no fix")
    };
    let advice = fix()?;
    scene.build.host.sh(&advice.trim_start_matches("on build: ").replace("COMMAND", "true"))?;
    let job = scene.start("waiter", OUTSIDER, "--for 1m")?;
    scene.pending()?;
    hub.host.sh(&fix()?)?;
    expect_open(&path)?;
    job.finish()?;
    expect_closed(&path)
}

#[test]
fn a_request_without_wait_does_not_wait_for_its_target_to_join() -> Result<()> {
    let scene = Scene::new(&[])?;
    scene.lab.hub.host.sh("smm node add later; smm grant add build later 22 --max 1h")?;
    let said = scene.build.host.run("timeout 20 smm-agent request later 22 --for 1h")?;
    assert!(said.contains("waits for later to join"), "{said}");
    Ok(())
}

#[test]
fn removing_a_grant_warns_of_a_slip_and_spares_a_persons_approval() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.tcp(&scene.staging, 22)]);
    hub.host.attempt("smm grant remove build stagin 22")?.refusal("did you mean \"staging\"")?;
    for slip in ["build staging 22 --udp", "staging build 22"] {
        let outcome = hub.host.attempt(&format!("smm grant remove {slip}"))?;
        assert!(
            outcome.stderr.contains("build -> staging tcp/22 to the group ci stands"),
            "{outcome:?}"
        );
    }
    let _job = scene.start("waiter", OUTSIDER, "--for 1h")?;
    let id = scene.pending()?["id"].as_str().context("no id")?.to_owned();
    // The first name for root's id is the actor, and Grant is also a person's name.
    hub.host
        .sh(&format!("sed -i '1i grant:x:0:0::/:/bin/sh' /etc/passwd; smm request approve {id}"))?;
    assert_eq!(hub.list("request list")?[0]["decidedBy"], "grant");
    hub.smm("grant remove build staging 22")?;
    expect_open(&path)
}
