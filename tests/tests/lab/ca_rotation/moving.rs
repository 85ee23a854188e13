//! How nodes and logins move to the new CA, and what becomes of those that do not.

use std::process::Stdio;

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::{Stream, expect_open};
use smm_lab::{Lab, eventually};

use super::{WHOAMI, expect_waiting, remote, rotate_wholly, with_desk};
use crate::fleets::guide;

const GUIDE: &str = include_str!("../../../../docs/tasks/rotate-the-ca.md");

#[test]
fn the_guides_rotation_costs_no_packet_and_no_job_and_no_node_joins_again() -> Result<()> {
    let mut lab = Lab::named(&[("Control__LeaseSeconds", "6")])?;
    let ((mut agent, a), (_b, b)) = (lab.add_agent("a")?, lab.add_agent("b")?);
    let mut paths = a.tcp_and_udp(&b, 5000).to_vec();
    lab.hub.allow(&paths)?;
    lab.hub.smm("grant add a b 22 --max 1h")?;
    let mut job =
        a.host.spawn(agent.command("with b 22 --for 30m -- cat").stdin(Stdio::piped()))?;
    paths.push(a.tcp(&b, 22));
    expect_open(&paths)?;
    let (streams, before) = (Stream::open_all(&paths)?, lab.hub.json("ca status")?);
    let steps = guide::blocks(GUIDE, "sh");
    let step = |at: usize| {
        let script = steps[at].replace("sudo ", "").replace("ca rotate", "ca rotate -y");
        lab.hub.host.sh(&script.replace("ca finish", "ca finish -y"))
    };
    step(0)?;
    expect_waiting(&lab.hub, &[])?;
    step(1)?;
    lab.hub.expect_report("a")?;
    lab.hub.expect_report("b")?;
    streams.into_iter().try_for_each(Stream::expect_no_loss)?;
    drop(job.stdin.take());
    assert!(job.wait()?.success());

    let after = lab.hub.json("ca status")?;
    assert!(after["rotation"].is_null() && after["fingerprint"] != before["fingerprint"]);
    assert_eq!(lab.hub.count_events("identity.enrolled")?, 2);
    agent.start()?;
    lab.hub.expect_report("a")
}

#[test]
fn a_node_that_is_off_holds_up_the_finish_and_moves_when_it_is_back() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, _) = lab.add_agent("a")?;
    agent.terminate()?;
    lab.hub.smm("ca rotate --yes")?;
    lab.hub.host.attempt("smm ca finish --yes")?.refusal("yet to move to the new CA: node a")?;
    assert!(lab.hub.host.attempt("smm doctor")?.stdout.contains("with 1 yet to move"));
    agent.start()?;
    expect_waiting(&lab.hub, &[])?;
    lab.hub.smm("ca finish --yes")?;
    lab.hub.expect_report("a")
}

#[test]
fn a_node_that_is_locked_out_keeps_its_links_and_comes_back_with_a_code() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (mut agent, a) = lab.add_agent("a")?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    agent.terminate()?;
    lab.hub.smm("ca rotate --yes")?;
    assert!(lab.hub.smm("ca finish --force --yes")?.contains("locked out: node a"));
    agent.start()?;
    eventually("the agent says why", || {
        Ok(agent.log().contains("a CA that the hub has replaced"))
    })?;
    expect_open(&[a.tcp(&b, 22)])?;
    agent.join(&lab.hub.smm("node replace a --yes")?)?.success()?;
    lab.hub.expect_report("a")
}

#[test]
fn a_login_moves_at_its_next_command_and_a_fixed_lifetime_keeps_its_end() -> Result<()> {
    for terms in ["", "--lifetime 1h"] {
        let (lab, desk) = with_desk()?;
        remote(&desk, "login", &lab.hub.smm(&format!("operator add alice {terms}"))?)?.success()?;
        let before = remote(&desk, "whoami", "")?.success()?;
        lab.hub.smm("ca rotate --yes")?;
        expect_waiting(&lab.hub, &["alice"])?;
        remote(&desk, "status", "")?.success()?;
        expect_waiting(&lab.hub, &[])?;
        remote(&desk, "ca finish --yes", "")?.success()?;
        let after = remote(&desk, "whoami", "")?.success()?;
        assert!(terms.is_empty() || after == before, "{before}{after}");
    }
    Ok(())
}

#[test]
fn a_program_has_moved_only_once_it_uses_its_new_certificate() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let api = Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add alice")?;
    lab.hub.smm("ca rotate --yes")?;
    assert_eq!(api.get(WHOAMI)?.header("smm-renew"), Some("true"));
    let answer = api.renew()?.expect(200)?;
    expect_waiting(&lab.hub, &["alice"])?;
    let api = api.certified(&answer)?;
    api.host.write(&format!("{}/ca.pem", api.folder), &lab.hub.smm("ca status --pem")?)?;
    assert_eq!(api.get(WHOAMI)?.header("smm-renew"), None);
    expect_waiting(&lab.hub, &[])
}

#[test]
fn the_finish_refuses_an_old_certificate_and_ends_its_stream() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let api = Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add alice")?;
    let mut follow = api.curl("/api/v1/control/events");
    let mut stream =
        api.host.spawn(follow.args(["--no-buffer", "-o", "/tmp/events"]).stderr(Stdio::null()))?;
    lab.hub.smm("ca rotate --yes")?;
    eventually("the stream runs", || {
        Ok(api.host.read("/tmp/events").is_ok_and(|it| it.contains("ca.rotation-started")))
    })?;
    api.get(WHOAMI)?.expect(200)?;
    lab.hub.smm("ca finish --force --yes")?;
    api.get(WHOAMI)?.problem(401, "certificate-retired")?;
    api.renew()?.problem(401, "certificate-retired")?;
    assert_eq!(lab.hub.list("operator list")?[0]["status"], "revoked");
    assert!(lab.hub.smm("operator add alice")?.contains("SMM"));
    eventually("the stream ends", || Ok(stream.try_wait()?.is_some())).map(drop)
}

#[test]
fn the_finish_deletes_the_old_key() -> Result<()> {
    let lab = Lab::named(&[])?;
    let read = || lab.hub.host.read("/var/lib/smm/control/ca.pem");
    let old = read()?.lines().rev().nth(2).unwrap_or_default().to_owned();
    rotate_wholly(&lab.hub)?;
    assert!(old.len() == 64 && !read()?.contains(&old));
    Ok(())
}

#[test]
fn only_an_admin_with_no_scope_rotates() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    let api = |terms| Api::invited(&desk, &lab.hub, &format!("operator add {terms}"));
    let refused = [api("a --may admin --to tag:web")?, api("b --may read,enrol")?];
    let admin = api("c --may admin")?;
    for (step, body) in [("rotate", json!({})), ("finish", json!({"force": true}))] {
        let path = format!("/api/v1/control/ca/{step}");
        for api in &refused {
            api.post(&path, &keyed(json!({})))?.problem(403, "forbidden")?;
        }
        assert_eq!(admin.post(&path, &keyed(body))?.expect(200)?["changed"], true);
    }
    Ok(())
}
